"""This module compares the resources that a job requested with those it was allocated."""

from queues.scheduler import tres


def others(requested: str, given: str) -> list[tuple[str, int | None, int | None]]:
    """Returns the name, request and allocation of each further TRES, such as shards or licences."""
    asked, got = tres.amounts(requested), tres.amounts(given)
    return [
        (name.removeprefix("gres/").replace("/", " ").capitalize(), asked.get(name), got.get(name))
        for name in {**asked, **got}
        if "/" in name and name.partition(":")[0] != "gres/gpu"
    ]
