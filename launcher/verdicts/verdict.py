"""This module gives each point a verdict, with a sentence for each thing that it rests on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from launcher.models import RunOutput
from launcher.results.comparison import Change, Comparison
from launcher.results.rows import Row
from launcher.results.table import Table
from launcher.verdicts import anomalies, ceilings
from launcher.verdicts.findings import NOTHING_TO_COMPARE, Basis, Finding, Grade, Verdict
from launcher.verdicts.peers import Peers, Standing
from launcher.verdicts.target_checks import against_targets
from queues.models import Person
from queues.units import with_unit

LOW_SHARE, GOOD_SHARE = 0.5, 0.7  # of a ceiling
MAX_LEADING = 5
_FLAGGED = (Grade.BAD, Grade.DOUBTFUL)
_WITH_SIZES = ("nccl-tests", "torch-collectives", "osu")


class Verdicts:
    """This class judges the points of a table. A point with no successful run has no verdict."""

    def __init__(self, viewer: Person, table: Table) -> None:
        self._viewer, self._table = viewer, table
        self.comparison = Comparison(viewer, table.rows)

    @cached_property
    def by_row(self) -> dict[Row, Verdict]:
        measured = [row for row in self._table.rows if row.valid and not row.sweep.is_check]
        peers, scaling = Peers(self._viewer, measured), anomalies.poor_scaling(self._table)
        collapses, found = _collapses(measured), {}
        for row in measured:
            findings = list(against_targets(row.sweep, row.valid[0], row.figures))
            if change := self.comparison.changes.get(row):
                findings.append(_against_baseline(change))
            if (key := row.headline) and (standing := peers.standing(row, key)):
                findings.append(_against_peers(row, key, standing))
            findings += _against_ceiling(row)
            doubts: dict[Basis, str] = {
                "curve": collapses.get(row, ""),
                "repeats": anomalies.disagreement(row, key) if key else "",
                "scaling": scaling.get(row, ""),
            }
            findings += (Finding(on, Grade.DOUBTFUL, text) for on, text in doubts.items() if text)
            findings.sort(key=lambda finding: list(Grade).index(finding.grade))
            found[row] = Verdict(findings or [NOTHING_TO_COMPARE])
        return found

    @cached_property
    def leading(self) -> list[tuple[Row, str, Verdict]]:
        """Returns the points to tell of first, with their labels: the worst, or else the best."""
        table, judged = self._table, self.by_row
        ranked = sorted(judged, key=lambda row: list(Grade).index(judged[row].worst.grade))
        shown = [row for row in ranked if judged[row].worst.grade in _FLAGGED]
        if not shown and (key := next((row.headline for row in ranked), "")):
            shown = [row for row in table.ranked(key) if row in judged][:1]
        return [
            (row, table.label(row) if len(table.rows) > 1 else "", judged[row])
            for row in shown[:MAX_LEADING]
        ]

    @property
    def more_flagged(self) -> int:
        """Counts the bad and doubtful points that `leading` has no room for."""
        flagged = sum(one.worst.grade in _FLAGGED for one in self.by_row.values())
        return max(0, flagged - MAX_LEADING)

    @property
    def counts(self) -> list[tuple[Finding, int]]:
        """Returns a finding of each label that leads a verdict, and how many verdicts it leads."""
        worst = [verdict.worst for verdict in self.by_row.values()]
        worst.sort(key=lambda finding: list(Grade).index(finding.grade))
        counts, examples = Counter(one.label for one in worst), {one.label: one for one in worst}
        return [(examples[label], count) for label, count in counts.items()]


def _against_baseline(change: Change) -> Finding:
    figure, noise = change.figure, f"the noise of {change.tolerance:.0%}"
    reference = "the baseline" if change.is_pinned else "earlier runs of this sweep"
    reference += f" ({with_unit(change.reference, figure.unit)})"
    where = f"{abs(change.share):.1%} {'above' if change.share > 0 else 'below'}"
    is_within = abs(change.share) <= change.tolerance
    text = f"{figure.label} is {where} {reference}, {'within' if is_within else 'beyond'} {noise}."
    return Finding("baseline", Grade.BAD if change.is_regression else Grade.GOOD, text)


def _against_peers(row: Row, key: str, standing: Standing) -> Finding:
    figure = row.sweep.figures[key]
    like = "similar nodes" if row.values.get("nodes") == 1 else "sets of similar nodes"
    usual = f"{figure.label} is usually {with_unit(standing.usual, figure.unit)}"
    text = (
        f"It ran at {standing.speed:.0%} of the speed of {standing.others:,} {like}, where {usual}."
    )
    slow = Grade.BAD if len(row.valid) > 1 else Grade.DOUBTFUL  # one run may have been disturbed
    return Finding("peers", slow if standing.is_slow else Grade.GOOD, text)


def _against_ceiling(row: Row) -> Iterator[Finding]:
    run = row.valid[0]
    sockets = next(filter(None, map(ceilings.used_sockets, row.valid)), "")
    known = ceilings.of(row.sweep.template.spec.reader, run, row.figures)
    ceiling = next(
        (one for one in known if one.key in row.figures.keys() & row.sweep.figures), None
    )
    share = row.figures[ceiling.key] / ceiling.limit if ceiling else 0
    # Any other result above its ceiling shows that the hardware is not what it says.
    if ceiling and (share <= 1 or run.parameters.get("collective") == "all_reduce"):
        value = with_unit(row.figures[ceiling.key], row.sweep.figures[ceiling.key].unit)
        value = value.replace(" per s", " tokens/s per GPU")
        remark = sockets or ("a tree or reduction in the switches can do that" if share > 1 else "")
        text = f"{value} is {share:.0%} of what {ceiling.what} allows{'; ' * bool(remark)}{remark}."
        grade = Grade.GOOD if share >= GOOD_SHARE else Grade.UNKNOWN
        is_low = ceiling.can_be_reached and share < LOW_SHARE
        yield Finding("ceiling", Grade.DOUBTFUL if is_low or sockets else grade, text)
    elif sockets:
        yield Finding("ceiling", Grade.DOUBTFUL, f"{sockets}.")


def _collapses(points: Sequence[Row]) -> dict[Row, str]:
    """Looks at the curves of each point's typical repeat, which are those that its plot shows."""
    typical = {
        row.typical(key).pk: row
        for row in points
        if row.sweep.template.spec.reader in _WITH_SIZES and (key := row.headline)
    }
    outputs = RunOutput.objects.only("curves").in_bulk(list(typical))
    return {
        typical[pk]: next(filter(None, map(anomalies.collapse, output.curves)), "")
        for pk, output in outputs.items()
    }
