"""This module reads a request as a person gives it, on the page or at the command line."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from django import forms

from queues import units
from queues.scheduler import features, sbatch_options
from queues.scheduler.records import ShapeRecord
from queues.scheduler.sbatch_options import Request

Value = TypeVar("Value")

_MODEL = r"[\w.+-]*[A-Za-z][\w.+-]*"
_GPUS = (
    r"(?:gpu:)?(?P<model>[\w.+-]+) ?: ?(?P<count>[0-9]{1,6})",
    r"(?P<count>[0-9]{1,3})(?P<model>)",
    rf"(?P<count>[0-9]{{1,6}})(?: ?[x×*] ?| )(?P<model>{_MODEL}|[0-9]+)",
    rf"(?P<model>{_MODEL}) ?[×*] ?(?P<count>[0-9]{{1,6}})",
    rf"(?P<model>{_MODEL}) x? ?(?P<count>[0-9]{{1,6}})",
    rf"(?P<model>{_MODEL})(?P<count>)",
)


def _field(label: str, example: str, max_length: int = 100) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "autocomplete": "off"})
    return forms.CharField(label=label, required=False, max_length=max_length, widget=widget)


class RequestForm(forms.Form):
    """A value that is typed into a field overrides the same option in the pasted text."""

    gpus = _field("GPUs per node", "4, or 4 H100")
    cpus = _field("CPUs per node", "1")
    mem = _field("Memory per node", "the default")
    nodes = _field("Nodes", "1")
    time = _field("Time limit", "the default")
    features = _field("Features", "any", 1000)
    exclusive = forms.BooleanField(label="Whole nodes", required=False)
    sbatch = forms.CharField(
        label="Or paste an sbatch line, or a script's #SBATCH lines",
        required=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )

    def clean_gpus(self) -> dict[str, Any]:
        text = " ".join(self.cleaned_data["gpus"].split())
        text = re.sub(r"(?i)(?<=\w) gpus?$", "", text)
        found = next(filter(None, (re.fullmatch(pattern, text, re.I) for pattern in _GPUS)), None)
        if text and not found:
            raise forms.ValidationError("Write a number, or a model and a number, like h100:4.")
        if not found:
            return {}
        model = "" if found["model"].lower() in ("gpu", "any") else found["model"]
        return {"gpus": int(found["count"] or 1), "gpus_per": "node", "gpu_model": model}

    def clean_cpus(self) -> dict[str, Any]:
        count = self._count("cpus")
        return {"cpus_per_task": count, "tasks": None, "tasks_per_node": None} if count else {}

    def clean_nodes(self) -> dict[str, Any]:
        count = self._count("nodes")
        return {"min_nodes": count, "max_nodes": count} if count else {}

    def clean_mem(self) -> dict[str, Any]:
        mib = self._read("mem", lambda text: 0 if text == "0" else units.read_size_mib(text))
        return {} if mib is None else {"memory_mib": mib, "memory_per": "node"}

    def clean_features(self) -> dict[str, Any]:
        text = re.sub(r" *([&|,()]) *", r"\1", self.cleaned_data["features"]).replace(" ", "&")
        if features.matcher(text) is None:
            raise forms.ValidationError("Join features with & or |, like ib&(a100|h100).")
        return {"features": text} if text else {}

    def clean_time(self) -> int | None:
        seconds = self._read("time", units.read_duration_s)
        if seconds is not None and not 0 < seconds <= 365 * 86400:
            raise forms.ValidationError("Use between a minute and a year.")
        return seconds and seconds + -seconds % 60

    def clean_sbatch(self) -> Request:
        return self._read("sbatch", sbatch_options.read) or Request(shape=ShapeRecord(max_nodes=1))

    @property
    def request(self) -> Request:
        """Only a valid form has a request."""
        read = self.cleaned_data
        pasted: Request = read["sbatch"]
        changes = {"exclusive": True} if read["exclusive"] else {}
        for name in ("gpus", "cpus", "mem", "nodes", "features"):
            changes |= read.get(name, {})
        shape = replace(pasted.shape, **changes)  # type: ignore[arg-type]
        return replace(pasted, shape=shape, time_s=read["time"] or pasted.time_s)

    def _read(self, name: str, parse: Callable[[str], Value]) -> Value | None:
        try:
            return parse(text) if (text := self.cleaned_data[name]) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error

    def _count(self, name: str) -> int | None:
        text = self.cleaned_data[name]
        if text and not re.fullmatch("[1-9][0-9]{0,5}", text):
            raise forms.ValidationError("Write a whole number from 1.")
        return int(text) if text else None
