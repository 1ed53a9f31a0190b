"""This module renders the files that lie beside a run's job script."""

from collections.abc import Iterator, Mapping
from typing import Any

from launcher.core import expressions, shell, yaml_configs
from launcher.core.template import SCRIPT, Template


def render(template: Template, names: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, source in template.files.items():
        if name.endswith(".j2") and name != SCRIPT:
            fill = shell.render if name.endswith(".sh.j2") else expressions.render
            yield name.removesuffix(".j2"), fill(source, names)
    parameters = template.spec.parameters
    keyed = {p.key: names[n] for n, p in parameters.items() if p.key and names[n] is not None}
    for name, parameter in parameters.items():
        if parameter.file and (content := names[name]) is not None:
            is_yaml = parameter.type == "yaml"
            yield parameter.file, yaml_configs.dump(content, keyed) if is_yaml else content
