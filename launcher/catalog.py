"""This instance's templates, and what its clusters' settings say about running them."""

from django.conf import settings

from launcher.core import catalog
from launcher.core.software import Software
from launcher.core.template import Template

# The quickest first, and the one for everything else last.
_FIRST, _LAST = "node-check", "custom"


def load() -> catalog.Catalog:
    """Read afresh each time, so that a folder works as soon as it is dropped in."""
    return catalog.load(settings.TEMPLATE_FOLDER)


def templates() -> dict[str, Template]:
    found = load().templates
    return {name: found[name] for name in sorted(found, key=lambda n: (n != _FIRST, n == _LAST, n))}


def fault(name: str) -> str:
    """What is wrong with the template of this name, if it is there but cannot be read."""
    return next((why for folder, why in load().faults.items() if folder.name == name), "")


def why_missing(name: str) -> str:
    if why := fault(name):
        return f"The template {name} is broken. {why}"
    return f"There is no template {name} any more."


def software(cluster: str, template_name: str) -> Software:
    by_template: dict[str, Software] = settings.SOFTWARE.get(cluster, {})
    return by_template.get(template_name) or by_template.get("") or Software()
