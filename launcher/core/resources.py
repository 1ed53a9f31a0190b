"""This module turns a point's values into the resources that its job requests from Slurm."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from queues.scheduler.records import ShapeRecord
from queues.scheduler.sbatch_options import Request

_WORD = re.compile(r"[\w.,:@+/&|\[\]-]+")
_COUNTS = ("nodes", "tasks_per_node", "cpus_per_task", "gpus_per_node", "memory", "time")


@dataclass(frozen=True, slots=True, kw_only=True)
class Resources:
    partition: str
    account: str
    qos: str
    nodes: int
    tasks_per_node: int
    cpus_per_task: int
    gpus_per_node: int
    gpu_model: str
    memory: int  # MiB per node
    time: int  # seconds
    exclusive: bool
    nodelist: str
    exclude: str
    features: str
    reservation: str

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Resources":
        words: dict[str, Any] = {
            name: values.get(name) or ""
            for name in cls.__dataclass_fields__
            if name not in (*_COUNTS, "exclusive")
        }
        for name, word in words.items():
            if word and not _WORD.fullmatch(str(word)):
                raise ValueError(
                    f"The {name} {word!r} holds a character that sbatch would misread."
                )
        for name in _COUNTS:
            if type(values[name]) is not int or values[name] < (name != "gpus_per_node"):
                raise ValueError(f"The template's {name} comes to {values[name]!r}.")
        counts = {name: values[name] for name in _COUNTS}
        return cls(**words, **counts, exclusive=bool(values["exclusive"]))

    @property
    def cpus_per_node(self) -> int:
        return self.tasks_per_node * self.cpus_per_task

    @property
    def request(self) -> Request:
        shape = ShapeRecord(
            min_nodes=self.nodes,
            max_nodes=self.nodes,
            gpus=self.gpus_per_node,
            memory_mib=self.memory,
            tasks_per_node=self.tasks_per_node,
            cpus_per_task=self.cpus_per_task,
            gpu_model=self.gpu_model,
            exclusive=self.exclusive,
            features=self.features,
            nodelist=self.nodelist,
            exclude=self.exclude,
        )
        place = {
            name: getattr(self, name) for name in ("partition", "account", "qos", "reservation")
        }
        return Request(shape=shape, time_s=self.time + -self.time % 60, **place)

    @property
    def directives(self) -> list[str]:
        typed_gpus = f"{self.gpu_model}:{self.gpus_per_node}".lstrip(":")
        options = {
            "partition": self.partition,
            "account": self.account,
            "qos": self.qos,
            "reservation": self.reservation,
            "nodes": self.nodes,
            "ntasks-per-node": self.tasks_per_node,
            "cpus-per-task": self.cpus_per_task,
            "gpus-per-node": self.gpus_per_node and typed_gpus,
            "mem": f"{self.memory}M",
            "time": math.ceil(self.time / 60),
            "nodelist": self.nodelist,
            "exclude": self.exclude,
            "constraint": self.features,
        }
        # Each attempt is a job of its own, with its own directory.
        flags = ["exclusive", "no-requeue"][not self.exclusive :]
        listed = (f"{name}={value}" for name, value in options.items() if value)
        return [f"#SBATCH --{option}" for option in (*listed, *flags)]
