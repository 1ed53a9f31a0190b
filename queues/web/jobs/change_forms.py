"""These forms read new settings for a waiting job, and a signal for a running one."""

import difflib
import re
from typing import Any

from django import forms
from django.http import QueryDict

from queues.access.permissions import Access
from queues.access.visibility import visible_nodes
from queues.jobs import job_settings, setting_values, signals
from queues.jobs.job_settings import GPUS, MEMORY, NOT_FOR_OWNERS, SETTINGS, THROTTLE
from queues.models import Job
from queues.scheduler.records import ShapeRecord
from queues.web import edited_forms

# For each field, what stands in it while it is empty.
_GROUPS = {
    "The job": {
        **dict.fromkeys(("JobName", "TimeLimit", "Partition", "Account", "QOS"), ""),
        "ReservationName": "none",
    },
    "Resources": {
        **dict.fromkeys(("NumNodes", "NumTasks", "CPUsPerTask"), ""),
        **dict.fromkeys(("MinMemoryNode", "MinMemoryCPU"), "not set"),
        **dict.fromkeys(("Gres", "TresPerJob", "Licenses"), "none"),
    },
    "Where": {"Features": "any", "ReqNodeList": "any", "ExcNodeList": "none"},
    "When": {"StartTime": "at once", "Dependency": "none", "Nice": "0", THROTTLE: "no limit"},
}
_LONGEST = 4000
_OF_CPUS = ("NumNodes", "NumTasks", "CPUsPerTask")
_RUN_NAME = re.compile(r".+-[0-9a-f]{12}")  # a benchmark's run finds its job by this name


class ChangeForm(forms.Form):
    """Each field is sent with the value that it showed, so that only what was edited counts."""

    other = forms.CharField(
        label="Other settings",
        required=False,
        max_length=_LONGEST,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false", "placeholder": "MailType=END"}),
    )

    def __init__(self, data: QueryDict | None, job: Job, access: Access) -> None:
        super().__init__(data)
        self.job, self.access = job, access
        self.settings: dict[str, str] = {}
        for name, example in (pair for group in _GROUPS.values() for pair in group.items()):
            if self._has_field(name):
                present = self._present(name)
                hint = "not known" if present is None else example
                attributes = {"placeholder": hint, "autocomplete": "off", "spellcheck": "false"}
                self.fields[name] = forms.CharField(
                    label=SETTINGS[name].label,
                    required=False,
                    initial=setting_values.in_own_zone(present or ""),
                    show_hidden_initial=True,
                    widget=forms.TextInput(attributes),
                )
        self.fields["other"] = self.fields.pop("other")  # last, as on the page

    def _has_field(self, name: str) -> bool:
        if name == "JobName":
            return not _RUN_NAME.fullmatch(self.job.name)
        if shape := self.job.shape:
            if name in GPUS.values():
                return name == GPUS.get(shape.gpus_per if shape.gpus else "node")
            if name in MEMORY.values():
                return shape.memory_per != "gpu"
            if name == "CPUsPerTask":
                return not shape.cpus_per_gpu
        return name in ("TimeLimit", "ExcNodeList") or self._present(name) is not None

    def _present(self, name: str) -> str | None:
        return SETTINGS[name].shown(self.job, self.job.cluster.version)

    def groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        each = ((title, [self[n] for n in _GROUPS[title] if n in self.fields]) for title in _GROUPS)
        return [(title, fields) for title, fields in each if fields]

    def other_names(self) -> list[str]:
        in_groups = {name for group in _GROUPS.values() for name in group}
        return sorted(
            {*SETTINGS.keys() - in_groups - {*NOT_FOR_OWNERS}, *GPUS.values()} - {*self.fields},
            key=str.lower,
        )

    def clean(self) -> dict[str, Any]:
        edited_forms.refuse_conflicts(self)
        typed = [(name, name, self.cleaned_data.get(name)) for name in self.changed_data]
        typed = [one for one in typed if one[0] != "other" and one[0] not in self.errors]
        for line in filter(None, map(str.strip, self.cleaned_data.get("other", "").splitlines())):
            try:
                typed.append(("other", *self._other(line)))
            except ValueError as error:
                self.add_error("other", str(error))
        for field, name, text in typed:
            try:
                self._read(name, text or "")
            except ValueError as error:
                self.add_error(field, f"{name}: {error}" if field == "other" else str(error))
        if self.settings.keys() >= set(MEMORY.values()):
            self.add_error(MEMORY["cpu"], "Change the memory per node or per CPU, not both.")
        if not self.errors and self.job.shape and self.settings.keys() & set(_OF_CPUS):
            self._add_totals(self.job.shape)
        if not self.errors and not self.settings:
            raise forms.ValidationError("Nothing differs from what the job has now.")
        return self.cleaned_data

    def _other(self, line: str) -> tuple[str, str]:
        word, equals, text = (part.strip() for part in line.partition("="))
        known = {name.lower(): name for name in (*self.other_names(), *NOT_FOR_OWNERS)}
        if not equals:
            raise ValueError(f"“{line[:40]}” has no value. Write one Name=value on each line.")
        if field := next((name for name in self.fields if name.lower() == word.lower()), None):
            raise ValueError(f"Set {field} in the field “{self.fields[field].label}”.")
        if (name := known.get(word.lower())) in NOT_FOR_OWNERS:
            raise ValueError(
                f"Slurm does not let you set {name}. Cancel the job and submit it again."
            )
        if name is None:
            near = difflib.get_close_matches(word.lower(), known, 1, 0.75)
            guess = f" Did you mean {known[near[0]]}?" if near else ""
            raise ValueError(f"“{word[:40]}” is not one of the settings listed here.{guess}")
        return name, re.sub(r"""^(["'])(.*)\1$""", r"\2", text)

    def _read(self, name: str, text: str) -> None:
        setting = SETTINGS[name]
        if not text.isprintable():
            raise ValueError("It holds an invisible character. Type it again.")
        if len(text) > _LONGEST:
            raise ValueError(f"That is longer than {_LONGEST:,} characters.")
        if name in self.settings:
            raise ValueError("It is given twice.")
        if not text and name in MEMORY.values():  # the other one replaces it
            return
        value, present = setting.kind.parse(text), self._present(name)
        if name in GPUS.values() and present and not value and self.job.cluster.version < "26.05":
            raise ValueError(
                "This Slurm would accept that and may still give it GPUs. "
                "Cancel the job and submit it again."
            )
        if name in GPUS.values():
            value = re.sub(r"(?<=gpu:)[^:,]+(?=:)", lambda found: self._model(found[0]), value)
        if setting.kind.show(value) != present:
            self.settings[name] = value

    def _model(self, typed: str) -> str:
        """Returns the cluster's spelling of a GPU model. Slurm accepts others in an update."""
        listed = visible_nodes(self.access).values_list("gpus", flat=True)
        models = {gpu.type.lower(): gpu.type for gpus in listed for gpu in gpus if gpu.type}
        if models and typed.lower() not in models:
            raise ValueError(f"No node has “{typed}”. There are {', '.join(models.values())}.")
        return str(models.get(typed.lower(), typed))

    def _add_totals(self, shape: ShapeRecord) -> None:
        """Adds the counts that sbatch would derive. scontrol leaves them as they were."""
        asked, per_node = self.settings, shape.tasks_per_node
        least, _, most = asked.get("NumNodes", "").partition("-")
        nodes = int(least or shape.min_nodes)
        tasks = int(asked.get("NumTasks") or shape.tasks or nodes * (per_node or 1))
        each = int(asked.get("CPUsPerTask") or shape.cpus_per_task or 1)
        if tasks < nodes:
            self.add_error("NumTasks", f"{nodes} nodes need at least {nodes} tasks.")
        elif per_node and tasks > per_node * int(most or shape.max_nodes or tasks):
            problem = (
                f"It has at most {per_node} on each node, and Slurm does not let you change that."
            )
            self.add_error("NumTasks", f"{problem} Add nodes.")
        if least:
            asked["NumTasks"] = str(tasks)
        if not (shape.cpus_per_gpu or shape.overcommit):
            if "CPUsPerTask" in asked:
                least_cpus = max(shape.min_cpus_per_node or 0, each * (per_node or 1))
                asked.setdefault("MinCPUsNode", str(least_cpus))
            on_each = int(asked.get("MinCPUsNode") or shape.min_cpus_per_node or 0)
            asked.setdefault("NumCPUs", str(max(tasks * each, nodes * on_each)))
        is_same = nodes == shape.min_nodes and asked.get("NumCPUs") == str(self.job.cpus)
        if shape.memory_mib and shape.memory_per in MEMORY and not is_same:
            self._add_memory(shape, shape.memory_mib)

    def _add_memory(self, shape: ShapeRecord, memory_mib: int) -> None:
        """Slurm works out the job's total memory again only if it is given the amount again."""
        if self.settings.keys() & set(MEMORY.values()):
            return
        count = self.job.cpus if shape.memory_per == "cpu" else shape.min_nodes
        filled = [name for name in MEMORY.values() if self.cleaned_data.get(name)]
        if self.job.cpus != shape.min_nodes:
            if memory_mib * count == self.job.memory_mib:
                self.settings[MEMORY[shape.memory_per]] = str(memory_mib)
        elif len(filled) == 1:
            self.settings[filled[0]] = str(memory_mib)
        else:  # With one CPU on each node, squeue does not tell the two apart.
            problem = "It is not known whether its memory is per node or per CPU."
            self.add_error(MEMORY["cpu"], f"{problem} Fill in only the one that you mean.")

    @property
    def reason(self) -> str:
        return job_settings.join(self.settings)


class SignalForm(forms.Form):
    signal = forms.ChoiceField(
        choices=list(signals.SIGNALS.items()), initial="USR1", widget=forms.RadioSelect
    )
    reach = forms.ChoiceField(
        choices=[(reach, reach) for reach in signals.REACHES],
        initial="steps",
        widget=forms.RadioSelect,
    )

    @property
    def reason(self) -> str:
        return signals.reason(self.cleaned_data["signal"], self.cleaned_data["reach"])
