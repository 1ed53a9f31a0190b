"""This module drains or resumes nodes, except those whose reason changed after the admin saw it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from queues.models import Action
from queues.scheduler import hostlist, states
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import Backend, BackendError, Denied, NotConnected, Unreachable
from queues.scheduler.records import NodeRecord

_PAST = {ActionType.DRAIN: "drained", ActionType.RESUME: "resumed"}


def perform(backend: Backend, action: Action) -> tuple[Action.State, str]:
    """`action.shown` has, for each reason, the nodes that the admin saw with it."""
    verb, names = ActionType(action.verb), hostlist.expand(action.target)
    shown = {name: reason for reason, own in action.shown.items() for name in hostlist.expand(own)}
    try:
        nodes = _read(action)
    except Unreachable as error:
        raise NotConnected(str(error)) from error
    skipped = {
        name: why
        for name in names
        if name in nodes and (why := _why_skipped(nodes[name], shown.get(name, ""), verb))
    }
    left_out = _sentences(skipped, is_one=len(names) == 1)
    if not (sent := [name for name in names if name not in skipped]):
        return Action.State.SKIPPED, left_out
    try:
        said = backend.act(verb, hostlist.compress(sent), action.reason)
    except Denied:
        return Action.State.REFUSED, not_allowed(action, f"{verb} a node", "Administrator")
    except Unreachable:
        raise
    except BackendError as error:  # Slurm goes on with the other nodes of a list.
        if len(sent) == 1 or not (sent := _took_effect(action, sent)):
            raise
        said = left_out = f"{left_out}\nOf the others, Slurm said: {error}".strip()
    if len(names) == 1:
        return Action.State.DONE, said
    done = f"{hostlist.compress(sent)} {'was' if len(sent) == 1 else 'were'} {_PAST[verb]}."
    return Action.State.PARTIAL if left_out else Action.State.DONE, f"{done}\n{left_out}".strip()


def _read(action: Action) -> dict[str, NodeRecord]:
    """Reads the nodes as the collector's user, since sudo lets the admin run only the change."""
    return {node.name: node for node in action.cluster.settings.backend.nodes().records}


def _took_effect(action: Action, names: Sequence[str]) -> list[str]:
    nodes = _read(action)
    after = (nodes[name] for name in names if name in nodes)
    if action.verb == ActionType.DRAIN:
        return [one.name for one in after if "DRAIN" in one.flags and one.reason == action.reason]
    return [one.name for one in after if is_in_service(states.NodeState(one.state, one.flags))]


def _why_skipped(node: NodeRecord, shown_reason: str, verb: ActionType) -> str:
    if node.reason and node.reason.split() != shown_reason.split():
        return (
            f"not {_PAST[verb]}, because its reason changed after you were "
            f"asked. The reason is now: {node.reason}"
        )
    if verb == ActionType.RESUME and is_in_service(states.NodeState(node.state, node.flags)):
        return "already in service."
    return ""


def _sentences(skipped: Mapping[str, str], *, is_one: bool) -> str:
    alike = defaultdict(list)
    for name, why in skipped.items():
        alike[why].append(name)
    return "\n".join(
        f"It {'was' if why.startswith('not') else 'is'} {why}"
        if is_one
        else f"{hostlist.compress(names)}: {why}"
        for why, names in alike.items()
    )


def is_in_service(condition: states.NodeState) -> bool:
    return not condition.is_draining and (not condition.is_down or condition.is_only_silent)


def not_allowed(action: Action, deed: str, level: str) -> str:
    user, cluster = action.unix_user, action.cluster
    cause = f"Only a Slurm {level.lower()} can {deed}, and {user} is not one on {cluster}."
    if not cluster.has_accounting:
        return (
            f"{cause} Without accounting only root and SlurmUser are, so ask one of them to do it."
        )
    return (
        f"{cause} Ask one to do it, or to make you one with:\n"
        f"sacctmgr modify user {user} set AdminLevel={level}"
    )
