from dataclasses import replace

import pytest

from launcher.models import Run

FORM = "/benchmarks/node-check/"


def offered(response, name):
    return [value for value, _ in response.context["form"].fields[name].choices]


def test_it_offers_only_what_this_user_may_use(web, slurm, collect):
    slurm.add_partition("bio", allow_accounts=("bio",))
    slurm.add_partition("closing", state="DRAIN")
    slurm.add_partition("quick", allow_qos=("short",))
    slurm.add_association("vision", qos=("normal", "short"))
    slurm.add_association("bio", user="bob")
    collect()
    first, quick = web.get(FORM), web.get(FORM, {"partition": "quick", "account": "ml"})
    assert (offered(first, "partition"), offered(first, "account")) == (
        ["main", "quick"],
        ["ml", "vision"],
    )
    assert (offered(quick, "account"), offered(quick, "qos")) == (["vision"], ["short"])


def test_without_accounting_it_asks_for_no_account(post, slurm):
    slurm.about = replace(slurm.about, has_accounting=False)
    post(account="", qos="")
    assert "--account" not in Run.objects.get().script


def test_the_preview_is_the_script_that_is_sent(web, post):
    post(memory="64 GB", time="2h30m", node="N1")
    run = Run.objects.get()
    preview = web.get(FORM, run.typed, headers={"HX-Request": "true"})
    assert preview.context["form"].script == run.script
    assert "correct this" not in preview.text
    assert {"#SBATCH --mem=65536M", "#SBATCH --time=150", "#SBATCH --nodelist=n1"} < set(
        run.script.split("\n")
    )


@pytest.mark.parametrize(
    ("field", "typed", "message"),
    [
        ("memory", "64", "64 MB or 64 GB"),
        ("time", "2:30", "could be hours and minutes"),
        ("time", "3h", "Partition main allows 2 h at most"),
        ("cpus", "0", "Use between 1 and 4,096"),
        ("disk_mib", "9 TB", "Use between 8 MiB and 64 GiB"),
        ("node", "n9", "alpha has no node named n9"),
        ("node", "n1 --exclusive", "no node named"),
    ],
)
def test_a_bad_value_is_explained_and_kept(post, slurm, field, typed, message):
    slurm.add_partition("main", max_time_s=7200)
    page = post(seconds="7", **{field: typed}).text
    assert message in page
    assert f'value="{typed}"' in page
    assert 'value="7"' in page
    assert not Run.objects.exists()


@pytest.mark.parametrize("field", ["partition", "account", "qos"])
def test_a_choice_that_was_not_on_offer_is_refused(post, field):
    assert "You cannot use" in post(**{field: "x\n#SBATCH --uid=0"}).text
    assert not Run.objects.exists()


def test_a_double_click_makes_one_run(post):
    assert post().url == post().url == Run.objects.get().get_absolute_url()


def test_a_changed_or_fresh_form_makes_another_run(post):
    assert len({post().url, post(cpus="3").url, post(token="other").url}) == 3


def test_before_the_first_collection_it_says_why_it_is_empty(web, cluster):
    assert "Once alpha has been read" in web.get(FORM).text
