"""A request gets the snapshot of its own revision, whatever has become of the files."""

import errno
import gc
import shutil
import weakref
from datetime import timedelta

import numpy as np
import pytest
import time_machine
from django.db import transaction

from queues.collector import cycle
from queues.models import Cluster
from queues.snapshot import files, store
from tests.support.fake import now
from tests.support.overlap import Overlap, in_two_threads


@pytest.fixture(autouse=True)
def folder(settings, tmp_path):
    settings.SNAPSHOT_DIR = tmp_path / "snapshots"
    return settings.SNAPSHOT_DIR


@pytest.fixture
def submit(slurm, cluster):
    """Collects one more job, and returns the cluster as a request would then read it."""

    def submitting(name):
        slurm.add_job(name=name)
        cycle.collect(cluster, ("jobs", "nodes"))
        return Cluster.objects.get()

    return submitting


def names(cluster):
    return store.get(cluster).jobs.name.values


def file_of(folder, cluster):
    return folder / f"{cluster.pk}-{cluster.live_revision}.npy"


def test_another_process_maps_what_was_published(submit, django_assert_num_queries):
    cluster = submit("a")
    store.forget()
    with django_assert_num_queries(0):
        assert names(cluster) == ["a"]
    priorities = store.get(cluster).jobs.priority
    assert (priorities.flags.writeable, priorities.flags.owndata) == (False, False)
    assert all(column.flags.aligned for column in files.arrays(store.get(cluster)).values())


def test_only_the_last_few_files_are_kept_and_only_for_their_owner(submit, folder):
    clusters = [submit(name) for name in "abcde"]
    assert sorted(folder.iterdir()) == [file_of(folder, one) for one in clusters[-3:]]
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


DAMAGE = {
    "empty": lambda content, _: b"",
    "cut short": lambda content, _: content[:-100],
    "with one byte changed": lambda content, _: content.replace(b"\xa1a\xa1b", b"\xa1a\xa1c"),
    "with a wrong header": lambda content, _: content[:30] + b"((" + content[32:],
    "of another revision": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_built_again(submit, folder, damage):
    other = file_of(folder, submit("a")).read_bytes()
    path = file_of(folder, cluster := submit("b"))
    whole = path.read_bytes()
    store.forget()
    path.unlink()
    path.write_bytes(DAMAGE[damage](whole, other))
    assert path.read_bytes() != whole
    assert names(cluster) == ["a", "b"]
    assert path.read_bytes() == whole


def test_a_file_of_another_format_is_built_again(submit, monkeypatch):
    cluster = submit("a")
    store.forget()
    monkeypatch.setattr(files, "_FORMAT", "a later one")
    assert files.read(cluster.pk, cluster.live_revision) is None
    assert names(cluster) == ["a"]
    assert files.read(cluster.pk, cluster.live_revision)


def test_a_machine_without_the_collector_builds_its_own(submit, folder, monkeypatch):
    on_the_web_machine = {}
    for at, name in enumerate("abc", 1):
        cluster = submit(name)
        shutil.rmtree(folder)
        with monkeypatch.context() as patch:
            patch.setattr(store, "_newest", on_the_web_machine)
            assert names(cluster) == list("abc"[:at])
        assert file_of(folder, cluster).exists()


def test_a_full_disk_stops_neither_collection_nor_pages(submit, folder, monkeypatch, caplog):
    def fail(file, _):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "write_array_header_1_0", fail)
    cluster = submit("a")
    store.forget()
    assert names(cluster) == ["a"]
    assert [path.suffix for path in folder.iterdir()] == [".lock"]
    assert "No space left on device" in caplog.text


def test_a_folder_that_others_can_open_is_not_used(submit, folder, caplog):
    folder.mkdir()
    folder.chmod(0o777)
    cluster = submit("a")
    store.forget()
    assert names(cluster) == ["a"]
    assert not any(folder.iterdir())
    assert "not a folder that only you can open" in caplog.text


def test_a_fault_in_publishing_loses_nothing_that_was_collected(submit, monkeypatch):
    submit("a")
    monkeypatch.setattr(store, "publish", lambda *_: 1 / 0)
    assert names(submit("b")) == ["a", "b"]


def test_an_older_request_gets_its_own_and_rewinds_nothing(submit):
    older, newer = submit("a"), submit("b")
    newest = store.get(newer)
    kept = newest.cached("key", object)
    assert names(older) == ["a"]
    assert store.get(older).cached("key", object) is not kept
    assert store.get(newer) is newest
    assert newest.cached("key", object) is kept


def test_newer_rows_are_never_stored_under_an_older_revision(submit, folder):
    older, _ = submit("a"), submit("b")
    file_of(folder, older).unlink()
    assert store.get(older).revision > older.live_revision
    assert not file_of(folder, older).exists()


def test_a_collection_that_changes_nothing_keeps_the_snapshot(submit, cluster):
    before = submit("a")
    cycle.collect(cluster, ("jobs", "nodes", "placements"))
    assert cluster.revision > before.revision
    assert cluster.live_revision == before.live_revision


def test_revisions_grow_when_the_clock_is_set_back(submit):
    before = submit("a")
    with time_machine.travel(now() - timedelta(days=1)):
        assert submit("b").live_revision > before.live_revision


def test_a_revision_that_was_rolled_back_is_not_given_again(submit, slurm):
    submit("a")
    with time_machine.travel(now() - timedelta(days=1), tick=False):
        with transaction.atomic():
            lost = submit("lost")
            transaction.set_rollback(True)
        assert names(Cluster.objects.get()) == ["a"]
        slurm.all_jobs.popitem()
        cluster = submit("b")
    assert cluster.live_revision != lost.live_revision
    assert names(cluster) == ["a", "b"]


def test_snapshots_with_different_jobs_share_no_cached_value(submit):
    submit("a")
    whole = store.get(submit("b"))

    def cached(*shown, **options):
        return whole.restrict(np.array(shown), **options).cached("key", object)

    values = [cached(True, False), cached(False, True), cached(True, False, with_nodes=False)]
    assert len({*values, whole.cached("key", object)}) == 4
    assert cached(True, False) is values[0]


def test_a_replaced_snapshot_is_freed_at_once(submit):
    old = store.get(submit("a"))
    old.cached("itself", [old].copy)
    old = weakref.ref(old)
    gc.disable()
    try:
        submit("b")
        assert old() is None
    finally:
        gc.enable()


def test_threads_that_ask_at_once_share_one_snapshot(submit, monkeypatch):
    cluster = submit("a")
    store.forget()
    monkeypatch.setattr(files, "read", read := Overlap(files.read))
    first, second = in_two_threads(lambda: store.get(cluster))
    assert (len(read.calls), first) == (1, second)


@pytest.mark.django_db(transaction=True)
def test_of_processes_that_miss_the_file_one_builds_it(submit, folder, monkeypatch):
    cluster = submit("a")
    shutil.rmtree(folder)
    store.forget()
    monkeypatch.setattr(store, "build", build := Overlap(store.build))
    # Processes share no lock in memory, so these threads begin past it.
    found = in_two_threads(lambda: store._rebuild(cluster))
    assert [one.jobs.name.values for one in found] == [["a"], ["a"]]
    assert len(build.calls) == 1


COLLECTING_MEANWHILE = """
import shutil, threading
from django.conf import settings
from queues.collector import cycle
from queues.db.transactions import consistent_read
from queues.models import Cluster
from queues.snapshot import store
from tests.support.fake import FakeSlurm

slurm = vars(settings.CLUSTERS["alpha"])["backend"] = FakeSlurm()

def submit(name):
    slurm.add_job(name=name)
    cycle.collect(Cluster(name="alpha"), ["jobs"])

submit("a")
with consistent_read():
    cluster = Cluster.objects.get()
    collector = threading.Thread(target=submit, args=["b"])
    collector.start()
    collector.join(60)
    shutil.rmtree(settings.SNAPSHOT_DIR)
    print(*store.get(cluster).jobs.name.values)
print(*store.get(Cluster.objects.get()).jobs.name.values)
"""


def test_a_request_that_a_collection_overtakes_builds_what_its_transaction_sees(instance):
    instance.configure("[clusters.alpha]")
    output = instance.output("shell", "--no-imports", "-c", COLLECTING_MEANWHILE)
    assert output.splitlines() == ["a", "a b"]
