"""This module checks figures against the targets that a sweep was given."""

from collections.abc import Iterator, Mapping

from launcher.core.targets import Target
from launcher.models import Run, Sweep
from launcher.results import rows
from launcher.verdicts import ceilings
from launcher.verdicts.findings import Finding, Grade
from queues import units
from queues.units import with_unit


def count_misses(sweep: Sweep) -> int:
    points = rows.succeeded([sweep]) if sweep.targets else []
    return sum(
        any(one.grade == Grade.BAD for one in against_targets(sweep, row.valid[0], row.figures))
        for row in points
    )


def against_targets(sweep: Sweep, run: Run, figures: Mapping[str, float]) -> Iterator[Finding]:
    for target in sweep.targets:
        if target.applies_to(run.parameters):
            yield _against_target(target, sweep, run, figures)


def _against_target(
    target: Target, sweep: Sweep, run: Run, figures: Mapping[str, float]
) -> Finding:
    figure, value = sweep.figures[target.key], figures.get(target.key)
    if value is None:
        why = f"{figure.label} was not measured, so its target could not be checked."
        return Finding("target", Grade.DOUBTFUL, why)
    if target.is_of_peak:
        known = ceilings.of(sweep.template.spec.reader, run, figures)
        if not (ceiling := next((one for one in known if one.key == target.key), None)):
            why = f"No peak is known for {figure.label} here, so its target was not checked."
            return Finding("target", Grade.UNKNOWN, why)
        share = 100 * value / ceiling.limit
        is_met, wanted = target.is_met_by(share), f"{target.limit:g}%"
        got = f"{with_unit(value, figure.unit)}, {_apart(share, target.limit)}%"
        got += f" of what {ceiling.what} allows"
    else:
        is_met, wanted = target.is_met_by(value), f"{target.limit:,.12g} {figure.unit}".strip()
        got = f"{_apart(value, target.limit)} {figure.unit}".strip()
    text = (
        f"{figure.label} is {got}, which {'meets' if is_met else 'misses'} the target of {wanted}."
    )
    return Finding("target", Grade.GOOD if is_met else Grade.BAD, text)


def _apart(value: float, limit: float) -> str:
    """Writes a value with enough digits to show which side of the limit it is on."""
    text = units.figure(value)
    shown = float(text.replace(",", ""))
    is_clear = (shown > limit, shown < limit) == (value > limit, value < limit)
    return text if is_clear else f"{value:,.8g}"
