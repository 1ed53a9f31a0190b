"""This module reads a cluster's telemetry from Prometheus, in a number of queries that is fixed.

One query finds which exporters there are. Each of those then takes one for each of its metrics.
"""

import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from queues import units
from queues.backends.prometheus import exporters
from queues.backends.prometheus.api import Api, Result
from queues.backends.prometheus.exporters import HOST_LABELS, RATE_WINDOW_S, Exporter, Labels, Query
from queues.scheduler import clocks
from queues.scheduler.backend import BackendError
from queues.scheduler.telemetry import (
    ExporterReadings,
    Readings,
    Series,
    Steps,
    TelemetryReport,
    last_known,
)
from queues.scheduler.usage import Metric, UsageSource

CLOCKS_AGREE_WITHIN_S = 5
_AT_ONCE = 3
_CONTAINER = re.compile(r"[0-9a-f]{12,}|localhost\b.*|.*(exporter|dcgm).*", re.IGNORECASE)

Rows = tuple[list[Series], NDArray[np.float64]]


class Prometheus:
    def __init__(
        self,
        *,
        address: str,
        token_file: str | None = None,
        user: str = "",
        ca_file: str | None = None,
        timeout_s: float = 15,
        labels: Labels | None = None,
        queries: Mapping[str, str] | None = None,
    ) -> None:
        self._api, self._timeout_s = Api(address, token_file, user, ca_file), timeout_s
        self._matchers, self._own = exporters.matchers(labels or {}), queries or {}

    def read(self, steps: Steps, now_s: float, nodes: Mapping[str, str]) -> TelemetryReport:
        """If any query fails, all do, so that the next collection reads these steps again."""
        deadline = time.monotonic() + self._timeout_s
        present, ahead_s = self._discover(now_s)
        theirs, hosts = replace(steps, end_s=steps.end_s + ahead_s), _Hosts(nodes)
        warnings = []
        if abs(ahead_s) > CLOCKS_AGREE_WITHIN_S:
            way = "ahead of" if ahead_s > 0 else "behind"
            warnings.append(f"Its clock is {units.duration(abs(ahead_s))} {way} Nodeglass's.")

        def send(query: str) -> tuple[int, bytes]:
            times = {"start": f"{theirs.ends_s[0]:.0f}", "end": f"{theirs.end_s:.0f}"}
            times["lookback_delta"] = str(RATE_WINDOW_S)
            left_s = max(1, round(deadline - time.monotonic()))
            return self._api.send("query_range", left_s, query=query, step=theirs.step_s, **times)

        def rows(exporter: Exporter, answer: tuple[int, bytes]) -> Rows:
            results, warning = self._api.results(*answer)
            warnings.append(warning and f"Its answer may be partial: {warning}")
            return _rows(results, exporter, theirs, hosts)

        plan, read = self._plan(present, steps.step_s), []
        # The answers are decoded one by one, since each takes far more memory then.
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            bodies = pool.map(send, [query.text for _, queries in plan for query in queries])
            try:
                found = [[rows(one, next(bodies)) for _ in queries] for one, queries in plan]
            finally:
                pool.shutdown(cancel_futures=True)
        for (exporter, queries), answers in zip(plan, found, strict=True):
            is_unlabelled = not any(one.job for series, _ in answers for one in series)
            if is_unlabelled and exporter.job_gauge in present:
                jobs = rows(exporter, send(exporter.job_query(self._matchers, steps.step_s)))
                answers = [_with_jobs(answer, jobs) for answer in answers]
            readings = list(map(_readings, queries, answers))
            read.append(ExporterReadings(exporter.name, readings, exporter.lists_all_gpus))
        said = " ".join(f"Prometheus: {one}" for one in dict.fromkeys(warnings) if one)
        return TelemetryReport(UsageSource.PROMETHEUS, read, sorted(hosts.unknown), said)

    def _discover(self, now_s: float) -> tuple[set[str], int]:
        """Returns the names of the known series that it has, and how far its clock is ahead."""
        selector = ",".join(
            filter(None, (f'__name__=~"{"|".join(exporters.NAMES)}"', self._matchers))
        )
        query = f"count by (__name__) ({{{selector}}}) or vector(0)"
        asked = time.monotonic()
        results, _ = self._api.results(*self._api.send("query", self._timeout_s, query=query))
        if not (results and results[0].value and 0 < results[0].value[0] < 2**33):
            raise BackendError("Prometheus's answer made no sense: it does not tell the time.")
        ahead_s = clocks.ahead_s(results[0].value[0], now_s, now_s + time.monotonic() - asked)
        names = {one.metric.get("__name__", "") for one in results} - {""}
        return names, ahead_s

    def _plan(self, present: set[str], step_s: int) -> list[tuple[Exporter, list[Query]]]:
        """Returns the queries to send for each exporter.

        A site's own queries about GPUs replace the built-in ones, and the same goes for its queries
        about CPUs and memory.
        """
        replaced = {Metric(name).is_of_gpus for name in self._own}
        plan = [exporters.own(self._own, step_s)]
        for exporter in exporters.EXPORTERS:
            queries = exporter.queries(present, self._matchers, step_s)
            plan.append((exporter, [q for q in queries if q.metric.is_of_gpus not in replaced]))
        return [(exporter, queries) for exporter, queries in plan if queries]


class _Hosts:
    """This finds a series' node by its full or short name, with or without a port."""

    def __init__(self, nodes: Mapping[str, str]) -> None:
        self._nodes, self.unknown = nodes, set[str]()
        self._series: dict[int, Series | None] = {}
        self._found: dict[tuple[str | None, ...], str] = {}

    def series(self, exporter: Exporter, labels: Labels) -> Series | None:
        """A GPU has the same labels in each metric, so they are read once."""
        key = hash((exporter.name, *labels.items()))
        if key not in self._series:
            node = self._node(labels)
            self._series[key] = exporter.series(node, labels) if node else None
        return self._series[key]

    def _node(self, labels: Labels) -> str:
        key = tuple(map(labels.get, HOST_LABELS))
        if key not in self._found:
            # A target may be a proxy, so it stands for the node only if no machine is named.
            names = [name for name in key[:-2] if name]
            if all(map(_CONTAINER.fullmatch, names)):
                names += [name for name in key[-2:] if name][:1]
            self._found[key] = next(filter(None, map(self._one, names)), "")
            if not self._found[key]:
                self.unknown.add(next(iter(names), "a series that names no host")[:80])
        return self._found[key]

    def _one(self, text: str) -> str:
        host = text.lower().rpartition("://")[2].partition("/")[0]
        host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        short = host.partition(".")[0]
        return self._nodes.get(host) or ("" if short.isdecimal() else self._nodes.get(short, ""))


def _rows(results: Sequence[Result], exporter: Exporter, steps: Steps, hosts: _Hosts) -> Rows:
    known = [(named, one) for one in results if (named := hosts.series(exporter, one.metric))]
    points = [point for _, one in known for point in one.values]
    try:
        numbers = np.array([text for _, text in points], np.float64)
    except ValueError as error:
        raise BackendError(f"Prometheus's answer made no sense: {error!s:.100}") from None
    columns = np.rint((np.array([at for at, _ in points]) - steps.ends_s[0]) / steps.step_s)
    rows = np.repeat(np.arange(len(known)), [len(one.values) for _, one in known])
    is_asked = (columns >= 0) & (columns < steps.count)
    values = np.full((len(known), steps.count), np.nan)
    values[rows[is_asked], columns[is_asked].astype(np.int64)] = numbers[is_asked]
    return [series for series, _ in known], values


def _readings(query: Query, rows: Rows) -> Readings:
    """Drops impossible values, and merges the rows of a series that is scraped twice."""
    named, values = rows
    places: dict[Series, int] = {}
    of_gpus = query.metric.is_of_gpus
    at = np.array(
        [places.setdefault(one, len(places)) if bool(one.gpu) == of_gpus else -1 for one in named],
        np.int64,
    )
    is_sane = (values >= 0) & (values <= query.metric.most)
    joined = np.full((len(places), values.shape[1]), np.nan)
    np.fmax.at(joined, at[at >= 0], np.where(is_sane, values, np.nan)[at >= 0])
    return Readings(query.metric, query.statistic, list(places), joined, query.lag_s)


def _with_jobs(rows: Rows, jobs: Rows) -> Rows:
    """Adds a copy of each GPU's row that is labelled with its last job, for that job's steps."""
    (series, values), (gpus, ids) = rows, jobs
    ids = np.where(ids < 2**32, ids, np.nan)
    last = last_known(ids)
    row_of = {gpu: row for row, gpu in enumerate(gpus) if last[row] > 0}
    copied = [at for at, one in enumerate(series) if one in row_of]
    theirs = [row_of[series[at]] for at in copied]
    labelled = [gpus[row]._replace(job=f"{last[row]:.0f}") for row in theirs]
    copies = np.where(ids[theirs] == last[theirs, None], values[copied], np.nan)
    return [*series, *labelled], np.concatenate([values, copies])
