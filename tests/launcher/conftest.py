import pytest

from launcher import tasks
from launcher.models import Run, Sweep
from launcher.running import dispatch, lifecycle
from tests.support.collecting import SCHEDULING
from tests.support.pages import Page

FORM = "/benchmarks/node-check/"
WHERE = {"cluster": "alpha", "partition": "main", "account": "ml", "qos": "normal"}


@pytest.fixture
def sources():
    return SCHEDULING


@pytest.fixture
def post(web, slurm, catch_up):
    """Sends a form of a collected cluster, with these values changed."""
    slurm.add_node("n1")

    def send(template="node-check", **changes):
        catch_up()
        return web.post(
            f"/benchmarks/{template}/", {"token": "t", "action": "submit", **WHERE, **changes}
        )

    return send


@pytest.fixture
def preview(post):
    return lambda template="node-check", **more: Page(post(template, action="preview", **more))


@pytest.fixture
def run(post):
    post(seconds="1", disk="8 MB")
    dispatch.release_runs(Sweep.objects.get().pk)
    return Run.objects.get()


@pytest.fixture
def advance(run, collect, wait):
    """Lets time pass, the collector run, and a worker look at the run."""

    def step(**span):
        wait(**(span or {"seconds": 16}))
        collect()
        dispatch.release_runs(run.sweep_id)
        lifecycle.advance(run.pk)
        run.refresh_from_db()
        return run.state

    return step


@pytest.fixture
def tick(collect, wait, workers):
    """Lets time pass, and the collector and the workers do all that is due."""

    def step(**span):
        wait(**(span or {"seconds": 16}))
        collect()
        with workers():
            tasks.follow_runs()

    return step


@pytest.fixture
def end(slurm):
    """Ends the jobs of the runs that are in the queue. A log may be a function of the run."""

    def ending(log="", state="COMPLETED", runs=None, **fields):
        for run in runs or Run.objects.filter(state__in=("queued", "running")):
            slurm.change_job(run.job_id, state=state, **{"nodelist": "n1", **fields})
            text = log(run) if callable(log) else log
            slurm.files[run.log_path] = f"{text}\nnodeglass: done\n"

    return ending


@pytest.fixture
def measure(post, tick, end):
    """Runs a custom sweep to its end. `answer` gives a run's figure, or its whole log."""

    def measuring(answer, **changes):
        def log(run):
            said = answer(run)
            return said if isinstance(said, str) else f"answer: {said}"

        post("custom", token=str(Sweep.objects.count()), concurrency=100, **changes)
        tick()
        end(log)
        tick()
        return Sweep.objects.first()

    return measuring
