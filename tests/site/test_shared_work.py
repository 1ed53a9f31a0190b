"""Viewers of one collection share much of the work. None may get what was another's."""

import re

import pytest

PAGES = (
    *("/", "/jobs/?who=all", "/fit/?gpus=4", "/search/?q=job", "/search/?q=b"),
    *(f"/clusters/alpha/{path}" for path in ("", "?state=mine", "?colour=account", "nodes/")),
    *(f"/clusters/alpha/{path}" for path in ("nodes/n1/", "partitions/", "jobs/{waiting}/")),
)


@pytest.mark.parametrize(
    ("private", "is_running"),
    [((), True), (("jobs",), False), (("jobs", "usage", "reservations"), True)],
)
def test_a_page_is_the_same_whoever_looked_before(
    slurm, as_, collect, make_private, private, is_running
):
    make_private(*private)
    slurm.add_partition("physics", allow_accounts=("physics",))
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=4, partitions=("physics",))
    slurm.add_node("n3", gpus=4, flags=("RESERVED",))
    slurm.add_reservation("course", "n3", users=("bob",))
    slurm.add_job(on="n1", gpu_indices=[3], user="eve")
    waiting = {}
    for at, (user, account) in enumerate((("bob", "ml"), ("carol", "physics"), ("dana", "ml"))):
        own = {"user": user, "account": account, "name": f"job of {user}"}
        if is_running:
            slurm.add_job(on="n1", gpu_indices=[at], **own)
        for _ in range(at + 1):
            waiting[user] = slurm.add_job(gpus=4, reason="Priority", priority=9 - at, **own).job_id
    browsers = {name: as_(name) for name in waiting}

    def seen_by(name):
        pages = (browsers[name].visit(path.format(waiting=waiting[name])) for path in PAGES)
        return [_without_ages(page) for page in pages]

    collect()
    alone = seen_by("carol")
    collect()
    assert seen_by("dana") != alone != seen_by("bob")
    assert seen_by("carol") == alone


def _without_ages(page):
    for part in page.html.select(".age, #outlook .lane, #outlook .axis"):
        part.decompose()
    classes = [cell["class"] for cell in page.html.select(".cell, .bar rect")]
    return re.sub(r"[0-9]+ (s|min)\b|under 1 s", "", page.text("main")).split(), classes
