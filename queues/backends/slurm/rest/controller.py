"""This module builds the requests to `/slurm`, and tells an outage from an empty list."""

import contextlib

from queues.backends.slurm.rest import fields
from queues.backends.slurm.rest.api import ACCOUNTING_TIMEOUT_S, Api, Query
from queues.backends.slurm.rest.replies import Failed, NeedsDatabase, NotOffered, Reply
from queues.backends.slurm.values.slurm_conf import short_host_name
from queues.scheduler.backend import BackendError, NotConnected, Unreachable
from queues.scheduler.records import IdentityRecord

# Where a version lost something, the releases that bring it still offer one that has it.
_BETTER = {
    ("partitions", 39): 38,  # flags and state
    ("partitions", 40): 38,  # flags
    ("jobs", 45): 44,  # --exclusive
}


def ping(api: Api) -> Reply:
    with contextlib.suppress(Failed, NotOffered):
        reply = _ask(api, "ping")
        if any(map(_is_up, reply.items("pings"))):
            return reply
        api.controller("licenses")  # a ping fails for a bad token too, but only this says so
    raise api.silence()


def identify(api: Api) -> IdentityRecord:
    """Before v0.0.40, a ping does not name the cluster."""
    reply = ping(api)
    hosts = filter(None, (fields.text(one, "hostname") for one in reply.items("pings")))
    return IdentityRecord(name=reply.cluster.lower(), hosts=tuple(map(short_host_name, hosts)))


def listing(api: Api, kind: str) -> Reply:
    """Lists one kind of record, and pings the controller if the request fails or lists nothing.

    With the controller down, some versions return an empty list and others name no cause.
    """
    try:
        reply = _ask(api, kind)
    except Failed:
        ping(api)
        raise
    if next(reply.items(kind), None) is None:
        ping(api)
    return reply


def partitions(api: Api) -> Reply:
    try:
        return listing(api, "partitions")
    except NotConnected:
        raise
    except Unreachable as error:  # this one also waits for slurmdbd, which must not cost the map
        ping(api)
        raise BackendError(f"{error} It may be waiting for the accounting database.") from error


def _ask(api: Api, path: str) -> Reply:
    version = api.version
    if better := _BETTER.get((path, version)):
        with contextlib.suppress(NotOffered):
            return _in_version(api, path, better)
    try:
        return _in_version(api, path, version)
    except (NotOffered, NeedsDatabase):  # Slurm may have been upgraded, or slurmdbd gone
        api.forget_version()
        if api.version == version:
            raise
        return _in_version(api, path, api.version)


def _in_version(api: Api, path: str, version: int) -> Reply:
    if path != "partitions":
        return api.controller(path, version=version)
    query: Query = {"flags": "ALL"} if version >= 40 else {}  # or hidden ones are left out
    return api.controller(path, query, version=version, within_s=ACCOUNTING_TIMEOUT_S)


def _is_up(one: object) -> bool:
    return fields.text(one, "pinged", "ping") == "UP" or fields.at(one, "responding") is True
