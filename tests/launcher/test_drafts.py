"""A sweep's form is kept under its address, for Back and reload."""

import pytest

from launcher.models import Draft
from tests.support.forms import values_of

CUSTOM = "/benchmarks/custom/"


@pytest.fixture(autouse=True)
def _a_node(slurm, collect):
    slurm.add_node("n1")
    collect()


def test_the_address_of_a_preview_shows_the_form_again_for_a_week(web, visit, tick):
    typed = values_of(visit(CUSTOM)) | {"commands": "\necho '<b>' \n", "repeats": "2"}
    address = web.post(CUSTOM, typed, headers={"HX-Request": "true"})["HX-Replace-Url"]
    assert "echo" not in address
    page = visit(address)
    assert values_of(page)["commands"] == ["\necho '<b>' \n"]
    assert page.text("#count") == "2 runs of 1 configuration"
    tick(days=8)
    assert not Draft.objects.exists()
    assert visit(address).text("#count") == "1 run"


def test_another_persons_draft_is_not_shown(web, visit, django_user_model):
    other = django_user_model.objects.create(username="local:bob")
    Draft.objects.create(owner=other, key="0" * 16, typed={"commands": "a secret"})
    assert "a secret" not in visit(f"{CUSTOM}?draft-key={'0' * 16}").text()
