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
from queues.capacity.classes import Resource, Status
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.capacity.totals import Totals
from queues.jobs.listing import Row
from queues.snapshot.columns import Ints
from queues.snapshot.tables import Unknown
from queues.web.maps import (
    blocks,
    holders,
    node_checks,
    palette,
    racks,
    rows,
    sections,
    selection,
    usage,
)
from queues.web.maps.cells import CellRenderer
from queues.web.maps.options import HELD_IDLE, MapOptions
from queues.web.maps.tiles import Tiles
from queues.web.maps.timeline import Timeline

# A browser takes half a second to show the cells of 1,000 nodes.
MAX_DETAILED_NODES = 300
_JOBS_BESIDE_BLOCKS, _JOBS_BESIDE_CELLS = 12, 300
_CACHED_FOR_S = 60  # The timeline's steps are multiples of this.


class Layout:
    """A layout is the part of a map that does not depend on whose jobs are the viewer's."""

    def __init__(self, occupancy: Occupancy, options: MapOptions, now: datetime) -> None:
        snapshot, access, self.resource = occupancy.snapshot, occupancy.access, options.resource
        is_vague = snapshot.nodes.lack(Unknown.STATE).any()
        self.free_word = "idle" if is_vague else "usable" if access.past else "usable now"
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

        in_racks = racks.of_nodes(snapshot.nodes.name, racks.leaf_switches(access.cluster))
        self.sections = sections.group(drawn, options.grouping, self.resource)
        if title := options.chosen("section"):
            bounds = options.chosen("first"), options.chosen("last"), snapshot.nodes.name
            cut = [one.between(*bounds) for one in self.sections if one.title == title]
            if rack := options.chosen("rack"):
                is_there = in_racks.isin(["" if rack == racks.NONE else rack])
                cut = [one._replace(rows=one.rows[is_there[one.rows]]) for one in cut]
            self.sections = [one for one in cut if len(one.rows)]
        self.rows: Ints = np.concatenate([drawn.rows[:0], *(one.rows for one in self.sections)])
        self.node_count = len(self.rows if title else matching.rows)
        self.is_compact = len(self.rows) > MAX_DETAILED_NODES
        self.most_jobs = _JOBS_BESIDE_BLOCKS if self.is_compact else _JOBS_BESIDE_CELLS

        jobs, drawn = snapshot.jobs, occupancy.at(self.rows)
        amounts = drawn.for_anyone.amounts(self.resource)
        self.all_totals = Totals.of(amounts.sum(axis=1))
        self.totals = [Totals.of(amounts.take(one.rows, axis=1).sum(1)) for one in self.sections]
        segments, colour = drawn.segments(self.resource), options.chosen("colour")
        if self.is_compact:
            self.sizes, self.tiles = amounts.sum(axis=0), Tiles.of(drawn, amounts)
            self.labels = palette.largest_on_nodes(colour, snapshot, segments, now)
            self.blocks = blocks.Blocks(
                drawn, self.sections, self.resource, amounts, in_racks, self.free_word
            )
            self.outages = blocks.outages(drawn)

        self.timeline = None
        if not access.past:
            self.timeline = Timeline(drawn, self.resource, segments, options.horizon, now)
        self.legend_amounts = palette.legend_amounts(colour, jobs, segments, now)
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
        racks.leaf_switches(access.cluster),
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
    is_selecting: bool,
) -> dict[str, Any]:
    """Returns the context of the map's templates.

    `address` is the map's, ready for more parameters. `my_rows` are the viewer's jobs that the
    page lists. With `results`, nodes are coloured by their latest node check.
    """
    access, now, names = occupancy.access, occupancy.access.now, occupancy.snapshot.nodes.name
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
        renderer, verdicts = kind(access, resource, colours, wanted), []
    else:
        renderer = node_checks.SpeedRenderer(access, resource, results, wanted)
        verdicts = node_checks.legend(names.at(layout.rows), results)

    swatches, styles = colours.swatches, set(Status.values)
    if layout.is_compact:
        on_page = np.array([*listed, *(one.job.lead_id for one in others)], np.int64)
        tiles = replace(layout.tiles, has_held_idle=drawn.held_idle > 0)
        if is_by_usage:
            tiles = replace(tiles, busy_style=usage.tile_styles(drawn, resource))
        elif results is None:
            tiles = replace(tiles, busy_style=colours.tile_styles(layout.labels))
            tiles = tiles.with_mine(mine, layout.sizes)
        else:
            tiles = tiles.filled_with(node_checks.tile_styles(names, results))
        styles = tiles.styles_of(layout.rows)
        swatches = [one for one in swatches if one.style in styles]
        bodies = layout.blocks.render(tiles, address, can_select=is_selecting)
    else:
        on_page = drawn.snapshot.jobs.lead_id[drawn.snapshot.placements.job]
        details = dict(zip(drawn.rows.tolist(), node_details(drawn), strict=True))
        bodies = [
            rows.render([details[row] for row in one.rows], renderer, can_select=is_selecting)
            for one in layout.sections
        ]
    boxes = [
        selection.checkbox(names.at(one.rows), f"all of {one.title}") if is_selecting else ""
        for one in layout.sections
    ]
    lanes = layout.timeline.lanes if layout.timeline else []
    return {
        "layout": layout,
        "resource": resource,
        "sections": list(zip(layout.sections, layout.totals, bodies, boxes, strict=True)),
        "totals": layout.all_totals.with_mine(int(mine.sum())),
        "swatches": swatches,
        "styles": styles,
        "verdicts": verdicts,
        "measured": measured,
        "is_by_node": is_by_node,
        "held_idle": int(drawn.held_idle[layout.rows].sum()),
        "lanes": [(lane, lane.render(on_page)) for lane in lanes],
        "my_rows": holders.render_own(my_rows, renderer),
        "others": others,
        "other_rows": holders.render(others, renderer, occupancy.user),
        "other_count": len(layout.lead_ids) - int(np.isin(layout.lead_ids, [*listed]).sum()),
    }
