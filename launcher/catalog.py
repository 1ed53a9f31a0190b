"""This module finds this instance's benchmark templates, and each cluster's software settings."""

from django.conf import settings

from launcher.core import catalog
from launcher.core.software import Software
from launcher.core.template import Template

# The list starts with the quickest template, and ends with the one that runs any command.
_FIRST, _LAST = "node-check", "custom"


def load() -> catalog.Catalog:
    """Reads the templates afresh, so that a new folder works without a restart."""
    return catalog.load(settings.TEMPLATE_FOLDER)


def templates() -> dict[str, Template]:
    found = load().templates
    return {name: found[name] for name in sorted(found, key=lambda n: (n != _FIRST, n == _LAST, n))}


def fault(name: str) -> str:
    """Returns why the template of this name cannot be read, or "" if it can or does not exist."""
    return next((why for folder, why in load().faults.items() if folder.name == name), "")


def why_missing(name: str) -> str:
    if why := fault(name):
        return f"The template {name} is broken. {why}"
    return f"There is no template {name} any more."


def software(cluster: str, template_name: str) -> Software:
    by_template: dict[str, Software] = settings.SOFTWARE.get(cluster, {})
    return by_template.get(template_name) or by_template.get("") or Software()
