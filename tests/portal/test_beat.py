import time

import pytest
import time_machine
from celery import Celery

from portal.beat import TickScheduler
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


def test_a_broker_that_is_away_costs_a_line_and_a_tick(ticker, redis, caplog):
    ticker.tick()
    redis.stop()
    ticker.tick()
    assert caplog.text.count("The broker took no message") == 1
    redis.start()
    ticker.tick()
    assert redis.client.llen("actions")
