"""A source of telemetry implements this protocol. It knows nodes and GPUs, but not Slurm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queues.scheduler.usage import Metric, Statistic, UsageSource


class Series(NamedTuple):
    """A series identifies a row of readings: one GPU, or else a job's part of one node."""

    node: str
    gpu: str = ""  # in the exporter's words
    uuid: str = ""
    pci_index: int | None = None  # in the order of the PCI addresses; part of a card has none
    minor: int | None = None  # the N of /dev/nvidiaN
    job: str = ""  # the id with which the exporter labels it


@dataclass(frozen=True, eq=False)
class Readings:
    metric: Metric
    statistic: Statistic
    series: Sequence[Series]
    values: NDArray[np.float64]  # has a row for each series and a column for each step; NaN is none
    lag_s: float = 0  # how long before its step a value may have been measured


@dataclass(frozen=True, eq=False)
class ExporterReadings:
    name: str
    readings: Sequence[Readings]
    lists_all_gpus: bool = True  # or only those of jobs, numbered within each job


@dataclass(frozen=True, slots=True)
class Steps:
    """Steps are equal spans of time. The last ends at `end_s`, by this machine's clock."""

    end_s: float
    step_s: int
    count: int

    @property
    def ends_s(self) -> NDArray[np.float64]:
        return self.end_s - self.step_s * np.arange(self.count - 1, -1, -1.0)


@dataclass(frozen=True, eq=False)
class TelemetryReport:
    source: UsageSource
    exporters: Sequence[ExporterReadings]  # the preferred one first
    unknown_hosts: Sequence[str] = ()  # those that report, but are no node of the cluster
    warning: str = ""


def last_known(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns each row's last value that is not NaN, or NaN if it has none."""
    last = np.full(len(values), np.nan)
    for column in values.T:
        last = np.where(np.isnan(column), last, column)
    return last


class Telemetry(Protocol):
    def read(self, steps: Steps, now_s: float, nodes: Mapping[str, str]) -> TelemetryReport:
        """Returns the readings of these steps, or raises BackendError.

        `now_s` is our present time, and `nodes` maps host names in lower case to nodes.
        """
