"""What kombu and Celery make of our settings."""

import os
import subprocess
import sys

import pytest
from kombu import Connection
from kombu.exceptions import OperationalError

from portal import config
from tests.support.machine import certificate, need_program, server
from tests.support.redis import Redis


def test_a_redis_behind_tls_must_show_a_certificate_that_is_trusted(tmp_path):
    public, key = certificate(tmp_path)
    command = [need_program("redis-server"), "--port", "0", "--bind", "127.0.0.1", "--save", ""]
    command += ["--tls-cert-file", public, "--tls-key-file", key, "--tls-auth-clients", "no"]

    def connect(url):
        loaded = config.load({"NODEGLASS_HOME": str(tmp_path), "NODEGLASS_REDIS_URL": url})
        with Connection(loaded.broker.url) as connection:
            connection.ensure_connection(max_retries=0)

    with server(lambda port: [*command, "--tls-port", str(port)]) as port:
        connect(f"rediss://localhost:{port}/0?ssl_ca_certs={public}")
        with pytest.raises(OperationalError, match="certificate verify failed"):
            connect(f"rediss://localhost:{port}/0")


def test_a_worker_needs_no_zrange_by_score_which_redis_lacks_before_6_2(settings):
    with Redis() as redis, Connection(redis.url, transport_options=settings.REDIS_OPTIONS) as ours:
        redis.client.execute_command("ACL", "SETUSER", "default", "-zrange")
        ours.default_channel.qos.restore_visible()


def test_another_projects_broker_in_the_environment_is_not_used():
    code = "from portal.celery import app; print(app.conf.broker_write_url)"
    environment = os.environ | {"CELERY_BROKER_URL": "memory://another"}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "another" not in said
