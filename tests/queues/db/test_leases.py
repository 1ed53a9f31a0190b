import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from portal.celery import app
from queues import tasks
from queues.db import leases
from queues.models import Lease


def test_one_taken_before_the_clock_was_set_back_does_not_last_for_it(db, wait):
    with leases.hold("work"):
        wait(hours=-1)
        with leases.hold("work") as second:
            assert second


def test_what_a_dead_worker_held_is_forgotten(db, wait):
    leases._take("run 1")
    wait(hours=2)
    tasks.recover_lost_work()
    assert not Lease.objects.exists()


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock for all")
def test_a_holder_that_hangs_in_its_commit_holds_up_no_other_thread(transactional_db):
    held, got = leases._take("work"), []
    Lease.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    other = threading.Thread(target=lambda: (got.append(leases._take("work")), connection.close()))
    with transaction.atomic():
        assert held.renew()
        other.start()
        other.join(20)
        assert got == [None]


def test_a_database_that_is_away_is_one_line_in_a_workers_log(caplog):
    @app.task(shared=False)
    def work():
        raise OperationalError("server closed\n\tthe connection")

    work()
    ((level, said),) = ((record.levelname, record.message) for record in caplog.records)
    assert level == "ERROR"  # workers log nothing less
    assert said.endswith("work: server closed the connection")
