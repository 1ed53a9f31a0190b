"""This module reads a request as a person gives it, on the page or at the command line."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from django import forms

from queues import units
from queues.scheduler import features, sbatch_flags, sbatch_options
from queues.scheduler.sbatch_options import Changes, Request, Source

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
_OTHER_GPUS = ("gpus", "gpus-per-task", "gpus-per-socket")
_OTHER_CPUS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-gpu")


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
        label="Or paste an sbatch line, or a script",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )

    def clean_gpus(self) -> Changes:
        text = " ".join(self.cleaned_data["gpus"].split())
        text = re.sub(r"(?i)(?<=\w) gpus?$", "", text)
        found = next(filter(None, (re.fullmatch(pattern, text, re.I) for pattern in _GPUS)), None)
        if text and not found:
            raise forms.ValidationError("Write a number, or a model and a number, like h100:4.")
        if not found:
            return {}
        model = "" if found["model"].lower() in ("gpu", "any") else found["model"]
        gpus = f"{model}:{int(found['count'] or 1)}".lstrip(":")
        return {"gpus-per-node": gpus, **dict.fromkeys(_OTHER_GPUS)}

    def clean_cpus(self) -> Changes:
        count = self._count("cpus")
        return {"cpus-per-task": count, **dict.fromkeys(_OTHER_CPUS)} if count else {}

    def clean_nodes(self) -> Changes:
        count = self._count("nodes")
        return {"nodes": count} if count else {}

    def clean_mem(self) -> Changes:
        mib = self._read("mem", lambda text: 0 if text == "0" else units.read_size_mib(text))
        size = sbatch_flags.size(mib)
        return {"mem": size, "mem-per-cpu": None, "mem-per-gpu": None} if size else {}

    def clean_features(self) -> Changes:
        text = re.sub(r" *([&|,()]) *", r"\1", self.cleaned_data["features"]).replace(" ", "&")
        if features.matcher(text) is None:
            raise forms.ValidationError("Join features with & or |, like ib&(a100|h100).")
        return {"constraint": text} if text else {}

    def clean_time(self) -> Changes:
        seconds = self._read("time", units.read_duration_s)
        if seconds is not None and not 0 < seconds <= 365 * 86400:
            raise forms.ValidationError("Use between a minute and a year.")
        return {"time": sbatch_options.clock_time(seconds)} if seconds else {}

    def clean_exclusive(self) -> Changes:
        return {"exclusive": "", "oversubscribe": None} if self.cleaned_data["exclusive"] else {}

    def clean(self) -> dict[str, Any]:
        read = self.cleaned_data
        text = read.get("sbatch", "").rstrip()
        typed: dict[str, str | None] = {} if text else {"nodes": "1"}
        for name in (name for name in self.fields if name != "sbatch"):
            typed |= read.get(name, {})
        try:
            return {**read, "request": sbatch_options.read(text, typed=typed)}
        except ValueError as error:
            raise forms.ValidationError({"sbatch": str(error)}) from error

    @property
    def request(self) -> Request:
        """Returns the request. Call it only on a valid form."""
        request: Request = self.cleaned_data["request"]
        return request

    @property
    def warning(self) -> str:
        return (self.request.source or Source()).pasted.warning

    def _read(self, name: str, parse: Callable[[str], Value]) -> Value | None:
        try:
            return parse(text) if (text := self.cleaned_data[name]) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error

    def _count(self, name: str) -> str:
        text: str = self.cleaned_data[name]
        if text and not re.fullmatch("[1-9][0-9]{0,5}", text):
            raise forms.ValidationError("Write a whole number from 1.")
        return text
