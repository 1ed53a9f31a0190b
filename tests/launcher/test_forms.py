from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from launcher.models import Run, Sweep, Upload
from queues.collector import cycle
from queues.scheduler.records import LimitRecord, QosRecord
from tests.support.pages import Page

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


def test_checkboxes_are_a_labelled_group_that_can_be_sent_empty(web, slurm, collect):
    slurm.add_partition("quick")
    collect()
    group = Page(web.get(FORM)).html.select_one("fieldset#field-also")
    assert group.legend.text == "Partitions"
    assert [(one["type"], one["value"]) for one in group.select("input")] == [
        ("hidden", ""),
        ("checkbox", "alpha/quick"),
    ]


def test_without_accounting_it_asks_for_no_account(preview, slurm):
    slurm.about = replace(slurm.about, has_accounting=False)
    script = preview(account="", qos="").text("#script")
    assert "--partition=main" in script
    assert "--account" not in script


def test_the_preview_is_the_script_that_is_sent(preview, post, tick, slurm):
    typed = {"memory": "64 GB", "time": "2h30m", "nodelist": "N1"}
    shown = preview(**typed).html.select_one("#script").text
    post(**typed)
    tick()
    assert shown == slurm.submissions[0].script
    assert {"#SBATCH --mem=65536M", "#SBATCH --time=150", "#SBATCH --nodelist=n1"} < set(
        shown.split("\n")
    )


@pytest.mark.parametrize(
    ("field", "typed", "message"),
    [
        ("memory", "64", "64 MB or 64 GB"),
        ("memory", "300G", "Partition main has no nodes with 300 GiB"),
        ("time", "2:30", "could be hours and minutes"),
        ("time", "3h", "Partition main allows 2 h per job, and this asks for 3 h."),
        ("cpus_per_task", "0", "Use between 1 and 4096"),
        ("disk", "9 TB", "Use between 8 MiB and 64 GiB"),
        ("nodelist", "n9", "alpha has no node named n9"),
        ("nodelist", "n1 --exclusive", "no node named"),
        ("reservation", "r --uid=0", "sbatch would misread"),
        ("modules", "cuda; reboot", "does not have the form"),
        ("variables", "A B=1", "not of the form NAME=value"),
    ],
)
def test_a_bad_value_is_explained_and_kept(post, slurm, field, typed, message):
    slurm.add_partition("main", max_time_s=7200)
    page = Page(post(seconds="7", **{field: typed}))
    kept = page.html.select_one(f"#id_{field}")
    assert message in page.text("#problems")
    assert (kept.get("value") or kept.text.strip()) == typed
    assert page.attributes("#id_seconds", "value") == ["7"]
    assert not Run.objects.exists()


@pytest.mark.parametrize("field", ["partition", "account", "qos"])
def test_a_choice_that_was_not_on_offer_is_refused(post, field):
    assert "You cannot use" in post(**{field: "x\n#SBATCH --uid=0"}).text
    assert not Run.objects.exists()


def test_a_double_click_makes_one_run(post):
    assert post().url == post().url == Run.objects.get().get_absolute_url()


def test_a_changed_or_fresh_form_makes_another_run(post):
    assert len({post().url, post(cpus_per_task="3").url, post(token="other").url}) == 3


def test_before_the_first_collection_it_says_why_it_is_empty(web, cluster):
    assert "Once alpha has been read" in web.get(FORM).text


def test_enter_previews_and_sends_nothing(web, preview):
    assert preview().attributes("form#sweep-form button", "value")[0] == "preview"
    assert not Run.objects.exists()


def test_the_preview_lists_points_refusals_and_their_cost(preview, slurm):
    for name in ("g1", "g2"):
        slurm.add_node(name, gpus=8)
    budget = LimitRecord(name="GrpTRESMins", resource="gres/gpu", value=6000, used=3000)
    slurm.add_account("ml", limits=(budget,))
    page = preview("nccl-tests", nodes="1..3", time="1h", repeats=3, point=2)
    assert page.text("#count") == "6 runs of 2 configurations, 1 configuration refused"
    assert page.all("#points tbody tr") == ["111 × 8 H1001 h", "222 × 8 H1001 h"]
    assert "has 2 nodes with 8 H100 and 32 CPUs and 256 GiB, and this needs 3" in page.text(
        "#refusals"
    )
    assert "72 is more than the 50 GPU-hours left to account ml" in page.text("#cost")
    assert "--nodes=2" in page.text("#script")


def test_limits_refuse_what_could_never_start_and_warn_of_the_rest(preview, slurm):
    per_job = LimitRecord(name="MaxTRESPJ", resource="cpu", value=8)
    queue = LimitRecord(name="MaxSubmitJobsPU", value=2)
    slurm.qos = [QosRecord(name="normal", limits=(per_job, queue))]
    page = preview(cpus_per_task="2, 4, 8, 16")
    assert "QOS normal allows 8 CPUs per job, and this asks for 16." in page.text("#refusals")
    assert page.all("#clashes li") == [
        "QOS normal allows 2 queued jobs per user, so 2 of these can go at a time."
    ]


def test_features_are_read_from_left_to_right_as_slurm_does(preview, slurm):
    slurm.add_node("a1", features=("a",))
    slurm.add_node("b1", features=("b", "c"))
    page = preview("custom", nodes="1, 2", features="a|b&c")
    assert page.text("#count") == "1 run, 1 configuration refused"


@pytest.mark.parametrize(("flags", "is_refused"), [((), True), (("PartitionMinNodes",), False)])
def test_a_partitions_least_nodes_hold_unless_the_qos_lifts_them(post, slurm, flags, is_refused):
    slurm.add_partition("main", min_nodes=2)
    slurm.qos = [QosRecord(name="normal", flags=flags)]
    assert ("Partition main needs at least 2 nodes per job." in post().text) == is_refused
    assert Run.objects.exists() != is_refused


def test_maintenance_in_the_way_is_named(preview, slurm):
    slurm.add_reservation("m", "n1", starts_in_h=3.01, flags=("MAINT",), users=("root",))
    assert "Runs with a time limit over 3 h wait until" in preview(time="4h").text("#clashes")
    assert "cannot end by then" in preview(time="2h", repeats=9).text("#clashes")
    assert not preview(time="2h").all("#clashes")


def test_each_partition_and_cluster_gets_its_own_shape(post, slurm, add_cluster):
    slurm.add_node("g1", gpus=8)
    other = type(slurm)()
    other.associations.clear()
    other.add_association("physics")
    for name in ("a1", "a2"):
        other.add_node(name, gpus=4, model="a100")
    cycle.collect(add_cluster("beta", other))
    post("training", dp=4, nanotron="other", also="beta/main")
    shapes = [
        [run.values[key] for key in ("cluster", "account", "nodes", "gpus_per_node", "gpu_model")]
        for run in Run.objects.all()
    ]
    assert shapes == [["alpha", "ml", 1, 8, "h100"], ["beta", "physics", 2, 4, "a100"]]


def test_a_template_for_gpus_opens_on_a_partition_that_has_some(visit, slurm, collect):
    slurm.add_partition("speedy")
    slurm.add_node("g1", gpus=8, partitions=("speedy",))
    collect()
    assert "--partition=speedy" in visit("/benchmarks/training/").text("#script")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"seconds": "1..60", "cpus_per_task": "1..4000"}, "That makes 240,000 configurations"),
        ({"variables": "A={1..999999999}"}, "more than 10,000 values"),
        ({"seconds": "1..60", "repeats": 1000}, "60,000 runs"),
    ],
)
def test_too_large_a_sweep_is_refused_before_it_is_made(post, typed, message):
    assert message in Page(post(**typed)).text("#problems")


def test_five_thousand_points_can_be_sent(post):
    post("custom", variables="A={1..100}\nB={1..50}")
    assert Run.objects.count() == 5000


def test_uploaded_files_survive_an_error_and_reach_the_run(post, tick, slurm):
    files = {
        "files:file": [
            SimpleUploadedFile("a.sh", b"#!/bin/sh\r\n"),
            SimpleUploadedFile("b", b"\0"),
        ],
        "commands:file": SimpleUploadedFile("go.sh", "./a.sh\r\n".encode("utf-8-sig")),
    }
    page = Page(post("custom", time="soon", **files))
    assert page.text(".chosen-files").startswith("a.sh, b (11 bytes)")
    post(
        "custom", files=page.attributes("#id_files", "value")[0], commands=page.text("#id_commands")
    )
    tick()
    assert [(f.path, f.data, f.is_program) for f in slurm.submissions[0].files[:3]] == [
        ("a.sh", b"#!/bin/sh\n", True),
        ("b", b"\0", False),
        ("nodeglass-run.sh", b"./a.sh\n", False),
    ]


def test_an_upload_that_no_sweep_took_is_forgotten(preview, post, tick):
    preview("custom", **{"files:file": SimpleUploadedFile("unused", b"")})
    post("custom", **{"files:file": SimpleUploadedFile("used", b"")})
    tick(days=2)
    assert [upload.summary for upload in Upload.objects.all()] == ["used (0 bytes)"]


def test_a_clone_starts_from_what_was_typed(post, visit):
    post(seconds="1..3", title="Mine")
    page = visit(visit(Sweep.objects.get().get_absolute_url()).link("#again"))
    assert page.attributes("#id_seconds, #id_title", "value") == ["1..3", "Mine"]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("YES", "yes"), ("yes,no", "both"), ("no, yes", "both"), ("maybe", "maybe")],
)
def test_a_yes_or_no_is_a_menu_that_keeps_what_was_typed(slurm, collect, visit, typed, shown):
    slurm.add_node("n1")
    collect()
    page = visit(f"/benchmarks/custom/?exclusive={typed}")
    assert page.all("#field-exclusive option[selected]") == [shown]


@pytest.mark.parametrize(("partition_min", "qos_min"), [(30, 600), (600, 30)])
def test_a_blank_size_follows_the_shorter_time_limit(slurm, collect, visit, partition_min, qos_min):
    slurm.add_node("n1")
    slurm.add_partition("main", max_time_s=60 * partition_min)
    slurm.qos = [QosRecord(name="normal", limits=(LimitRecord(name="MaxWallPJ", value=qos_min),))]
    collect()
    page = visit("/benchmarks/hpl/")
    assert "#SBATCH --time=30\n" in page.html.select_one("#script").get_text()
    assert "since a job may run for only 30 min here" in page.text("#preview")


def test_node_check_runs_under_a_short_time_limit(slurm, collect, visit):
    slurm.add_node("n1")
    slurm.qos = [QosRecord(name="normal", limits=(LimitRecord(name="MaxWallPJ", value=2),))]
    collect()
    script = visit("/benchmarks/node-check/").html.select_one("#script").get_text()
    assert "#SBATCH --time=2\n" in script
