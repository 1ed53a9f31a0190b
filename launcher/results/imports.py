"""This module imports logs that were made elsewhere, and stores them as a sweep."""

import io
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from django.db import transaction
from django.utils import timezone

from launcher.core import figures, log_files, points, run_traits, stated_parameters
from launcher.core.digests import short_digest
from launcher.core.names import LOG_FILE
from launcher.core.stated_parameters import StatedParameters
from launcher.core.template import Template
from launcher.logs.log import Log
from launcher.logs.log_result import LogResult, Status
from launcher.models import Run, Sweep
from launcher.models.runs import new_tag
from launcher.results import storage, system
from queues.models import Person
from queues.scheduler.submissions import StagedFile

MAX_S = 60  # of CPU, for all logs of one import
MAX_BYTES = 256 << 20  # of all logs of one import, once those that are compressed are unpacked
MAX_HARDWARE = 200  # characters
SAMPLES = 12  # how many logs of an import are looked at to recognise their template


def parse_log(template: Template, log: str | Log, stated: StatedParameters) -> LogResult:
    patterns, consulted = template.constants(stated.texts, only="figures"), set[str]()
    result = figures.parse_log(template.spec, log, patterns | stated.values, consulted=consulted)
    left = stated_parameters.unchecked(template, stated, consulted)
    if result.status == Status.OK and left:
        note = f"The log was not checked against: {', '.join(left)}."
        return replace(result, notes=(*result.notes, note))
    return result


def samples(files: Sequence[StagedFile]) -> dict[str, str]:
    """Returns a few of the logs, shortened, by name. Raises ValueError as `create` does."""
    read, step = _log_opener(), -(-len(files) // SAMPLES)
    return {file.path: storage.shortened(read(file)) for file in files[::step]}


def create(
    owner: Person,
    template: Template,
    files: Sequence[StagedFile],
    stated: StatedParameters,
    *,
    title: str,
    hardware: str,
    token: str = "",
) -> Sweep:
    """Stores the logs as a sweep. The same form sent twice with one token makes one sweep.

    Raises ValueError if a file is not a log, or if they are too much to read.
    """
    read, parsed, texts, systems = _log_opener(), {}, {}, {}
    for file in sorted(files, key=lambda file: file.path):
        log = read(file)
        parsed[file.path] = parse_log(template, log, stated)
        systems[file.path] = system.of_log(log, parsed[file.path].details)
        texts[file.path] = storage.shortened(log)
    found = {name: result.traits for name, result in parsed.items()}
    succeeded = {name for name, result in parsed.items() if result.status == Status.OK}
    traits = run_traits.of_logs(template, stated.values, found, succeeded)
    setting = points.setting(template, stated.texts)({})
    token = token or new_tag()
    sent = [owner.pk, token, template.name, title, hardware, stated.values, stated.texts]
    key = short_digest([sent, {name: short_digest(text) for name, text in texts.items()}])
    with transaction.atomic():
        sweep, is_new = Sweep.objects.get_or_create(
            key=key,
            defaults={
                "owner_id": owner.pk,
                "title": title or (f"{len(files)} imported logs" if files[1:] else files[0].path),
                "template_name": template.name,
                "template_files": template.files,
                "typed": stated.texts,
                "is_import": True,
                "is_single": len(files) == 1,
                "finished_at": timezone.now(),
            },
        )
        for number, (name, result) in enumerate(parsed.items() if is_new else (), 1):
            run = Run.objects.create(
                sweep=sweep,
                point=number,
                tag=new_tag(),
                values={**stated.values, LOG_FILE: name},
                setting=setting,
                traits=traits[name],
                hardware=hardware,
                system=systems[name],
                gpu_model=stated.values.get("gpu_model", ""),
                **storage.run_fields(result),
            )
            storage.save_output(run, texts[name], result)
    return sweep


@transaction.atomic
def name_hardware(sweep: Sweep, hardware: str) -> None:
    """Sets an import's hardware. Whoever has pinned the import keeps it as a baseline."""
    hardware = " ".join(hardware.split())
    sweep.runs.update(hardware=hardware)
    sweep.baselines.update(hardware=hardware)
    sweep.change(regressions=None)
    sweep.recount_others()


def _log_opener() -> Callable[[StagedFile], Log]:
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
