"""This form holds what the owner of a sweep can still change after submitting it."""

from typing import Any

from django import forms
from django.conf import settings
from django.db import transaction
from django.http import QueryDict
from django.utils import timezone

from launcher.core import targets
from launcher.models import Sweep
from launcher.results import imports
from launcher.running import recurrence
from queues import text_files
from queues.web import edited_forms


class SettingsForm(forms.Form):
    targets = forms.CharField(
        required=False,
        max_length=targets.MAX_TARGETS * targets.MAX_LINE,
        help_text="What counts as good, one per line.",
        widget=forms.Textarea({"rows": 2, "wrap": "off", "spellcheck": "false"}),
    )
    hardware = forms.CharField(
        required=False,
        max_length=imports.MAX_HARDWARE,
        help_text="Imports are compared if they name the same.",
    )
    every_days = forms.TypedChoiceField(
        label="Schedule",
        required=False,
        choices=[("", "Only this once"), *Sweep.Every.choices],
        coerce=int,
        empty_value=None,
        help_text="Each scheduled repeat is compared with your baseline, or else the earlier ones.",
    )
    at = forms.TimeField(
        required=False,
        widget=forms.TimeInput({"type": "time"}, "%H:%M"),
        error_messages={"invalid": "Write the time like 03:00."},
    )
    sharing = forms.ChoiceField(
        choices=Sweep.Sharing,
        help_text="Everyone is whoever can log in here. Results include every value that is swept. "
        "Admins always see them.",
    )

    def __init__(self, sweep: Sweep, data: QueryDict | None = None) -> None:
        at = timezone.localtime(sweep.next_at or sweep.created_at)
        initial = {
            "targets": text_files.plain_lines(sweep.typed.get(targets.FIELD, "")).strip(),
            "hardware": sweep.is_import and sweep.runs.values_list("hardware", flat=True).first(),
            "every_days": sweep.every_days,
            "at": at.time().replace(second=0, microsecond=0),
            "sharing": sweep.sharing,
        }
        super().__init__(data, initial=initial)
        self.sweep = sweep
        self.fields["targets"].widget.attrs["placeholder"] = targets.example(sweep.figures)
        can_recur = not (sweep.is_import or sweep.origin_id or sweep.is_check)
        applies = {
            "targets": not sweep.is_check,
            "hardware": sweep.is_import,
            "every_days": can_recur,
            "at": can_recur,
            "sharing": not settings.PERSONAL,
        }
        self.fields = {name: field for name, field in self.fields.items() if applies[name]}
        for field in self.fields.values():  # so that an old tab undoes no later change
            field.show_hidden_initial = True

    @property
    def outdated(self) -> list[str]:
        """Returns the labels of unedited fields whose values were changed elsewhere meanwhile."""
        return [
            str(field.label)
            for field in self
            if field.name not in (*self.changed_data, "at")
            and field.field.has_changed(self.initial[field.name], self.cleaned_data[field.name])
        ]

    def clean_targets(self) -> str:
        sweep, text = self.sweep, text_files.plain_lines(self.cleaned_data["targets"])
        if "targets" not in self.changed_data:
            return text
        points = [run.parameters for run in sweep.runs.filter(repeat=1).only("values", "traits")]
        try:
            targets.check(text, sweep.template.spec, sweep.figures, points)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        return text

    def clean(self) -> dict[str, Any]:
        edited_forms.refuse_conflicts(self, but=["at"])  # which is shown in the viewer's zone
        return self.cleaned_data

    @transaction.atomic
    def save(self) -> dict[str, Any]:
        """Stores the values that were edited, and returns them."""
        changed = {name: self.cleaned_data[name] for name in self.changed_data}
        sweep, values = self.sweep, {**self.initial, **changed}
        if "targets" in changed:
            sweep.change(typed={**sweep.typed, targets.FIELD: values["targets"]})
        if "hardware" in changed:
            imports.name_hardware(sweep, values["hardware"])
        if changed.keys() & {"every_days", "at"}:
            # The time shown is the next repeat's, which a change of the clocks may have moved.
            is_kept = sweep.time_of_day is not None and sweep.next_at and "at" not in changed
            recurrence.schedule(sweep, values["every_days"], None if is_kept else values["at"])
        if "sharing" in changed:
            for one in (sweep, *sweep.recurrences.all()):
                one.change(sharing=values["sharing"])
        return changed
