"""This module asks Fit about a script in the place that sbatch would put it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from queues.access.permissions import Access
from queues.forecast import fit
from queues.forecast.answer import StartVerdict
from queues.forecast.cluster_view import ClusterView
from queues.forecast.fit import Option
from queues.scheduler import sbatch_flags
from queues.scheduler.sbatch import values
from queues.scheduler.sbatch.precedence import Options
from queues.scheduler.sbatch_options import Request

_PLACE = ("partition", "account", "qos", "reservation")
_MOST_OTHER_PLACES = 3


@dataclass(frozen=True)
class Change:
    text: str  # "3 GPUs instead of 4"
    options: Mapping[str, str | None]


@dataclass(frozen=True)
class Forecast:
    option: Option | None  # None if we cannot tell where sbatch would put it
    fits_now_with: list[Change]
    starts_with: list[Change]  # of a request that cannot start as it is


def of(access: Access, request: Request, given: Options, release: str) -> Forecast:
    view = ClusterView(access)
    request = replace(request, cluster="")
    own = next(iter(_in_its_place(view, request)), None)
    if own and own.answer.verdict == StartVerdict.NOW:
        return Forecast(own, [], [])
    if request.other_parts:  # flags would reach all the components
        return Forecast(own, [], [])
    now, later = (
        [Change(miss.text, _changes(given, miss.request, release)) for miss in misses]
        for misses in ((own.near_misses, own.possible) if own else ((), ()))
    )
    anywhere = fit.ranked([(view, view.viewer)], replace(request, partition="", qos=""))
    now += _other_places(own, anywhere, StartVerdict.NOW)
    if not now and (own is None or own.answer.verdict == StartVerdict.NEVER):
        later += _other_places(own, anywhere, StartVerdict.LATER)
    return Forecast(own, now, later)


def usual_place(access: Access, request: Request) -> Request | None:
    """Fills in the partition, account and QOS that Slurm would, or returns None if not known."""
    usual = next((one.name for one in access.partitions if one.is_default), "")
    account = request.account or next((a.account for a in access.associations if a.is_default), "")
    partition = request.partition or usual
    if not partition or (access.associations and not account):
        return None
    qos = request.qos
    first = next((one for one in access.partitions if one.name == partition.split(",")[0]), None)
    if not qos and first and (own := access.association(account, first)) and own.qos:
        qos = own.default_qos or (own.qos[0] if len(own.qos) == 1 else "normal")
    return replace(request, partition=partition, account=account, qos=qos)


def _in_its_place(view: ClusterView, request: Request) -> list[Option]:
    """Fit would choose the best of what is left open, whereas Slurm takes the defaults."""
    placed = usual_place(view.access, request)
    ranked = fit.ranked([(view, view.viewer)], placed) if placed else []
    return [one for one in ranked if one.candidate.request.reservation == request.reservation]


def _changes(given: Options, changed: Request, release: str) -> dict[str, str | None]:
    """Leaves out the place, which a near miss spells out and does not change."""
    wanted = changed.source.parts[0] if changed.source else given

    def differs(name: str) -> bool:
        texts = given.get(name), wanted.get(name)
        first, second = (one if one is None else values.read(name, one, release) for one in texts)
        return bool(first != second)

    names = (name for name in {**given, **wanted} if name not in (*_PLACE, "wait", "quiet"))
    return {name: wanted.get(name) for name in names if differs(name)}


def _other_places(own: Option | None, ranked: list[Option], verdict: StartVerdict) -> list[Change]:
    found: dict[str, Change] = {}
    for option in (one for one in ranked if one.answer.verdict == verdict):
        there, here = option.candidate.request, own.candidate.request if own else Request()
        if not (option.answer.is_refused or sbatch_flags.offer(there).header):
            place = {name: getattr(there, name) for name in _PLACE}
            moved = {name: to for name, to in place.items() if to and to != getattr(here, name)}
            if moved and there.shape == (here.shape if own else there.shape):
                found.setdefault(there.partition, Change(", ".join(_words(moved)), moved))
    return list(found.values())[:_MOST_OTHER_PLACES]


def _words(moved: Mapping[str, str]) -> Iterator[str]:
    return (f"{'QOS' if name == 'qos' else name} {value}" for name, value in moved.items())
