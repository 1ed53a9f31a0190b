"""The audit log records who did what, on which cluster and from which address."""

from django.http import HttpRequest

from queues.access.identities import Viewer, identity
from queues.models import AuditEntry, Cluster

_MAX_LENGTH = 2000


def note(
    actor: Viewer | str,
    action: str,
    target: object = "",
    detail: str = "",
    *,
    cluster: Cluster | None = None,
    request: HttpRequest | None = None,
) -> None:
    unix_user = identity(actor, cluster).user if cluster and not isinstance(actor, str) else ""
    texts = {"actor": actor, "target": target, "detail": detail}
    AuditEntry.objects.create(
        action=action,
        cluster=cluster.name if cluster else "",
        unix_user=unix_user,
        address=request.META.get("REMOTE_ADDR", "") if request else "",
        **{name: str(text)[:_MAX_LENGTH].replace("\0", "") for name, text in texts.items()},
    )
