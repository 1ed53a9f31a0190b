import pytest

from queues.web.views import polls


@pytest.fixture
def poll(web, slurm, collect, monkeypatch):
    """As an open page does."""
    monkeypatch.setattr(polls, "turns", polls.Turns())
    slurm.add_node("n1", gpus=1)
    collect()

    def ask(path="/", edition=None):
        headers = {"HX-Request": "true", polls.HEADER: edition or ask.editions.get(path, "")}
        response = web.get(path, headers=headers)
        ask.editions[path] = response.get(polls.HEADER, headers[polls.HEADER])
        return response

    ask.editions = {}
    return ask


@pytest.mark.parametrize("path", ["/", "/jobs/?who=all", "/clusters/alpha/", "/fit/?gpus=1"])
def test_a_page_is_sent_again_only_after_a_collection(poll, collect, path):
    assert poll(path).status_code == 200
    assert (poll(path).status_code, poll(path).content) == (204, b"")
    collect()
    assert [poll(path).status_code for _ in range(2)] == [200, 204]


def test_the_first_poll_can_name_the_edition_of_the_whole_page(poll, visit):
    edition = visit("/jobs/?q=").html.select_one("#live")["data-edition"]
    assert poll("/jobs/?q=", edition).status_code == 204


def test_a_page_learns_that_the_collector_has_stopped(poll, wait):
    poll()
    wait(seconds=polls.LONGEST_S + 5)
    assert b"A new reading is due" in poll().content


def test_an_edition_holds_for_one_address_alone(poll):
    assert poll("/jobs/?who=all", poll("/jobs/")[polls.HEADER]).status_code == 200


@pytest.mark.parametrize("edition", ["@", "x@y", "0@" + "9" * 5000, "0@²"])
def test_an_edition_that_makes_no_sense_gets_the_page(poll, edition):
    assert poll("/", edition).status_code == 200


def test_in_a_crowd_a_page_waits_its_turn_but_not_for_long(poll, collect, wait):
    poll()
    collect()
    with polls.turns.taken():
        assert poll().status_code == 204
        wait(seconds=polls.LONGEST_S)
        assert poll().status_code == 200


def test_a_changed_filter_does_not_wait_for_a_turn(poll):
    edition = poll("/jobs/")[polls.HEADER]
    with polls.turns.taken():
        assert poll("/jobs/?q=train", edition).status_code == 200


def test_an_unchanged_poll_costs_one_query(poll, django_assert_num_queries):
    poll()
    with django_assert_num_queries(1):
        assert poll().status_code == 204


def test_an_edition_is_of_no_use_to_whoever_is_not_logged_in(poll, web):
    poll()
    web.cookies.clear()
    assert poll().status_code == 401


def test_a_login_that_has_ended_gets_nothing_of_the_next_collection(poll, owner, collect):
    poll()
    owner.delete()
    collect()
    assert poll().status_code == 401
