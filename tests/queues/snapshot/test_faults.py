import io

from django.core.management import call_command

from queues.models import Cluster
from queues.snapshot import files, store


def test_a_cluster_is_forgotten_even_if_the_folder_of_snapshots_is_unusable(
    slurm, collect, settings, tmp_path, caplog
):
    slurm.add_job()
    collect()
    settings.CLUSTERS, settings.SNAPSHOT_DIR = {}, tmp_path
    tmp_path.chmod(0o755)
    call_command("cluster", "forget", "alpha", "--yes", stdout=io.StringIO())
    assert not Cluster.objects.exists()
    assert str(tmp_path) in caplog.text


def test_a_build_that_a_collection_overtakes_is_not_kept(slurm, cluster, collect, monkeypatch):
    """A recurring sweep is planned in a transaction, where PostgreSQL shows others' commits."""
    slurm.add_node("n1")
    collect()
    read_earlier, build = Cluster.objects.get(), store.build
    store.forget()
    files.remove(cluster.pk)

    def build_during_a_collection(*arguments):
        monkeypatch.undo()
        slurm.add_node("n2")
        collect()
        return build(*arguments)

    monkeypatch.setattr(store, "build", build_during_a_collection)
    snapshot = store.get(read_earlier)
    assert snapshot.nodes.name.values == ["n1", "n2"]
    assert snapshot.revision == cluster.live_revision > read_earlier.live_revision
    assert files.read(cluster.pk, read_earlier.live_revision) is None
