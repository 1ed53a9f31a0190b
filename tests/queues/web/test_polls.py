import math
import threading
from types import SimpleNamespace

import pytest
from django.http import HttpResponse
from django.test.signals import template_rendered

from queues.web.views import polls


@pytest.fixture
def poll(web, slurm, collect):
    """Polls as an open page does."""
    slurm.add_node("n1", gpus=1)
    collect()

    def ask(path="/", etag=None):
        headers = {"HX-Request": "true", polls.HEADER: etag or ask.etags.get(path, "")}
        response = web.get(path, headers=headers)
        ask.etags[path] = response.get(polls.HEADER, headers[polls.HEADER])
        return response

    ask.etags = {}
    return ask


@pytest.mark.parametrize("path", ["/", "/jobs/?who=all", "/clusters/alpha/", "/fit/?gpus=1"])
def test_a_page_is_sent_again_only_after_a_collection(poll, collect, path):
    assert poll(path).status_code == 200
    assert (poll(path).status_code, poll(path).content) == (204, b"")
    collect()
    assert [poll(path).status_code for _ in range(2)] == [200, 204]


def test_the_first_poll_can_name_the_etag_of_the_whole_page(poll, visit):
    etag = visit("/jobs/?q=").html.select_one("#live")["data-etag"]
    assert poll("/jobs/?q=", etag).status_code == 204


def test_a_page_learns_that_the_collector_has_stopped(poll, wait):
    poll()
    wait(seconds=polls.MAX_AGE_S + 5)
    assert b"A new reading is due" in poll().content


def test_an_etag_holds_for_one_address_alone(poll):
    assert poll("/jobs/?who=all", poll("/jobs/")[polls.HEADER]).status_code == 200


@pytest.mark.parametrize("etag", [" ", "x y z", "0 0 " + "9" * 5000, "0 0 ²", "0 0 0 late"])
def test_an_etag_that_makes_no_sense_gets_the_page(poll, etag):
    assert poll("/", etag).status_code == 200


@pytest.fixture
def while_rendering(poll, collect, monkeypatch):
    """Runs a function in the middle of another poll's rendering, just after a collection."""
    monkeypatch.setattr(polls, "TAKEN_AT_ONCE", 1)
    monkeypatch.setattr(polls, "WAITS_FOR_TURN_S", 0.01)
    monkeypatch.setattr(polls, "OVERLOADED_AFTER_S", math.inf)

    def run(function):
        results, waiting = [], [function]

        def interrupt(**_):
            if waiting:
                results.append(waiting.pop()())

        poll("/clusters/alpha/nodes/")
        collect()
        template_rendered.connect(interrupt)
        assert poll("/clusters/alpha/nodes/").status_code == 200
        return results[0]

    return run


def test_a_busy_server_puts_a_poll_off_once_but_never_twice(poll, while_rendering):
    poll()
    statuses = [while_rendering(poll).status_code for _ in range(4)]
    assert statuses == [204, 200, 204, 200]


def test_an_overloaded_server_puts_it_off_until_it_has_room(poll, while_rendering, monkeypatch):
    monkeypatch.setattr(polls, "OVERLOADED_AFTER_S", 0)
    poll()
    assert [while_rendering(poll).status_code for _ in range(3)] == [204] * 3
    assert [poll().status_code for _ in range(2)] == [200, 204]


def test_an_overload_lasts_until_no_late_poll_has_been_put_off_for_a_round(rf, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(polls, "time", clock)
    monkeypatch.setattr(polls, "WAITS_FOR_TURN_S", 0)
    late = {polls.HEADER: f"{polls.etag(rf.get('/'), [])} late"}
    arrivals = []

    def view(request):
        """Each late poll arrives while all those before it are still being rendered."""
        if not arrivals:
            return HttpResponse(status=200)
        clock.now = arrivals.pop(0)
        return middleware(rf.get("/", headers=late))

    def last_status(*times):
        arrivals[:] = times
        return view(None).status_code

    middleware = polls.answer_polls(view)
    assert last_status(*[0] * 8) == 200
    assert last_status(*[0] * 3, 6) == 204
    assert last_status(*[7] * 3) == 200
    assert last_status(*[10] * 4) == 204
    assert last_status(*[14] * 4) == 204
    assert last_status(*[20] * 8) == 200


@pytest.mark.parametrize(("waits_s", "overtakes"), [(60, False), (0.01, True)])
def test_polls_are_rendered_in_turn_unless_one_is_slow(rf, monkeypatch, waits_s, overtakes):
    monkeypatch.setattr(polls, "WAITS_FOR_TURN_S", waits_s)
    late = {polls.HEADER: f"{polls.etag(rf.get('/'), [])} late"}
    first, second = (rf.get("/", headers=late) for _ in range(2))
    finished = []

    def view(request):
        if request is first:
            other.start()
            other.join(60 if overtakes else 0.2)
        finished.append(request)
        return HttpResponse()

    middleware = polls.answer_polls(view)
    other = threading.Thread(target=middleware, args=[second])
    middleware(first)
    other.join()
    assert finished == ([second, first] if overtakes else [first, second])


def test_a_poll_that_was_put_off_gets_the_page_without_another_collection(poll, while_rendering):
    poll()
    assert while_rendering(poll).status_code == 204
    assert [poll().status_code for _ in range(2)] == [200, 204]


def test_a_changed_filter_is_never_put_off(poll, while_rendering):
    etag = poll("/jobs/")[polls.HEADER]
    assert while_rendering(lambda: poll("/jobs/?q=train", etag)).status_code == 200


def test_a_page_that_fails_leaves_the_server_idle(poll, slurm, collect, monkeypatch):
    monkeypatch.setattr(polls, "TAKEN_AT_ONCE", 1)
    poll("/clusters/alpha/nodes/n1/")
    poll()
    slurm.add_node("n2")
    del slurm.all_nodes["n1"]
    collect()
    assert [poll(path).status_code for path in ("/clusters/alpha/nodes/n1/", "/")] == [404, 200]


def test_an_unchanged_poll_costs_one_query(poll, django_assert_num_queries):
    poll()
    with django_assert_num_queries(1):
        assert poll().status_code == 204


def test_an_etag_is_of_no_use_to_whoever_is_not_logged_in(poll, web):
    poll()
    web.cookies.clear()
    assert poll().status_code == 401


def test_a_login_that_has_ended_gets_nothing_of_the_next_collection(poll, owner, collect):
    poll()
    owner.delete()
    collect()
    assert poll().status_code == 401
