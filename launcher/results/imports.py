"""Logs that were made elsewhere, kept as a sweep."""

import time
from collections.abc import Sequence
from dataclasses import replace

from django.db import transaction
from django.utils import timezone

from launcher.core import claims, figures, inputs, points
from launcher.core.claims import Claims
from launcher.core.template import Template
from launcher.logs.findings import Findings, Status
from launcher.models import Run, Sweep
from launcher.models.runs import new_tag
from launcher.results import outcomes
from queues.models import Person
from queues.notation import texts
from queues.slurm.records import StagedFile

MAX_S = 60  # of CPU, for all logs of one import


def judge(template: Template, log: str, said: Claims) -> Findings:
    patterns, consulted = inputs.constants(template.spec, said.texts, only="figures"), set[str]()
    findings = figures.judge(template.spec, log, patterns | said.values, consulted=consulted)
    if findings.status == Status.OK and (left := claims.unchecked(template, said, consulted)):
        note = f"The log was not checked against: {', '.join(left)}."
        return replace(findings, notes=(*findings.notes, note))
    return findings


def create(
    owner: Person,
    template: Template,
    files: Sequence[StagedFile],
    said: Claims,
    *,
    title: str,
    hardware: str,
) -> Sweep:
    """Raises ValueError if they take too long to read."""
    values, typed = said.values, said.texts
    logs = {file.path: texts.decode(file.data, "replace") for file in files}
    judged, deadline = {}, time.thread_time() + MAX_S
    for name in sorted(logs):
        if time.thread_time() > deadline:
            raise ValueError(
                f"They take over {MAX_S} s to read. Use simpler patterns, or fewer logs."
            )
        judged[name] = judge(template, logs[name], said)
    setting = points.setting(template, typed)(values)
    with transaction.atomic():
        sweep = Sweep.objects.create(
            owner_id=owner.pk,
            key=new_tag(),
            title=title or (files[0].path if len(files) == 1 else f"{len(files)} imported logs"),
            template_name=template.name,
            template_files=template.files,
            typed=typed,
            is_import=True,
            is_single=len(files) == 1,
            finished_at=timezone.now(),
        )
        for number, (name, findings) in enumerate(judged.items(), 1):
            run = Run.objects.create(
                sweep=sweep,
                point=number,
                tag=new_tag(),
                values={**values, "log_file": name},
                setting=setting,
                hardware=hardware,
                gpu_model=values.get("gpu_model", ""),
                **outcomes.of(findings),
            )
            outcomes.keep(run, logs[name], findings)
    return sweep
