"""This backend answers the protocol's reading calls from slurmrestd, and refuses the others."""

import contextlib
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, NoReturn
from urllib.parse import quote

from queues.backends.slurm.rest import (
    accounting,
    associations,
    config,
    controller,
    diagnostics,
    fields,
    history,
    job_fields,
    jobs,
    nodes,
    partitions,
    placements,
    reservations,
    steps,
)
from queues.backends.slurm.rest.api import Api
from queues.backends.slurm.rest.replies import Failed, NotOffered, Reply
from queues.scheduler import states
from queues.scheduler.backend import (
    Backend,
    BackendError,
    ReadResult,
    Record,
    Unreachable,
    read_each,
)
from queues.scheduler.records import (
    UNKNOWN_UID,
    AllocationRecord,
    AssociationRecord,
    CallRecord,
    ClusterRecord,
    DiagnosticsRecord,
    IdentityRecord,
    JobDetailsRecord,
    JobRecord,
    LicenseRecord,
    NodeRecord,
    PartitionRecord,
    PlacementRecord,
    QosRecord,
    ReservationRecord,
    TokenRecord,
    UnixUserRecord,
    Unreported,
)
from queues.scheduler.usage import UsageRecord

READ_ONLY = "This cluster is read through slurmrestd, and acting needs a local or ssh route."


class RestBackend(Backend):
    def __init__(
        self, api: Api, private_data: Sequence[str] | None = None, groups: Sequence[str] = ()
    ) -> None:
        """The configuration may say what Slurm keeps private, and which groups all are in."""
        self._api, self._private_data, self._groups = api, private_data, tuple(groups)
        self._placed: dict[object, Sequence[PlacementRecord]] | None = None  # as last read
        self._nodes: dict[str, NodeRecord] = {}  # likewise
        self._cluster = ""  # its name, once a job has told it

    def take_calls(self) -> Sequence[CallRecord]:
        return self._api.calls.take()

    def token(self) -> TokenRecord:
        token = self._api.tokens.read()
        return TokenRecord(user=token.user, expires_at=token.expires_at)

    def identify(self) -> IdentityRecord:
        return controller.identify(self._api)

    def describe(self) -> ClusterRecord:
        self._api.forget_version()  # Slurm may have been upgraded
        ping, user = controller.ping(self._api), self._api.tokens.read().user
        if not ping.release:
            raise BackendError("slurmrestd did not tell Slurm's version.")
        about = self._settings(ping, user)
        untold = set(about.untold)
        if about.has_accounting and not accounting.is_offered(self._api):
            about = replace(about, has_accounting=False, enforces=())
            untold.add(Unreported.ACCOUNTING)
        if self._private_data is not None:
            untold.discard(Unreported.PRIVACY)
        private = {*about.private_data, *(self._private_data or ())}
        return replace(
            about,
            login_groups=self._groups,
            private_data=tuple(sorted(private)),
            untold=tuple(sorted(untold)),
        )

    def clock(self) -> datetime:
        try:
            return diagnostics.clock(self._api.controller("diag"))
        except Unreachable:
            raise
        except BackendError:  # some sites keep it from users
            return datetime.now(UTC).replace(microsecond=0)

    def unix_users(self, names: Sequence[str]) -> Sequence[UnixUserRecord]:
        """Returns the users that accounting knows. slurmrestd reports no uids, groups or homes."""
        known = {fields.text(one, "name") for one in self._api.accounting("users").items("users")}
        return [
            UnixUserRecord(name=name, uid=UNKNOWN_UID, groups=(), home="")
            for name in names
            if name in known
        ]

    def licenses(self) -> Sequence[LicenseRecord]:
        """Licenses that belong to nodes (from 25.05) are left out."""
        try:
            listed = controller.listing(self._api, "licenses").items("licenses")
        except NotOffered:
            return []
        return [
            LicenseRecord(name=name, total=total, free=free)
            for one in listed
            if (name := fields.text(one, "LicenseName")) and not fields.text(one, "Nodes")
            if (total := fields.count(one, "Total")) is not None
            if (free := fields.count(one, "Free")) is not None
        ]

    def diagnostics(self) -> DiagnosticsRecord:
        return diagnostics.parse(self._api.controller("diag"))

    def nodes(self) -> ReadResult[NodeRecord]:
        loads = {}

        def read(item: fields.Json) -> NodeRecord:
            node = nodes.parse(item)
            loads[node.name] = nodes.load(item)
            return node

        reading = _read_named(controller.listing(self._api, "nodes"), "nodes", read)
        self._nodes = {node.name: node for node in reading.records}
        return replace(reading, loads=loads)

    def partitions(self) -> ReadResult[PartitionRecord]:
        return _read_named(controller.partitions(self._api), "partitions", partitions.parse)

    def reservations(self) -> ReadResult[ReservationRecord]:
        reply = controller.listing(self._api, "reservations")
        return _read_named(reply, "reservations", reservations.parse)

    def jobs(self, known: Container[int] = ()) -> ReadResult[JobRecord]:
        """Keeps the placements, which come in the same reply, for `placements` to return."""
        placed: dict[object, Sequence[PlacementRecord]] = {}

        @cache
        def described() -> Mapping[str, NodeRecord]:
            if not self._nodes:
                with suppress(BackendError):  # the nodes may be private
                    self.nodes()
            return self._nodes

        def read(item: fields.Json) -> JobRecord:
            job = jobs.parse(item)
            self._cluster = self._cluster or fields.text(item, "cluster")
            if job.state in states.HOLDING:
                placed[_key(job)] = placements.parse(item, job, described)
            return job

        listed = controller.listing(self._api, "jobs").items("jobs")
        reading = read_each(listed, read, job_fields.name_of)
        self._placed = placed
        return reading

    def placements(
        self, jobs: Sequence[AllocationRecord]
    ) -> Mapping[int, Sequence[PlacementRecord]]:
        if jobs and self._placed is None:
            self.jobs()
        placed = self._placed or {}
        return {job.job_id: found for job in jobs if (found := placed.get(_key(job)))}

    def allocations(self) -> tuple[ReadResult[AssociationRecord], ReadResult[QosRecord]]:
        listed = self._associations()
        qos = _read_named(self._api.accounting("qos"), "qos", associations.parse_qos)
        accounts = accounting.accounts(self._api)
        return associations.parse_associations(listed, accounts, self._shares()), qos

    def accounting_private_data(self) -> tuple[str, ...] | None:
        return None if self._private_data is None else tuple(self._private_data)

    def is_operator(self, user: str) -> bool:
        found = self._api.accounting(f"user/{quote(user, safe='')}").items("users")
        levels = {level for one in found for level in fields.words(one, "administrator_level")}
        return not levels.isdisjoint(("Operator", "Administrator"))

    def usage(self, job_ids: Sequence[int]) -> Sequence[UsageRecord]:
        return steps.usage(accounting.with_ids(self._api, job_ids, steps=True))

    def history(self, start: datetime, end: datetime, user: str | None) -> ReadResult[JobRecord]:
        return history.parse(accounting.ended_between(self._api, start, end, user), user)

    def recall(self, job_ids: Sequence[int]) -> ReadResult[JobRecord]:
        return history.parse(accounting.with_ids(self._api, job_ids, steps=False))

    def job_details(self, job_id: int, submitted_at: datetime) -> JobDetailsRecord | None:
        found = steps.reports(self._api.accounting(f"job/{job_id}").items("jobs"))
        return next((one for *key, one in found if key == [job_id, submitted_at]), None)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise BackendError(READ_ONLY)

    as_user = submit = submit_script = job_script = will_run = find = cancel = queued = _refuse
    act = read_file = modified_at = search_file = inspect_paths = list_folder = _refuse
    describe_entries = replace_file = _refuse

    def _settings(self, ping: Reply, user: str) -> ClusterRecord:
        if self._api.version >= 45:
            with contextlib.suppress(NotOffered):
                return config.parse(self._api.controller("conf"), user)
        try:
            tracks_gpus = nodes.track_gpus(self._api.controller("nodes"))
        except (Failed, NotOffered):  # they may be private
            tracks_gpus = False
        return config.assumed(ping, user, tracks_gpus=tracks_gpus)

    def _associations(self) -> list[Any]:
        """Returns this cluster's associations, since one database may serve several clusters.

        Before v0.0.40, the cluster's name can be learnt only from one of its jobs.
        """
        reply = self._api.accounting("associations")
        listed, name = list(reply.items("associations")), reply.cluster or self._cluster
        if len({fields.text(one, "cluster") for one in listed}) <= 1:
            return listed
        if not name:
            raise BackendError(
                "The accounting database serves several clusters, and this version of slurmrestd "
                "tells which this is only while it has a job in its queue."
            )
        return [one for one in listed if fields.text(one, "cluster") == name]

    def _shares(self) -> list[Any]:
        if self._api.version < 40:
            return []
        try:
            return fields.each(self._api.controller("shares").part("shares"), "shares")
        except Unreachable:
            raise
        except BackendError:  # then use is unknown, and the limits still hold
            return []


def _read_named(reply: Reply, key: str, parse: Callable[[Any], Record]) -> ReadResult[Record]:
    return read_each(reply.items(key), parse, lambda one: fields.text(one, "name"))


def _key(job: JobRecord | AllocationRecord) -> object:
    return job.job_id, job.submitted_at, job.nodelist, job.cpus, job.tres
