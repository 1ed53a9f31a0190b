"""This form reads the nodes and the window of a maintenance, and writes them for scontrol."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict
from django.utils import timezone

from queues import units
from queues.db.digests import digest
from queues.filter_forms import Moment, Text
from queues.jobs import job_settings
from queues.jobs.setting_values import stamp
from queues.models import Reservation
from queues.scheduler import hostlist
from queues.web.node_lists import NodeList

_NAME = re.compile(r"\w[\w.-]{0,59}", re.ASCII)
_USERS = re.compile(r"\w[\w.@-]*(,\w[\w.@-]*)*", re.ASCII)
_LONGEST, _JUST_NOW = timedelta(days=365), timedelta(minutes=2)


def _comparable(
    nodes: Collection[str], start: datetime | None, duration: timedelta | None
) -> dict[str, str]:
    """Returns a short text for each value, which is the same however the value was spelled."""
    return {
        "nodes": str(digest(sorted(nodes))),
        "start": stamp(start) if start else "",
        "duration": str(duration),
    }


class MaintenanceForm(forms.Form):
    """This form plans a maintenance. Given `existing`, it edits that reservation instead."""

    start = Moment("Start", "tomorrow 9:00, in 3h or now", is_ahead=True)
    duration = Text("Duration", example="4h")
    name = Text("Name")
    users = Text("Who may run jobs meanwhile", example="root")

    def __init__(
        self,
        query: QueryDict,
        nodes: Collection[str],
        taken: Collection[str],
        existing: Reservation | None,
    ) -> None:
        data, present = query.copy(), {}
        if existing:
            lasts = existing.ends_at - existing.starts_at
            data.setdefault("nodes", existing.nodelist)
            data.setdefault("start", Moment.write(existing.starts_at))
            data.setdefault("duration", units.exact_duration(int(lasts.total_seconds())))
            present = _comparable(existing.node_names, existing.starts_at, lasts)
        super().__init__(data, label_suffix="")
        self._all, self._taken, self.existing = nodes, taken, existing
        self.fields["nodes"] = NodeList(nodes)
        self.fields["name"].widget.attrs["placeholder"] = "named by its day"
        self.is_outdated = False
        for name, value in present.items():  # They keep what it held when the form was opened.
            self.fields[f"shown_{name}"] = forms.CharField(required=False, widget=forms.HiddenInput)
            self.is_outdated |= data.setdefault(f"shown_{name}", value) != value

    @property
    def shown_fields(self) -> list[forms.BoundField]:
        names = ("nodes", "start", "duration", *(() if self.existing else ("name", "users")))
        return [self[name] for name in names]

    def typed(self, **instead: str) -> str:
        """Returns all that the form sent as a query string, with any values given `instead`."""
        sent = {name: self.data.get(name, "") for name in ("reservation", *self.fields)}
        return urlencode(sent | instead)

    def edits(self, **instead: str) -> str:
        """Returns the same as `typed`, but of an existing reservation only what was edited."""
        if not self.existing:
            return self.typed(**instead)
        values, edited = self.cleaned_data, {"reservation": self.existing.name}
        chosen = _comparable(values.get("nodes", ()), values.get("start"), values.get("duration"))
        for name, value in chosen.items():
            if value != self.data[f"shown_{name}"]:
                edited[name] = instead.get(name) or str(self.data[name])
        return urlencode(edited)

    def clean_start(self) -> datetime | None:
        start: datetime | None = self.cleaned_data["start"]
        now, existing = timezone.now(), self.existing
        if start is None or (existing and start == existing.starts_at):
            return start
        if existing and existing.is_under_way:
            raise forms.ValidationError("It has begun, so Slurm does not let its start change.")
        if start < now - _JUST_NOW:
            raise forms.ValidationError("That has passed. Write now to begin at once.")
        return start

    def clean_duration(self) -> timedelta | None:
        if not (text := self.cleaned_data["duration"]):
            return None
        try:
            seconds = units.read_duration_s(text)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        if text.isdecimal():
            raise forms.ValidationError(f"Add a unit: {text} minutes or {text} hours?")
        if not 60 <= seconds <= _LONGEST.total_seconds():
            raise forms.ValidationError("Use between a minute and a year.")
        return timedelta(seconds=seconds)

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name and not _NAME.fullmatch(name):
            raise forms.ValidationError("Use up to 60 letters, digits, dots and dashes.")
        if name in self._taken:
            raise forms.ValidationError("A reservation has that name already.")
        return name

    def clean_users(self) -> str:
        users = ",".join(self.cleaned_data["users"].replace(",", " ").split()) or "root"
        if not _USERS.fullmatch(users):
            raise forms.ValidationError("Write Unix users, like root,dana.")
        return users

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if values.get("start") and values.get("duration") and self.end <= timezone.now():
            self.add_error("duration", "It would be over already.")
        return values

    @property
    def is_complete(self) -> bool:
        return self.is_valid() and all(
            self.cleaned_data[one] for one in ("nodes", "start", "duration")
        )

    @property
    def end(self) -> datetime:
        end: datetime = self.cleaned_data["start"] + self.cleaned_data["duration"]
        return end

    @property
    def nodelist(self) -> str:
        return hostlist.compress_sorted(self.cleaned_data["nodes"])

    @property
    def chosen_name(self) -> str:
        if name := self.existing.name if self.existing else self.cleaned_data["name"]:
            return str(name)
        usual = f"maintenance-{timezone.localtime(self.cleaned_data['start']):%Y-%m-%d}"
        numbered = (f"{usual}-{number}" for number in range(2, len(self._taken) + 3))
        return next(name for name in (usual, *numbered) if name not in self._taken)

    def settings(self, *, ignores_jobs: bool) -> str:
        """Returns scontrol's settings. Without IGNORE_JOBS, Slurm itself refuses to hit a job."""
        start, names, old = self.cleaned_data["start"], self.cleaned_data["nodes"], self.existing
        found = {}
        if not (old and start == old.starts_at):
            found["StartTime"] = stamp(start) if start > timezone.now() else "now"
        found["EndTime"] = stamp(self.end)
        if not (old and old.node_names == set(names)):
            found["Nodes"] = "ALL" if len(names) == len(self._all) else self.nodelist
        if not old:
            found |= {"Users": self.cleaned_data["users"], "Flags": "MAINT"}
        if ignores_jobs:
            found["Flags"] = "MAINT,IGNORE_JOBS"
        return job_settings.join(found)
