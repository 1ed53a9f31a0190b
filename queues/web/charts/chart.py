"""This module defines the chart over time that templates/parts/chart.html draws."""

from dataclasses import dataclass

from queues.web.charts.axes import Tick, TimeAxis


@dataclass(frozen=True, slots=True)
class Layer:
    style: str
    label: str
    path: str


@dataclass(frozen=True, slots=True)
class Tip:
    at: float
    width: float
    text: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    summary: str
    axis: TimeAxis
    ticks: list[Tick]
    layers: list[Layer]  # from back to front
    tips: list[Tip]
