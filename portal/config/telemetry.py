"""This module reads a cluster's [telemetry] section."""

import re
from collections.abc import Callable
from typing import Any

from portal.config.tables import Table, split_http_url
from queues.backends.settings import TelemetrySettings
from queues.scheduler.usage import Metric

_OF_PROMETHEUS = ("token_file", "user", "ca_file", "timeout", "labels", "queries", "gpu_order")
_KEYS = ("prometheus", *_OF_PROMETHEUS, "sstat", "idle_after", "notify_after")
_FIX = 'Write it like "http://prometheus.example.org:9090".'


def parse(table: Table, local_path: Callable[[str], str | None]) -> TelemetrySettings:
    table.allow(_KEYS)
    (queries := table.table("queries")).allow([metric.value for metric in Metric])
    if not table.has("prometheus"):
        for key in filter(table.has, _OF_PROMETHEUS):
            table.fail(key, 'has no use without Prometheus. Add prometheus = "http://...".')
    options = _options(table, queries, local_path) if table.has("prometheus") else {}
    idle_after_s = _duration_s(table, "idle_after", TelemetrySettings.idle_after_s)
    usual_s = max(TelemetrySettings.notify_after_s, idle_after_s)
    notify_after_s = _duration_s(table, "notify_after", usual_s)
    if notify_after_s < idle_after_s:
        if table.has("idle_after"):
            table.fail("notify_after", "is shorter than idle_after. Raise it, or lower that.")
        idle_after_s = notify_after_s
    return TelemetrySettings(
        factory="queues.backends.prometheus.source.Prometheus" if options else "",
        options=options,
        gpu_order=table.choice("gpu_order", ("pci", "minor")) or "",
        idle_after_s=idle_after_s,
        notify_after_s=notify_after_s,
        sstat=table.flag("sstat", default=True),
    )


def _duration_s(table: Table, key: str, default_s: int) -> int:
    seconds = table.duration_s(key)
    if seconds is not None and not 60 <= seconds <= 30 * 86_400:
        table.fail(key, "must be between 1m and 30d.")
    return seconds or default_s


def _options(
    table: Table, queries: Table, local_path: Callable[[str], str | None]
) -> dict[str, Any]:
    address = _address(table)
    if table.has("ca_file") and not address.startswith("https:"):
        table.fail("ca_file", "has no use without https. Change prometheus, or remove this.")
    if table.has("user") and not table.has("token_file"):
        table.fail("user", "needs a password. Put that in a file, and name it in token_file.")
    timeout_s = table.duration_s("timeout")
    if timeout_s is not None and not 1 <= timeout_s <= 120:
        table.fail("timeout", "must be between 1s and 2m.")
    labels = table.table("labels").all_texts(numbers=True)
    for name in labels:
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            table.fail(f"labels.{name}", "is not the name of a label. Use letters, digits and _.")
    own = {name.lower().replace("-", "_"): text for name, text in queries.all_texts().items()}
    if Metric.GPU not in own and any(Metric(name).is_of_gpus for name in own):
        table.fail("queries", "replace all known series of GPUs, so they need gpu_percent too.")
    options = {
        "address": address,
        "token_file": local_path("token_file"),
        "user": table.text("user"),
        "ca_file": local_path("ca_file"),
        "timeout_s": timeout_s,
        "labels": labels,
        "queries": own,
    }
    return {key: value for key, value in options.items() if value}


def _address(table: Table) -> str:
    """An address that was copied from Prometheus's own page, or from its API, will do."""
    typed = table.text("prometheus") or ""
    if not (parts := split_http_url(typed)):
        table.fail("prometheus", f"is not an address. {_FIX}")
    if "@" in parts.netloc:
        table.fail("prometheus", "may hold no user or password. Use user and token_file.")
    path = re.sub(r"(/(graph|query|api/v1(/query(_range)?)?))?/*$", "", parts.path)
    return f"{parts.scheme}://{parts.netloc}{path}"
