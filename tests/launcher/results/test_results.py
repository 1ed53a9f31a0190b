"""Tables, plots, baselines, export and import."""

import csv
import io
import json
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from launcher.models import Run, Sweep
from tests.support.forms import save_settings
from tests.support.pages import Page

TABLE = "#point-table"


def column(page, at):
    return page.all(f"{TABLE} tbody tr > :nth-child({at})")


def test_the_table_has_medians_marks_the_best_and_sorts(measure, visit):
    figures = {"1": [10, 11, 30], "2": [20, 20, 22], "10": [99, "nothing", "nothing"]}
    sweep = measure(
        lambda r: figures[r.values["$N"]][r.repeat - 1], variables="N={1,2,10}", repeats=3
    )
    page = visit(sweep.get_absolute_url())
    assert column(page, 7) == ["11 ±91%", "20 ±5%", "99 (best)"]
    assert column(page, 5)[2] == "1 Succeeded 2 Invalid"
    assert page.text("#best").startswith("Best: N 10,")
    assert len(page.all("#spread .lane")) == 2
    for sort in ("-figure:answer", "-$N"):
        assert column(visit(f"{sweep.get_absolute_url()}?sort={sort}"), 3) == ["10", "2", "1"]
    assert column(visit(f"{sweep.get_absolute_url()}?status=Invalid"), 3) == ["10"]


def test_where_lower_is_better_the_lowest_is_best(measure, visit):
    sweep = measure(
        lambda r: f"took {r.values['$N']} s",
        variables="N={3,2}",
        figures=r"T [s] (lower) = took (\S+)",
    )
    assert visit(sweep.get_absolute_url()).all(".best") == ["2 (best)"]


def test_the_heat_map_shows_out_of_memory_as_a_result(measure, visit):
    def answer(run):
        a, b = int(run.values["$A"]), int(run.values["$B"])
        return "CUDA out of memory" if a * b == 8 else a * b

    page = visit(measure(answer, variables="A={1,2}\nB={3,4}").get_absolute_url())
    assert page.all("#heat td a") == ["3", "6", "4", "Out of GPU memory"]


def test_scaling_is_drawn_against_the_ideal(post, tick, end, visit):
    post(cpus_per_task="1, 2, 4")
    tick()
    names = ("cpu_one", "cpu_all", "disk_write", "disk_read")
    end(
        lambda r: (
            "".join(f"{n}: {100 + 50 * (r.values['cpus_per_task'] - 1)} MB/s\n" for n in names)
            + "memory_copy: 1 GB/s"
        )
    )
    tick()
    page = visit(f"{Sweep.objects.get().get_absolute_url()}?figure=cpu_all_mb_s")
    assert page.attributes(".mark", "aria-label")[-1] == "cpus per task 4: 250 MB/s, 62% of ideal"
    assert page.attributes("path.ahead", "d") == ["M4.0,75.00 34.67,50.00 96.0,0.00"]


def test_sweeps_and_single_points_can_be_compared(measure, post, visit):
    first = measure(lambda run: run.point, variables="N={1,2}", title="Before")
    second = measure(lambda run: 5, variables="N={1,2}", title="After")
    page = visit(f"/results/?sweep={first.pk}&point={second.pk}.2")
    assert list(zip(column(page, 3), column(page, 8), strict=True)) == [
        ("Before", "1"),
        ("Before", "2"),
        ("After", "5 (best)"),
    ]
    post()
    assert (
        "different things"
        in visit(f"/results/?sweep={first.pk}&sweep={Sweep.objects.first().pk}").text()
    )
    assert "Select the sweeps" in visit("/results/?sweep=x&point=.&point=1.2.3").text()


@pytest.mark.parametrize(
    ("baseline", "now", "is_flagged"),
    [
        ([100, 101, 99], 95, True),
        ([100, 101, 99], 98, False),
        ([100, 108, 92], 85, False),
        ([100, 101, 99], 150, False),
        ([100], 92, False),
        ([100], 88, True),
    ],
)
def test_a_regression_is_a_fall_beyond_the_noise(measure, web, visit, baseline, now, is_flagged):
    pinned = measure(lambda run: baseline[run.repeat - 1], repeats=len(baseline))
    web.post(f"/sweeps/{pinned.pk}/change/", {"action": "pin"})
    sweep = measure(lambda run: now, time="1h")
    page = visit(sweep.get_absolute_url())
    assert (bool(page.all("#regressions")), sweep.regressions) == (is_flagged, is_flagged)
    assert column(page, 7)[0].endswith(f"{now - 100:+.1f}%".replace("-", "−"))


def test_a_baseline_holds_only_for_like_settings_and_hardware(measure, web, slurm, tick):
    pinned = measure(lambda run: 100)
    slower = measure(lambda run: 50)
    web.post(f"/sweeps/{pinned.pk}/change/", {"action": "pin"})
    tick()
    slower.refresh_from_db()
    assert slower.regressions == 1
    assert measure(lambda run: 50, commands="other").regressions == 0
    assert measure(lambda run: 50, variables="BATCH=8").regressions == 0
    assert measure(lambda run: 50, figures=r"Answer [k] = answer: (\S+)").regressions == 0
    assert measure(lambda run: 50, cpus_per_task=3).regressions == 0
    slurm.add_node("n1", gpus=4)
    assert measure(lambda run: 50).regressions == 0


def test_a_recurring_sweep_learns_its_noise_from_its_history(measure, web, tick, end):
    origin = measure(lambda run: 100)
    save_settings(web, origin, every_days=1)
    for answer in (101, 99, 100, 94):
        tick(days=1)
        tick()
        end(f"answer: {answer}")
        tick()
    assert [sweep.regressions for sweep in Sweep.objects.order_by("pk")] == [0, 0, 0, 0, 1]


def test_exports_hold_every_run_and_no_formula(measure, web):
    sweep = measure(lambda run: -1.5, variables="N={=1+1,x}", title="@sum")
    query = f"?sweep={sweep.pk}"
    rows = list(
        csv.DictReader(io.StringIO(web.get(f"/results.csv{query}").content.decode("utf-8-sig")))
    )
    assert [(row["title"], row["$N"], row["Answer"]) for row in rows] == [
        ("'@sum", "'=1+1", "-1.5"),
        ("'@sum", "x", "-1.5"),
    ]
    listed = web.get(f"/results.json{query}").json()
    assert (listed[1]["parameters"]["$N"], listed[1]["figures"]) == ("x", {"answer": -1.5})
    archive = zipfile.ZipFile(io.BytesIO(web.get(f"/results.zip{query}").getvalue()))
    folder = f"sweep-{sweep.pk}/run-{listed[1]['run_id']}"
    assert b"export N=x" in archive.read(f"{folder}/job.sh")
    assert archive.read(f"{folder}/output.log").startswith(b"answer: -1.5")
    assert f"{folder}/nodeglass-run.sh" in archive.namelist()


def osu(*rows):
    head = "# OSU MPI Bandwidth Test v7.0\n# Size      Bandwidth (MB/s)\n"
    return head + "".join(f"{size}  {rate:.2f}\n" for size, rate in rows)


def test_imported_logs_are_parsed_and_drawn(web, cluster, visit):
    logs = {"whole": osu((1024, 10), (2048, 20)), "<b>short": osu((1024, 12))}
    files = [SimpleUploadedFile(name, text.encode("utf-8-sig")) for name, text in logs.items()]
    sent = web.post(
        "/results/import/", {"template": "osu", "logs": files, "parameters": "MAX_SIZE = 2k"}
    )
    page = visit(sent.url)
    assert column(page, 3) == ["<b>short", "whole"]
    assert [run.state for run in Run.objects.all()] == ["invalid", "succeeded"]
    assert page.attributes(".mark", "aria-label")[-1] == "whole. Message size 2 KiB: 20 MB/s"
    assert visit(Run.objects.last().get_absolute_url()).all("#figures b") == ["20"]


def test_an_import_with_a_wrong_parameter_keeps_what_was_typed(web, cluster):
    page = Page(
        web.post("/results/import/", {"template": "osu", "parameters": "node=2", "title": "T"})
    )
    assert "Did you mean nodes?" in page.text(".error")
    assert page.attributes("#id_title", "value") == ["T"]


def test_the_command_reads_a_log_and_checks_it_against_parameters(command, tmp_path):
    (log := tmp_path / "log").write_text(osu((1024, 10), (2048, 20)))
    read = json.loads(command("results", str(log), "--template", "osu", "--json"))
    assert (read["status"], read["figures"]) == ("ok", {"bandwidth_mb_s": 20})
    assert "Bandwidth  20 MB/s" in command("results", str(log), "--template", "OSU")
    assert not command(
        "results", str(log), "--template", "osu", "--param", "max_size=4M"
    ).startswith("ok")
    own = command(
        "results", str(log), "--template=custom", r"--param=figures=X = ^1024 +(\S+)", "--json"
    )
    assert json.loads(own)["figures"] == {"x": 10}
    noted = command("results", str(log), "--template=osu", "--param=test=bw", "--param=time=1h")
    assert "not checked against: time." in noted
    for arguments, message in (
        (("--template", "training", "--param", "batch_tokens=4M"), "“4M” is not a number"),
        (("--template", "nccl"), "Choose from"),
        (("--template", "osu", "--param", "nodes=x"), "nodes: “x” is not a number"),
    ):
        with pytest.raises(CommandError, match=message):
            command("results", str(log), *arguments)
