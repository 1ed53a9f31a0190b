"""This module renders the files that lie beside a run's job script."""

from collections.abc import Mapping
from typing import Any

from launcher.core import expressions, shell, yaml_configs
from launcher.core.template import SCRIPT, Template


def render(template: Template, names: Mapping[str, Any]) -> dict[str, str]:
    """Returns the text of each file by its name."""
    files = {}
    for name, source in template.files.items():
        if name.endswith(".j2") and name != SCRIPT:
            fill = shell.render if name.endswith(".sh.j2") else expressions.render
            files[name.removesuffix(".j2")] = fill(source, names)
    parameters = template.spec.parameters
    keyed = {p.key: names[n] for n, p in parameters.items() if p.key and names[n] is not None}
    for name, parameter in parameters.items():
        if parameter.file and (content := names[name]) is not None:
            if parameter.keep:
                content = yaml_configs.overlay(
                    _base(files, parameter.file), content, parameter.keep
                )
            is_yaml = parameter.type == "yaml"
            files[parameter.file] = yaml_configs.dump(content, keyed) if is_yaml else content
    return files


def _base(files: Mapping[str, str], name: str) -> dict[Any, Any]:
    """Returns the template's own part of a YAML file, to which the kept keys are added."""
    try:
        return yaml_configs.load(files[name]) if name in files else {}
    except ValueError as error:
        raise ValueError(f"The template's {name}.j2 is wrong. {error}") from error
