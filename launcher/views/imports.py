"""The page for importing logs."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from launcher import catalog
from launcher.core import claims
from launcher.results import imports
from launcher.views import uploads
from queues.people import audit
from queues.views.pages import person

_PAGE = "launcher/import.html"


class ImportForm(forms.Form):
    template = forms.ChoiceField()
    title = forms.CharField(required=False, max_length=100)
    hardware = forms.CharField(
        required=False,
        max_length=200,
        help_text="An imported baseline holds for other imports with the same hardware.",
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
        titles = [(name, one.spec.title) for name, one in self._templates.items()]
        self.fields["template"] = forms.ChoiceField(label="Read them as", choices=titles)

    def clean(self) -> dict[str, Any]:
        read = self.cleaned_data
        if self.errors:
            return read
        read["template"] = self._templates[read["template"]]
        try:
            read["claims"] = claims.read(read["template"], read["parameters"].splitlines())
        except ValueError as error:
            self.add_error("parameters", f"{error} Choose the files again, too.")
        if not self._logs:
            raise forms.ValidationError("Choose the logs to import.")
        try:
            read["files"] = uploads.unpacked(self._logs)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        return read


@require_http_methods(["GET", "POST"])
def import_logs(request: HttpRequest) -> HttpResponse:
    form = ImportForm(request)
    if not form.is_valid():
        return render(request, _PAGE, {"form": form})
    read = form.cleaned_data
    about = {name: read[name] for name in ("title", "hardware")}
    try:
        sweep = imports.create(
            person(request), read["template"], read["files"], read["claims"], **about
        )
    except ValueError as error:
        form.add_error(None, str(error))
        return render(request, _PAGE, {"form": form})
    audit.note(request.user, "import logs", f"Sweep {sweep.pk}", request=request)
    return redirect(sweep.runs.get() if sweep.is_single else sweep)
