"""A wall display shows the cluster for weeks, and opens nothing else."""

import pytest
from django.conf import settings

WALL = "/clusters/alpha/wall/"


@pytest.fixture
def screen(slurm, as_):
    """Its session has ended."""
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=4, state="DOWN")
    slurm.add_job(on="n1", gpu_indices=[0], user="bob", name="s3cret")
    browser = as_("dana")
    browser.visit(WALL)
    del browser.cookies[settings.SESSION_COOKIE_NAME]
    return browser


def test_it_shows_what_is_free_and_out_but_no_job_and_no_control(screen):
    page = screen.visit(WALL)
    assert page.all(".wall-figures p") == [
        "3 H100 free of 8",
        "0 jobs pending 1 running",
        "1 node out of service",
    ]
    assert not page.all("header nav, main a, main input, main button")
    assert "s3cret" not in page.response.text


def test_it_says_when_it_is_out_of_date(screen, slurm, collect, wait):
    slurm.go_down()
    wait(minutes=20)
    collect()
    assert screen.visit(WALL).text("#stale") == "Out of date: this is how it was 20 min ago"


def test_its_cookie_opens_nothing_else(screen):
    screen.visit(WALL)
    for path in ("/", "/clusters/alpha/", "/admin/today/", "/profile/"):
        assert "/login/" in screen.get(path).url
    assert screen.get("/api/v1/clusters").status_code == 401


@pytest.mark.parametrize("change", [{"is_active": False}, {"password": "another"}])
def test_its_cookie_ends_with_the_login(screen, change):
    type(screen.user).objects.filter(pk=screen.user.pk).update(**change)
    assert "/login/" in screen.get(WALL).url


def test_logging_out_takes_the_cookie_away(screen, as_):
    browser = as_("bob")
    browser.visit(WALL)
    browser.post("/logout/")
    assert "/login/" in browser.get(WALL).url


def test_what_is_free_does_not_depend_on_who_opened_it(screen, slurm, as_):
    slurm.add_partition("main", allow_accounts=("ml",))
    slurm.add_node("n3", gpus=4, flags=("RESERVED",))
    slurm.add_reservation("hers", "n3", users=("alice",))
    for name in ("alice", "carol", "sam"):
        assert as_(name).visit(WALL).all(".wall-figures p")[0] == "3 H100 free of 12"
