"""A server of the tests' own stands for a Prometheus that is slow, partial or absurd."""

import json
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from queues.scheduler import clocks
from tests.support.telemetry import configure, started, web_server


def usual(request, value="70", **more):
    asked = {key: one for key, (one,) in parse_qs(urlsplit(request.path).query).items()}
    result = [{"metric": {"__name__": "DCGM_FI_DEV_GPU_UTIL"}, "value": [time.time(), "1"]}]
    if "start" in asked:
        times = range(int(asked["start"]), int(asked["end"]) + 1, int(asked["step"]))
        result = [
            {"metric": {"Hostname": "n1", "gpu": "0"}, "values": [[at, value] for at in times]}
        ]
    return 200, json.dumps({"status": "success", "data": {"result": result}, **more})


@pytest.fixture
def serve(slurm, cluster, usage):
    """Collects from a server that answers so, and returns the job's mean and its source."""
    slurm.add_node("n1", gpus=1)
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0], **started(30))

    def serving(answer, **options):
        with web_server(answer) as host:
            configure(cluster, options={"address": f"http://{host}", **options})
            percent = usage()["gpu_percent"]
        assert not cluster.sources.exclude(name="telemetry").exclude(error="").exists()
        return percent, cluster.sources.get(name="telemetry")

    return serving


def test_the_number_of_queries_does_not_grow_with_the_jobs(serve, slurm):
    asked = []
    for _ in range(50):
        slurm.add_job(on="n1", **started(5))
    assert serve(lambda request: asked.append(request.path) or usual(request))[0] == 70
    assert len(asked) == 2


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401, "no"), "refused the request with status 401. If it needs a token"),
        ((200, "<html>Grafana</html>"), "is not one of Prometheus's API"),
        ((404, "not found"), "(status 404) is not one of Prometheus's API"),
        ((503, '{"status": "error", "error": "too many\\u0000 samples"}'), "too many samples"),
        ((200, '{"status": "success", "data": {"result": []}}'), "does not tell the time"),
        ((200, '{"status": "success", "data": {"result": [{"val'), "is not one of"),
    ],
)
def test_a_bad_answer_fails_this_source_alone(serve, answer, said):
    percent, source = serve(lambda _: answer)
    assert (percent, said in source.error) == (None, True), source.error


def test_so_does_a_server_that_has_gone(serve, cluster, usage):
    serve(usual)
    assert usage()["gpu_percent"] == 70
    assert "Prometheus cannot be reached at" in cluster.sources.get(name="telemetry").error


def test_a_slow_server_is_given_up_on(serve):
    done = threading.Event()
    percent, source = serve(lambda request: done.wait(20) and usual(request), timeout_s=0.2)
    done.set()
    assert (percent, source.error) == (None, "Prometheus did not answer within 0.2 s.")


def test_a_partial_answer_is_used_and_warned_of(serve):
    percent, source = serve(lambda request: usual(request, warnings=["store 2 is away"]))
    assert (percent, source.warning) == (
        70,
        "Prometheus: Its answer may be partial: store 2 is away",
    )


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-1", "101", "9.22e18", "busy"])
def test_a_value_that_no_gpu_can_have_is_no_reading(serve, value):
    assert serve(lambda request: usual(request, value))[0] is None


@pytest.mark.parametrize(("user", "sent"), [("", "Bearer s3cret"), ("me", "Basic bWU6czNjcmV0")])
def test_the_token_is_sent_and_never_shown(serve, tmp_path, user, sent):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")

    def answer(request):
        assert request.headers["Authorization"] == sent
        return 400, json.dumps({"status": "error", "error": "bad token s3cret"})

    _, source = serve(answer, token_file=str(tmp_path / "token"), user=user)
    assert source.error == "Prometheus could not answer: bad token [token]"


@pytest.mark.parametrize(
    ("theirs_s", "ahead_s"), [(99, 0), (104, 0), (109, 0), (164, 60), (44, -60)]
)
def test_a_slow_answer_is_not_taken_for_another_clock(theirs_s, ahead_s):
    assert clocks.ahead_s(theirs_s, asked_s=100, answered_s=108) == ahead_s
