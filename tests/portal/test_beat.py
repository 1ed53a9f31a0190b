import json
import time
from datetime import UTC, datetime

import pytest
import time_machine
from celery import Celery

from portal.beat import TickScheduler, periodic_tasks
from portal.celery import app as our_app
from tests.support.redis import Redis


@pytest.fixture
def redis():
    with Redis() as started:
        yield started


@pytest.fixture
def ticker(redis):
    with Celery(broker=redis.url, set_as_current=False, fixups=[]) as app:
        app.conf.broker_transport_options = {"max_retries": 0}
        yield TickScheduler(app)


def test_it_goes_on_when_the_clock_is_set_back(ticker, redis):
    ticker.tick()
    each = redis.client.llen("actions")
    with time_machine.travel(time.time() - 3600):
        assert ticker.tick() == 5
    assert redis.client.llen("actions") == 2 * each > 0


def test_ticks_that_queue_up_expire(ticker, redis):
    with time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False):
        ticker.tick()
    sent = map(json.loads, redis.client.lrange("actions", 0, -1))
    assert {one["headers"]["expires"] for one in sent} == {"2030-01-01T00:00:10+00:00"}


def test_workers_know_every_task_of_a_tick(cluster, settings):
    settings.CHANNELS = True
    our_app.loader.import_default_modules()
    names = {name for name, _, _ in periodic_tasks()}
    assert len(names) == 5
    assert names <= our_app.tasks.keys()


def test_a_broker_that_is_away_costs_a_line_and_a_tick(ticker, redis, caplog):
    ticker.tick()
    redis.stop()
    ticker.tick()
    assert caplog.text.count("The broker took no message") == 1
    redis.start()
    ticker.tick()
    assert redis.client.llen("actions")
