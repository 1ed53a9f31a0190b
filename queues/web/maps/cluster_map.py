"""This module puts together what the map page shows of the nodes and their jobs.

The sections with their totals and blocks, the largest jobs and the timeline are the same for all
viewers who are under the same rules, so they are cached. Each request marks its viewer's jobs.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from django.utils import timezone

from queues.access import visibility
from queues.capacity import totals
from queues.capacity.classes import Resource
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.capacity.totals import Totals
from queues.jobs.listing import Row
from queues.snapshot.columns import Ints
from queues.web.maps import blocks, holders, node_checks, palette, rows, sections, usage
from queues.web.maps.cells import CellRenderer
from queues.web.maps.options import HELD_IDLE, MapOptions
from queues.web.maps.timeline import Timeline

# A browser takes half a second to show the cells of 1,000 nodes.
MAX_DETAILED_NODES = 300
_JOBS_BESIDE_BLOCKS, _JOBS_BESIDE_CELLS = 12, 300
_CACHED_FOR_S = 60  # The timeline's steps are multiples of this.


class Layout:
    """A layout is the part of a map that does not depend on whose jobs are the viewer's."""

    def __init__(self, occupancy: Occupancy, options: MapOptions, now: datetime) -> None:
        snapshot, self.resource = occupancy.snapshot, options.resource
        drawn = matching = options.matching(occupancy, self.resource)
        self.without_gpus: dict[str, Any] = {}
        rest = matching.where(snapshot.nodes.gpu_count == 0)
        if self.resource == Resource.GPU and len(rest.rows):
            if len(rest.rows) == len(matching.rows):
                self.resource = Resource.CPU
            else:
                drawn = matching.where(snapshot.nodes.gpu_count > 0)
                cpus = totals.by_class(rest, Resource.CPU)
                self.without_gpus = {"nodes": totals.nodes(rest), "cpus": cpus}

        self.sections = sections.group(drawn, options.grouping, self.resource)
        if title := options.chosen("section"):
            bounds = options.chosen("first"), options.chosen("last"), snapshot.nodes.name
            cut = (one.between(*bounds) for one in self.sections if one.title == title)
            self.sections = [one for one in cut if len(one.rows)]
        self.rows: Ints = np.concatenate([drawn.rows[:0], *(one.rows for one in self.sections)])
        self.node_count = len(self.rows if title else matching.rows)
        self.is_compact = len(self.rows) > MAX_DETAILED_NODES
        self.most_jobs = _JOBS_BESIDE_BLOCKS if self.is_compact else _JOBS_BESIDE_CELLS

        jobs, drawn = snapshot.jobs, occupancy.at(self.rows)
        amounts, names = drawn.for_anyone.amounts(self.resource), snapshot.nodes.name
        self.all_totals = Totals.of(amounts.sum(axis=1))
        self.totals = [Totals.of(amounts.take(one.rows, axis=1).sum(1)) for one in self.sections]
        if self.is_compact:
            self.tiles = blocks.tile_styles(drawn, amounts)
            self.blocks = blocks.divide(self.sections, self.resource, names, amounts)

        segments = drawn.segments(self.resource)
        self.timeline = Timeline(drawn, self.resource, segments, options.horizon, now)
        self.legend_amounts = palette.legend_amounts(options.chosen("colour"), jobs, segments, now)
        # There are spare ones, since each viewer's own jobs are listed elsewhere on the page.
        most, wanted = 2 * self.most_jobs, options.wanted(jobs)
        self.holders, self.lead_ids = holders.largest(jobs, segments, wanted, most)


def _cached_layout(occupancy: Occupancy, options: MapOptions, now: datetime) -> Layout:
    access = occupancy.access
    user = occupancy.user if options.chosen("state") in ("mine", "others") else ""
    reservations = visibility.visible_reservations(access)
    key = (
        Layout,
        user,
        occupancy.idle.rules,
        options.partitions,
        tuple((one.pk, one.digest, access.may_use(one)) for one in reservations),
        tuple(str(options.chosen(name)) for name in options.fields),
        options.chosen("state") == HELD_IDLE and occupancy.held_idle.tobytes(),
        options.grouping == "switch" and access.cluster.revision,
        timezone.get_current_timezone_name(),
        now.timestamp() // _CACHED_FOR_S,
    )
    anyone = replace(occupancy, user=user)
    return occupancy.snapshot.cached(key, lambda: Layout(anyone, options, now))


def context(
    occupancy: Occupancy,
    options: MapOptions,
    address: str,
    my_rows: Sequence[Row],
    results: node_checks.Results | None,
) -> dict[str, Any]:
    """Returns the context of the map's templates.

    `address` is the map's, ready for more parameters. `my_rows` are the viewer's jobs that the
    page lists. With `results`, nodes are coloured by their latest node check.
    """
    now, cluster, names = timezone.now(), occupancy.access.cluster, occupancy.snapshot.nodes.name
    layout = _cached_layout(occupancy, options, now)
    drawn, resource = occupancy.at(layout.rows), layout.resource
    mine, wanted = drawn.own_amounts(resource), options.wanted(drawn.snapshot.jobs)
    listed = {row.job.lead_id for row in my_rows}
    colours = palette.Palette(options.chosen("colour"), layout.legend_amounts, now, occupancy.user)
    others = [one for one in layout.holders if one.job.lead_id not in listed][: layout.most_jobs]
    is_by_usage, measured = options.chosen("colour") == "usage", []
    is_by_node = layout.is_compact or resource != Resource.GPU
    if is_by_usage:
        measured = usage.legend(drawn, resource, of_nodes=is_by_node)
    if results is None:
        kind = usage.UsageRenderer if is_by_usage else CellRenderer
        renderer, verdicts = kind(cluster, resource, colours, wanted), []
    else:
        renderer = node_checks.SpeedRenderer(cluster, resource, results, wanted)
        verdicts = node_checks.legend(names.at(layout.rows), results)

    if layout.is_compact:
        on_page = np.array([*listed, *(one.job.lead_id for one in others)], np.int64)
        if is_by_usage:
            tiles = usage.tile_styles(drawn, resource, layout.tiles)
        elif results is None:
            tiles = blocks.with_mine(layout.tiles, mine)
        else:
            tiles = node_checks.tile_styles(names, results)
        bodies = [
            blocks.render(some, tiles, drawn.held_idle > 0, address) for some in layout.blocks
        ]
    else:
        on_page = drawn.snapshot.jobs.lead_id[drawn.snapshot.placements.job]
        details = dict(zip(drawn.rows.tolist(), node_details(drawn), strict=True))
        bodies = [
            rows.render([details[row] for row in one.rows], renderer) for one in layout.sections
        ]
    return {
        "layout": layout,
        "resource": resource,
        "sections": list(zip(layout.sections, layout.totals, bodies, strict=True)),
        "totals": layout.all_totals.with_mine(int(mine.sum())),
        "swatches": colours.swatches,
        "verdicts": verdicts,
        "measured": measured,
        "is_by_node": is_by_node,
        "held_idle": int(drawn.held_idle[layout.rows].sum()),
        "lanes": [(lane, lane.render(on_page)) for lane in layout.timeline.lanes],
        "my_rows": holders.render_own(my_rows, renderer),
        "others": others,
        "other_rows": holders.render(others, renderer, occupancy.user),
        "other_count": len(layout.lead_ids) - int(np.isin(layout.lead_ids, [*listed]).sum()),
    }
