import pytest

from tests.support.collecting import SCHEDULING
from tests.support.confirming import Question


@pytest.fixture
def sources():
    return SCHEDULING


@pytest.fixture(autouse=True)
def nodes(slurm):
    slurm.add_node("n1")
    slurm.add_node("n2")


@pytest.fixture
def ask(collect, web, workers):
    def asking(verb, query=""):
        collect()
        return Question.from_list(web, workers, verb, query)

    return asking


@pytest.fixture(params=["unseen", "collected", "at the last moment"])
def meanwhile(request, slurm, collect):
    """Each of the times at which a job can change between the question and the command."""

    def happen(change):
        if request.param == "at the last moment":
            slurm.at_the_last_moment.append(change)
        else:
            change()
        if request.param == "collected":
            collect()

    return happen
