"""This module exports every attempt as CSV or JSON, or as a zip with scripts, configs and logs."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django.db.models import QuerySet

from launcher.core.names import LOG
from launcher.models import Run, RunOutput, Sweep
from queues.schema.fields import json_value
from queues.web.spreadsheets import as_text

_RUN_FIELDS = (
    *("point", "repeat", "attempt", "is_latest", "state", "cause", "job_id", "nodelist"),
    *("hardware", "gpu_model", "slurm_version"),
)


def record(run: Run, sweep: Sweep) -> dict[str, Any]:
    times = {name: getattr(run, name) for name in ("started_at", "ended_at")}
    return {
        "run_id": run.pk,
        "sweep_id": sweep.pk,
        "title": sweep.title,
        "template": sweep.template_name,
        "template_version": sweep.template.version,
        **{name: json_value(getattr(run, name)) for name in _RUN_FIELDS},
        **{name: moment and moment.isoformat() for name, moment in times.items()},
        "parameters": run.parameters,
        "figures": run.figures,
    }


def records(sweeps: Sequence[Sweep], runs: QuerySet[Run]) -> list[dict[str, Any]]:
    by_id = {sweep.pk: sweep for sweep in sweeps}
    return [record(run, by_id[run.sweep_id]) for run in _ordered(runs).iterator()]


def as_csv(sweeps: Sequence[Sweep], runs: QuerySet[Run]) -> str:
    """A figure's column names its unit. Sizes of memory are in MiB, and times in seconds."""
    by_id, lines = {sweep.pk: sweep for sweep in sweeps}, []
    for one in records(sweeps, runs):
        parameters, measured = one.pop("parameters"), one.pop("figures")
        figures = {
            f"{figure.label} [{figure.unit}]".removesuffix(" []"): measured.get(key)
            for key, figure in by_id[one["sweep_id"]].figures.items()
        }
        own = {f"parameter {k}" if k in one else k: v for k, v in parameters.items()}
        taken = one | own
        lines.append(taken | {f"figure {k}" if k in taken else k: v for k, v in figures.items()})
    names = list(dict.fromkeys(name for line in lines for name in line))
    text = io.StringIO()
    writer = csv.writer(text)
    for cells in (names, *([line.get(name) for name in names] for line in lines)):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return "\N{BYTE ORDER MARK}" + text.getvalue()


def as_zip(sweeps: Sequence[Sweep], runs: QuerySet[Run]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in _files(sweeps, runs):
            archive.writestr(name, content)
            yield pipe.take()
    yield pipe.take()


def _files(sweeps: Sequence[Sweep], runs: QuerySet[Run]) -> Iterator[tuple[str, str | bytes]]:
    yield "results.csv", as_csv(sweeps, runs)
    for sweep in sweeps:
        folder = f"sweep-{sweep.pk}"
        yield f"{folder}/form.json", _json(sweep.typed)
        yield from ((f"{folder}/template/{n}", text) for n, text in sweep.template_files.items())
        for upload in sweep.uploads.all():
            yield f"{folder}/files-{upload.pk}.zip", bytes(upload.packed)
        for run in _ordered(runs.filter(sweep=sweep)):
            kept = RunOutput.objects.filter(run=run).first() or RunOutput()
            about = {**record(run, sweep), "message": run.message, "details": kept.details}
            texts = {**kept.files, "job.sh": kept.script, LOG: kept.log, "run.json": _json(about)}
            yield from ((f"{folder}/run-{run.pk}/{n}", text) for n, text in texts.items() if text)


def _ordered(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.order_by("sweep_id", "point", "repeat", "attempt")


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


class _Pipe(io.RawIOBase):
    """The pipe hands on what zipfile has written so far."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: Any) -> int:
        self._written.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        taken, self._written = b"".join(self._written), []
        return taken
