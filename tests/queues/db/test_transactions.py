"""In a process of its own, since it needs two connections to a database on disk."""

PROGRAM = """
import threading
from queues.models import Cluster
from queues.db.transactions import consistent_read

with consistent_read():
    before = Cluster.objects.count()
    writer = threading.Thread(target=lambda: Cluster.objects.create(name="new"))
    writer.start()
    writer.join(20)
    print(before, writer.is_alive(), Cluster.objects.count())
print(Cluster.objects.count())
"""


def test_a_page_neither_sees_nor_delays_a_commit_made_meanwhile(instance):
    instance.configure("")
    assert instance.output("shell", "--no-imports", "-c", PROGRAM).split() == [
        "0",
        "False",
        "0",
        "1",
    ]
