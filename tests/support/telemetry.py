"""Telemetry for tests: a fake whose readings a test sets, and a real Prometheus."""

import contextlib
import json
import subprocess
import threading
import urllib.request
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from django.conf import settings

from queues.backends.settings import TelemetrySettings
from queues.scheduler.telemetry import ExporterReadings, Readings, Series, TelemetryReport
from queues.scheduler.usage import Metric, Statistic, UsageSource
from tests.support.fake import now
from tests.support.machine import eventually, need_program, server

PROMETHEUS = "queues.backends.prometheus.source.Prometheus"


class FakeTelemetry:
    """Each value is a number, or a function of an array of times. Indices match Slurm's."""

    def __init__(self):
        self.values, self.failure = {metric: {} for metric in Metric}, None

    def set_gpus(self, node, *percents, metric=Metric.GPU):
        for index, value in enumerate(percents):
            self.values[metric][Series(node, str(index), pci_index=index, minor=index)] = value

    def set_job(self, node, job_id, cpus, memory_mib):
        for metric, value in ((Metric.CPUS, cpus), (Metric.MEMORY, memory_mib)):
            self.values[metric][Series(node, job=str(job_id))] = value

    def read(self, steps, now_s, nodes):
        if self.failure:
            raise self.failure

        def row(value):
            return np.full(steps.count, value(steps.ends_s) if callable(value) else value, float)

        readings = [
            Readings(metric, Statistic.MEAN, list(some), np.array(list(map(row, some.values()))))
            for metric, some in self.values.items()
            if some
        ]
        return TelemetryReport(UsageSource.PROMETHEUS, [ExporterReadings("a fake", readings)])


def configure(cluster, source=None, **fields):
    """Gives the cluster this telemetry, or else a Prometheus with the `options` in the fields."""
    old, telemetry = cluster.settings, TelemetrySettings(PROMETHEUS, **fields)
    if source:
        vars(telemetry)["source"] = source
    new = settings.CLUSTERS[cluster.name] = replace(old, telemetry=telemetry)
    vars(new)["backend"] = old.backend
    return source


def started(minutes):
    """Returns the fields of a job that has run for so long."""
    at = now() - timedelta(minutes=minutes)
    return {"submitted_at": at, "started_at": at, "ends_by": at + timedelta(hours=2)}


@contextlib.contextmanager
def prometheus(folder, targets=(), history="", every_s=1):
    """Yields the address of a real server that scrapes these targets and has these past samples."""
    program, data = need_program("prometheus"), folder / "data"
    if history:
        (folder / "history").write_text(f"{history}# EOF\n")
        backfill = "tsdb", "create-blocks-from", "openmetrics", folder / "history", data
        subprocess.run([need_program("promtool"), *backfill], check=True, capture_output=True)
    jobs = [
        {"job_name": f"job{at}", "metrics_path": path, "static_configs": [configs]}
        for at, (host, path, labels) in enumerate(targets)
        for configs in [{"targets": [host], "labels": labels}]
    ]
    config = {"global": {"scrape_interval": f"{every_s}s"}, "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={data}"]
    with server(lambda port: [program, *flags, f"--web.listen-address=127.0.0.1:{port}"]) as port:
        address = f"http://127.0.0.1:{port}"
        eventually(lambda: _is_ready(address), 120)
        yield address


def _is_ready(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open(f"{address}/-/ready"):
        return True


@contextlib.contextmanager
def web_server(answer):
    """Yields its host and port. `answer` takes the request, and returns a status and a text."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = answer(self)
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{listening.server_port}"
        finally:
            listening.shutdown()
