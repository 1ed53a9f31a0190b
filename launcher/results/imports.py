"""Logs that were made elsewhere, kept as a sweep."""

import io
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from django.db import transaction
from django.utils import timezone

from launcher.core import claims, figures, identity, inputs, log_files, points
from launcher.core.claims import Claims
from launcher.core.template import Template
from launcher.logs.findings import Findings, Status
from launcher.logs.log import Log
from launcher.models import Run, Sweep
from launcher.models.runs import new_tag
from launcher.results import outcomes
from queues.models import Person
from queues.scheduler.records import StagedFile

MAX_S = 60  # of CPU, for all logs of one import
MAX_BYTES = 256 << 20  # of all logs of one import, once those that are compressed are unpacked
MAX_HARDWARE = 200  # characters
SAMPLES = 12  # how many logs of an import are looked at to recognise their template


def judge(template: Template, log: str | Log, said: Claims) -> Findings:
    patterns, consulted = inputs.constants(template.spec, said.texts, only="figures"), set[str]()
    findings = figures.judge(template.spec, log, patterns | said.values, consulted=consulted)
    if findings.status == Status.OK and (left := claims.unchecked(template, said, consulted)):
        note = f"The log was not checked against: {', '.join(left)}."
        return replace(findings, notes=(*findings.notes, note))
    return findings


def samples(files: Sequence[StagedFile]) -> dict[str, str]:
    """The ends of some of the logs, by name. Raises ValueError as `create` does."""
    read, step = _reader(), -(-len(files) // SAMPLES)
    return {file.path: outcomes.ends(read(file)) for file in files[::step]}


def create(
    owner: Person,
    template: Template,
    files: Sequence[StagedFile],
    said: Claims,
    *,
    title: str,
    hardware: str,
    token: str = "",
) -> Sweep:
    """The same form sent twice with one token is one sweep.

    Raises ValueError if a file is not a log, or if they are too much to read.
    """
    read, judged, texts = _reader(), {}, {}
    for file in sorted(files, key=lambda file: file.path):
        log = read(file)
        judged[file.path], texts[file.path] = judge(template, log, said), outcomes.ends(log)
    found = {name: findings.traits for name, findings in judged.items()}
    succeeded = {name for name, findings in judged.items() if findings.status == Status.OK}
    traits = identity.of_logs(template, said.values, found, succeeded)
    setting = points.setting(template, said.texts)({})
    sent = [owner.pk, token or new_tag(), template.name, title, hardware, said.values, said.texts]
    key = identity.digest([sent, {name: identity.digest(text) for name, text in texts.items()}])
    with transaction.atomic():
        sweep, is_new = Sweep.objects.get_or_create(
            key=key,
            defaults={
                "owner_id": owner.pk,
                "title": title or (f"{len(files)} imported logs" if files[1:] else files[0].path),
                "template_name": template.name,
                "template_files": template.files,
                "typed": said.texts,
                "is_import": True,
                "is_single": len(files) == 1,
                "finished_at": timezone.now(),
            },
        )
        for number, (name, findings) in enumerate(judged.items() if is_new else (), 1):
            run = Run.objects.create(
                sweep=sweep,
                point=number,
                tag=new_tag(),
                values={**said.values, identity.LOG_FILE: name},
                setting=setting,
                traits=traits[name],
                hardware=hardware,
                gpu_model=said.values.get("gpu_model", ""),
                **outcomes.of(findings),
            )
            outcomes.keep(run, texts[name], findings)
    return sweep


@transaction.atomic
def name_hardware(sweep: Sweep, hardware: str) -> None:
    """Whoever has pinned the import keeps it as a baseline, now for this hardware."""
    hardware = " ".join(hardware.replace("\0", " ").split())[:MAX_HARDWARE]
    sweep.runs.update(hardware=hardware)
    sweep.baselines.update(hardware=hardware)
    sweep.change(regressions=None)
    sweep.recount_others()


def _reader() -> Callable[[StagedFile], Log]:
    """Opens the logs of one import, which share its limits."""
    deadline, total = time.thread_time() + MAX_S, 0

    def check(size: int) -> None:
        nonlocal total
        if (total := total + size) > MAX_BYTES:
            raise ValueError(
                f"They are more than {MAX_BYTES >> 20} MiB unpacked. Import fewer at a time."
            )
        if time.thread_time() > deadline:
            raise ValueError(
                f"They take over {MAX_S} s to read. Use simpler patterns, or fewer logs."
            )

    return lambda file: log_files.read(file.path, io.BytesIO(file.data), check)
