import pytest

from portal import config
from portal.up import broker
from tests.support.redis import Redis


@pytest.fixture
def on_sqlite(tmp_path):
    found = config.load(
        {"NODEGLASS_HOME": str(tmp_path), "NODEGLASS_RUNTIME_DIR": str(tmp_path), "PATH": "none"}
    )
    found.home.runtime_dir.mkdir()
    return found


@pytest.fixture
def on_redis(tmp_path):
    with Redis() as redis:
        yield config.load({"NODEGLASS_HOME": str(tmp_path), "NODEGLASS_REDIS_URL": redis.url})


@pytest.mark.parametrize("kind", ["on_sqlite", "on_redis"])
def test_messages_wait_for_their_workers_but_do_not_pile_up(request, monkeypatch, kind):
    instance = request.getfixturevalue(kind)
    monkeypatch.setattr(broker, "MAX_MESSAGES", 2)
    with broker.connect(instance) as connection:
        queue = connection.SimpleQueue("actions")
        for kept in (1, 2, 0):
            queue.put("a task")
            broker.prune(connection, instance)
            assert connection.default_channel.queue_declare("actions").message_count == kept


def test_delivered_messages_do_not_make_the_sqlite_file_grow(on_sqlite):
    sizes = []
    with broker.connect(on_sqlite) as ours, broker.connect(on_sqlite) as workers:
        queue = workers.SimpleQueue("actions")
        for _ in range(4):
            broker.prune(ours, on_sqlite)
            for _ in range(10):
                queue.put("x" * 10_000)
                queue.get_nowait().ack()
            sizes.append(on_sqlite.broker.file.stat().st_size)
    assert sizes[0] > 100_000
    assert len(set(sizes)) == 1
