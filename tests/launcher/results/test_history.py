from datetime import timedelta

import pytest
from django.utils import timezone

from launcher.models import Run
from launcher.results import baselines
from tests.support.pages import Page


@pytest.fixture
def day(measure):
    days = (timezone.now() - timedelta(days=ago) for ago in range(9, 0, -1))

    def measuring(answer, kernel="6.1", **typed):
        start = f"nodeglass: kernel {kernel}\n" * bool(kernel) + "nodeglass: job 1 starts on n1"
        sweep = measure(lambda run: f"{start}\nanswer: {answer + run.repeat - 1}", **typed)
        sweep.runs.update(ended_at=next(days))
        return sweep

    return measuring


def test_a_history_has_dates_the_baselines_band_and_software_changes(day, web):
    first = day(99, repeats=3)
    baselines.pin(first.owner, first)
    day(101, kernel="")
    day(500, commands="echo another")
    last = day(70, kernel="6.8")
    page = Page(web.get(f"/sweeps/{last.pk}/history/"))
    assert page.column("Answer", "#history-table") == ["70", "101", "100"]
    assert page.column("What changed", "#history-table") == ["Kernel 6.1 → 6.8", "", ""]
    assert "Baseline: 100 ± 3%" in page.text(".legend")
    assert (len(page.all("rect.noise")), len(page.all(".mark.regressed"))) == (1, 1)
    first_x, second_x, last_x = (float(x[:-1]) for x in page.attributes("g .mark", "cx"))
    assert last_x - second_x == pytest.approx(2 * (second_x - first_x), rel=0.02)
    assert second_x < float(page.attributes("line.changed", "x1")[0][:-1]) < last_x


def test_each_point_has_a_history_of_its_own(measure, web):
    for factor in (1, 2):
        sweep = measure(lambda run, by=factor: by * run.point, variables="N={1,2}")
    page = Page(web.get(f"/sweeps/{sweep.pk}/history/?point=2"))
    assert sorted(page.column("Answer", "#history-table")) == ["2", "4"]
    assert "Pin a run" in page.text(".legend")
    Run.objects.update(state="failed")
    assert web.get(f"/sweeps/{sweep.pk}/history/").status_code == 404
