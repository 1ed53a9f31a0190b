"""The imports and baselines that release 0.1.0 stored get the identity that new ones have."""

import json
import lzma
from pathlib import Path

import pytest
from django.core.management.color import no_style
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from launcher.models import Sweep
from launcher.results import trait_backfill
from queues.management.base import NodeglassCommand
from tests.support.nccl_logs import nccl, three

STORED = Path(__file__).parent / "stored" / "0.1.0.json.xz"
HALF, SAME = "−50.0%", "+0.0%"


def migrate(*targets):
    executor = MigrationExecutor(connection)
    executor.migrate(targets or executor.loader.graph.leaf_nodes())
    return executor.loader.project_state(list(targets) or None).apps


@pytest.fixture
def stored(transactional_db, owner, cluster):
    """The sweeps by title, migrated."""
    apps = migrate(("launcher", "0001_initial"))
    ours = {"owner_id": owner.pk, "cluster_id": cluster.pk}
    try:
        for name, rows in json.loads(lzma.decompress(STORED.read_bytes())).items():
            model = apps.get_model("launcher", name)
            model.objects.bulk_create(
                model(**row | {key: pk for key, pk in ours.items() if row.get(key)}) for row in rows
            )
            with connection.cursor() as cursor:
                for statement in connection.ops.sequence_reset_sql(no_style(), [model]):
                    cursor.execute(statement)
    finally:
        migrate()
    return {sweep.title: sweep for sweep in Sweep.objects.all()}


def test_stored_sweeps_and_new_ones_are_compared_like_with_like(
    stored, against, imported, measure, monkeypatch
):
    def interrupt(sweep):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(trait_backfill, "_of_sweep", interrupt)
        with pytest.raises(KeyboardInterrupt):
            NodeglassCommand().prepare_database()
    NodeglassCommand().prepare_database()  # which carries on
    assert not Sweep.objects.filter(needs_traits=True)

    wanted = {
        "Three at half speed": [HALF] * 3,
        "Three again": [SAME] * 3,
        "Unrelated": ["no baseline", ""],
        "Slower pairs": [HALF],
        "Memory cloned": [SAME] * 2,
    }
    assert {title: against(stored[title]) for title in wanted} == wanted
    assert {sweep.regressions for sweep in stored.values()} == {None}  # to be counted again

    assert against(imported(three(0.5))) == [HALF] * 3
    assert against(imported({"short.log": nccl(speed=50)}, hardware="debug")) == [HALF]
    assert against(measure(lambda run: 1024, memory="2G")) == [HALF]
    assert against(measure(lambda run: 5, time="5m, 10m", commands="timed")) == [SAME, HALF]
