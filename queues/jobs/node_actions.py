"""This module drains or resumes a node, unless its reason changed after the admin saw it."""

from queues.models import Action
from queues.scheduler import states
from queues.scheduler.backend import Backend, Denied, NotConnected, Unreachable
from queues.scheduler.records import ActionType, NodeRecord

_PAST = {ActionType.DRAIN: "drained", ActionType.RESUME: "resumed"}


def perform(backend: Backend, action: Action) -> tuple[Action.State, str]:
    verb, node = ActionType(action.verb), _read(action)
    if node and (why := _why_skipped(node, action)):
        return Action.State.SKIPPED, why
    try:
        return Action.State.DONE, backend.act(verb, action.target, action.reason)
    except Denied:
        return Action.State.REFUSED, _not_an_administrator(action)


def _read(action: Action) -> NodeRecord | None:
    """Reads the node as the collector's user, since sudo lets the admin run only the change."""
    try:
        nodes = action.cluster.settings.backend.nodes().records
    except Unreachable as error:
        raise NotConnected(str(error)) from error
    return next((node for node in nodes if node.name == action.target), None)


def _why_skipped(node: NodeRecord, action: Action) -> str:
    if node.reason and node.reason.split() != action.node_reason.split():
        past = _PAST[ActionType(action.verb)]
        return (
            f"It was not {past}, because its reason changed after you were "
            f"asked. The reason is now: {node.reason}"
        )
    if action.verb == ActionType.RESUME and is_in_service(states.NodeState(node.state, node.flags)):
        return "It is already in service."
    return ""


def is_in_service(condition: states.NodeState) -> bool:
    return not condition.is_draining and (not condition.is_down or condition.is_only_silent)


def _not_an_administrator(action: Action) -> str:
    user, cluster = action.unix_user, action.cluster
    cause = (
        f"Only a Slurm administrator can {action.verb} a node, and {user} is not one on {cluster}."
    )
    if not cluster.has_accounting:
        return (
            f"{cause} Without accounting only root and SlurmUser are, so ask one of them to do it."
        )
    return (
        f"{cause} Ask one to do it, or to make you one with:\n"
        f"sacctmgr modify user {user} set AdminLevel=Administrator"
    )
