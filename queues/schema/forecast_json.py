"""This module defines the JSON that says where a request fits and why a job is pending."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from queues.forecast import fit, near_misses, suggestions, wait_times
from queues.forecast import why as forecast_why
from queues.forecast.answer import UNKNOWN, Obstacle, moment
from queues.schema.fields import Description, Number, from_attributes

_WITH_NEAR_MISSES = 10


class NearMiss(TypedDict):
    change: str
    flags: str
    header: str | None


class Option(TypedDict):
    cluster: str
    partition: str
    account: str | None
    qos: str | None
    reservation: str | None
    fits_now: bool
    verdict: Literal["now", "later", "unknown", "never"]
    waits: Annotated[bool | None, Description("Whether it would not start now, if that is known")]
    starts_by: datetime | None
    nodes: list[str]
    explanation: str
    notes: list[str]
    flags: str
    header: str | None
    submit_plugins: Annotated[list[str], Description("The site's own rules, which are not judged")]
    is_refused: Annotated[bool, Description("Whether sbatch would refuse it as things stand")]
    near_misses: Annotated[list[NearMiss], Description("Changes with which it fits now")]
    later_misses: Annotated[list[NearMiss], Description("Changes with which it would start later")]


def options(ranked: Iterable[fit.Option]) -> list[Option]:
    return [_option(one, with_near_misses=at < _WITH_NEAR_MISSES) for at, one in enumerate(ranked)]


def _option(one: fit.Option, *, with_near_misses: bool) -> Option:
    answer = one.answer
    return from_attributes(
        Option,
        one.candidate.request,
        cluster=one.candidate.view.cluster.name,
        fits_now=answer.verdict == "now",
        verdict=answer.verdict.value,
        waits=answer.waits,
        starts_by=answer.starts_by,
        nodes=[] if answer.start == UNKNOWN else answer.nodes,
        explanation=answer.explanation,
        notes=answer.notes,
        flags=one.offer.flags,
        header=one.offer.header,
        submit_plugins=one.candidate.view.cluster.scheduling.submit_plugins,
        is_refused=answer.is_refused,
        near_misses=list(map(_near_miss, one.near_misses)) if with_near_misses else [],
        later_misses=list(map(_near_miss, one.possible)) if with_near_misses else [],
    )


def _near_miss(miss: near_misses.NearMiss) -> NearMiss:
    return NearMiss(change=miss.text, flags=miss.offer.flags, header=miss.offer.header)


class ReachedLimit(TypedDict):
    name: str
    resource: str | None
    owner: str


class Hindrance(TypedDict):
    kind: str
    text: str
    is_fatal: bool
    ends_by: datetime | None
    job_ids: Annotated[list[int], Description("The jobs that the text names")]
    holder_ids: Annotated[list[int], Description("All the jobs that have to end first")]
    nodes: list[str]
    reservation: str | None
    limit: ReachedLimit | None


def _obstacle(one: Obstacle, answer: forecast_why.Why) -> Hindrance:
    return from_attributes(
        Hindrance,
        one,
        kind=one.kind.name.lower(),
        ends_by=None if one.until == UNKNOWN else moment(one.until),
        job_ids=list(dict.fromkeys(job.job_id for job in one.jobs)),
        holder_ids=answer.holder_ids(one),
        limit=one.quota and from_attributes(ReachedLimit, one.quota.limit, owner=one.quota.owner),
    )


class Waits(TypedDict):
    count: int
    median_s: Number | None
    low_s: Number | None
    high_s: Number | None


class Remedy(TypedDict):
    label: str
    setting: str
    outcome: str


class Why(TypedDict):
    job_id: int
    display_id: str
    state: str
    expected_start_at: Annotated[datetime | None, Description("As Slurm prints it")]
    starts_by: Annotated[datetime | None, Description("The estimate that the job's page shows")]
    estimate_source: Literal["slurm", "nodeglass"] | None
    priority: int
    reason: str | None
    explanation: str
    will_start: bool | None
    hindrances: list[Hindrance]
    notes: list[str]
    rank: int | None
    rank_of: int | None
    priority_factors: Annotated[dict[str, Number], Description("As sprio printed them")]
    priority_read_at: datetime | None
    recent_waits: Waits
    remedies: list[Remedy]


def why(answer: forecast_why.Why) -> Why:
    rank, rank_of = answer.rank or (None, None)
    return from_attributes(
        Why,
        answer.job,
        reason=(answer.job.reason or "None") if answer.job.is_waiting else None,
        explanation=answer.explanation,
        will_start=answer.will_start,
        starts_by=answer.estimate and answer.estimate.at,
        estimate_source=answer.estimate and answer.estimate.source,
        hindrances=[_obstacle(one, answer) for one in answer.obstacles],
        notes=answer.notes,
        rank=rank,
        rank_of=rank_of,
        priority_factors=answer.priority.factors if answer.priority else {},
        priority_read_at=answer.priority and answer.priority.read_at,
        recent_waits=from_attributes(Waits, wait_times.of_similar(answer.job, answer.view.jobs)),
        remedies=[asdict(remedy) for remedy in suggestions.of(answer)],
    )
