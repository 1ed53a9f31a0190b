import secrets
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from launcher import catalog
from launcher.core import archives, stated_parameters
from launcher.core.stated_parameters import StatedParameters
from launcher.core.template import Template
from launcher.logs.log_result import Status
from launcher.results import imports, template_detection
from launcher.views import uploads
from queues.access import audit
from queues.scheduler.submissions import StagedFile
from queues.web.views.pages import person

_TOO_LARGE = f"That is more than {archives.MAX_BYTES >> 20} MiB. Compress each log with gzip."


class ImportForm(forms.Form):
    template = forms.ChoiceField()
    title = forms.CharField(required=False, max_length=100)
    hardware = forms.CharField(
        required=False,
        max_length=imports.MAX_HARDWARE,
        help_text="Imports are compared if they name the same hardware. If it is blank, only logs "
        "that show the same hosts are.",
    )
    parameters = forms.CharField(
        label="What was asked for",
        required=False,
        max_length=20_000,
        widget=forms.Textarea({"rows": 3, "placeholder": "nodes=2", "spellcheck": "false"}),
        help_text="Optional, one name=value per line. Each log is checked against them.",
    )

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST if request.method == "POST" else None, label_suffix="")
        self._templates, self._logs = catalog.templates(), request.FILES.getlist("logs")
        titles = {name: one.spec.title for name, one in self._templates.items()}
        self.fields["template"] = forms.ChoiceField(
            label="Read them as", required=False, choices={"": "Recognise from the logs", **titles}
        )

    def clean(self) -> dict[str, Any]:
        read = self.cleaned_data
        if self.errors:
            return read
        chosen = self._templates.get(read["template"])
        stated = self._stated_parameters(chosen) if chosen else None
        if not self._logs:
            raise forms.ValidationError("Choose the logs to import.")
        try:
            files = read["files"] = _unpacked(self._logs)
            samples = imports.samples(files)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        if chosen is None:
            chosen = self._detect_template(samples)
            stated = self._stated_parameters(chosen) if chosen else None
        elif stated:
            self._check_choice(chosen, stated, samples)
        return read | {"template": chosen, "stated": stated}

    def _stated_parameters(self, template: Template) -> StatedParameters | None:
        try:
            return stated_parameters.read(template, self.cleaned_data["parameters"].splitlines())
        except ValueError as error:
            self.add_error("parameters", str(error))
            return None

    def _detect_template(self, samples: dict[str, str]) -> Template | None:
        found = template_detection.detect(self._templates.values(), samples)
        if len(found) == 1:
            return next(iter(found))
        if found:
            problem = f"{_describe(found)} Import each kind by itself, or choose how to read them."
        else:
            problem = "No template’s output was recognised in them. Choose how to read them."
        self.add_error("template", problem)
        return None

    def _check_choice(
        self, chosen: Template, stated: StatedParameters, samples: dict[str, str]
    ) -> None:
        """Logs in which no template finds anything are let in, since a run may fail that early."""
        parsed = (imports.parse_log(chosen, log, stated) for log in samples.values())
        if any(one.figures or one.details or one.status == Status.OK for one in parsed):
            return
        if found := template_detection.detect(self._templates.values(), samples):
            self.add_error(
                "template", f"{chosen.spec.title} finds nothing in them. {_describe(found)}"
            )


def _describe(found: dict[Template, str]) -> str:
    return " ".join(f"{name} looks like {one.spec.title}." for one, name in found.items())


def _unpacked(logs: Sequence["UploadedFile[Any]"]) -> list[StagedFile]:
    """Returns every file of every upload. Files that share a name are numbered."""
    files: list[StagedFile] = []
    names, deadline = Counter[str](), time.thread_time() + archives.MAX_S
    for log in logs:
        if time.thread_time() > deadline:
            raise ValueError(
                f"They take over {archives.MAX_S} s to unpack. Import fewer at a time."
            )
        if (log.size or 0) > archives.MAX_BYTES:
            raise ValueError(_TOO_LARGE)
        for file in uploads.unpacked([log]):
            name = file.path
            while names[name]:
                names[file.path] += 1
                name = f"{file.path} ({names[file.path]})"
            names[name] += 1
            files.append(replace(file, path=name))
        if sum(len(file.data) for file in files) > archives.MAX_BYTES:
            raise ValueError(_TOO_LARGE)
        if len(files) > archives.MAX_FILES:
            raise ValueError(f"That is more than {archives.MAX_FILES:,} files.")
    return files


@require_http_methods(["GET", "POST"])
def import_logs(request: HttpRequest) -> HttpResponse:
    form = ImportForm(request)
    if form.is_valid():
        me, read = person(request), form.cleaned_data
        about = {name: read[name] for name in ("title", "hardware")}
        about["token"] = request.POST.get("token", "")
        try:
            sweep = imports.create(me, read["template"], read["files"], read["stated"], **about)
        except ValueError as error:
            form.add_error(None, str(error))
        else:
            audit.note(me, "import logs", f"Sweep {sweep.pk}", request=request)
            return redirect(sweep.runs.get() if sweep.is_single else sweep)
    return render(request, "launcher/import.html", {"form": form, "token": secrets.token_hex(16)})
