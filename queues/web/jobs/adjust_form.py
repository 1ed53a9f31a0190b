"""This form reads what an admin changes of anyone's job: its time limit and its priority."""

import re
from dataclasses import replace
from typing import Any

from django import forms
from django.http import QueryDict

from queues import units
from queues.jobs import job_settings
from queues.jobs.job_settings import SETTINGS
from queues.jobs.targets import Target
from queues.models import Job
from queues.scheduler import states
from queues.scheduler.records import UNLIMITED
from queues.web import edited_forms

_HELP = {
    "TimeLimit": "The new limit, like 2d 12h, or +4h for more than now.",
    "Nice": "Below 0 raises its priority by so much, and it goes on ageing.",
    "Priority": "This fixes its priority, until the job is held and released.",
}
_MOST_NICE = 2_147_483_645


class AdjustForm(forms.Form):
    """Each field is sent with the value that it showed, so that only what was edited counts."""

    def __init__(self, data: QueryDict | None, job: Job) -> None:
        super().__init__(data)
        self.job = job
        self.left_out = ""  # an amount like +1h, typed before the time limit changed
        self.state = "running" if not job.is_waiting else "held" if job.is_held else "waiting"
        self.components = [job]
        if job.het_job_id:  # It ends with its first component, so none can be extended alone.
            queued = job.cluster.jobs.filter(het_job_id=job.het_job_id, left_queue_at=None)
            self.components = list(queued.exclude(state__in=states.ENDED).order_by("job_id"))
        self._settings: dict[Job, dict[str, str]] = {one: {} for one in self.components}
        # To Slurm, giving a held job a priority means releasing it.
        for name in _HELP if self.state == "waiting" else ["TimeLimit"]:
            self.fields[name] = forms.CharField(
                label=SETTINGS[name].label,
                help_text=_HELP[name],
                max_length=100,
                required=False,
                initial=SETTINGS[name].shown(job, job.cluster.version) or "",
                show_hidden_initial=True,
                widget=forms.TextInput({"autocomplete": "off"}),
            )

    @property
    def limits(self) -> str:
        """Returns the present time limit of each component, in words."""
        shown = (SETTINGS["TimeLimit"].shown(job, job.cluster.version) for job in self.components)
        return ", ".join(limit or "not known" for limit in shown)

    def corrected(self, query: QueryDict) -> "AdjustForm":
        """Returns the form with a refused one's edits, but no extension that may be done."""
        typed = {name: query[name] for name in self.fields if name in query}
        more, left_out = query.get("TimeLimit", "").strip(), ""
        if more.startswith("+") and query.get("limits") != self.limits:
            left_out = more
            del typed["TimeLimit"]
        data = edited_forms.with_edits(self, typed)
        data["state"] = self.state
        form = AdjustForm(data if typed else None, self.job)
        form.left_out = left_out
        return form

    def clean(self) -> dict[str, Any]:
        if self.data.get("state") != self.state:
            raise forms.ValidationError(f"It is {self.state} now. Check this, and send it again.")
        edited_forms.refuse_conflicts(self, but=["Priority"])  # which ages by itself
        for name in (one for one in self.changed_data if one not in self.errors):
            try:
                for job, settings in self._settings.items():
                    settings[name] = self._read(job, name, self.cleaned_data[name])
            except ValueError as error:
                self.add_error(name, str(error))
        if {"Nice", "Priority"} <= {*self.changed_data}:
            self.add_error("Priority", "Change the nice value or the priority, not both.")
        if not self.errors and not self.changed_data:
            raise forms.ValidationError("Nothing differs from what the job has now.")
        return self.cleaned_data

    def _read(self, job: Job, name: str, text: str) -> str:
        if name == "TimeLimit":
            return self._time_limit(job, text)
        text = re.sub(r"(?<=[0-9])[, ](?=[0-9]{3}\b)", "", text).replace("\N{MINUS SIGN}", "-")
        if name == "Priority":
            return SETTINGS[name].kind.parse(text)
        if not re.fullmatch("[-+]?[0-9]{1,10}", text or "0") or abs(int(text or 0)) > _MOST_NICE:
            raise ValueError("Write a whole number, like -1000.")
        return str(int(text or 0))

    def _time_limit(self, job: Job, text: str) -> str:
        """Returns a whole limit, so that sending it twice cannot extend the job twice."""
        limit_s = job.time_limit_s
        if text.startswith("+"):
            if not limit_s or limit_s == UNLIMITED:
                raise ValueError("It has no limit to add to.")
            text = f"{int(limit_s) + units.read_duration_s(text[1:])}s"
        value = SETTINGS["TimeLimit"].kind.parse(text)
        ran_s = job.elapsed_s or 0
        if value != "UNLIMITED" and units.read_duration_s(value) <= ran_s:
            raise ValueError(
                f"It has already run for {units.duration(ran_s)}, so that would end it. "
                "To add time, begin with +."
            )
        return value

    def targets(self, chosen: Target) -> list[Target]:
        return [
            replace(
                chosen,
                job=job,
                shown_id=chosen.shown_id if job == chosen.job else "",
                settings=job_settings.join(settings),
                needs_same_limit="TimeLimit" in settings and job.time_limit_s != UNLIMITED,
            )
            for job, settings in self._settings.items()
        ]
