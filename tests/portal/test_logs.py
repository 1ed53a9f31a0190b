import io
import json
import logging
from dataclasses import replace

import pytest
from django.db import OperationalError, connection

from portal import config, logs
from portal.management.commands import up

TOML = """
log_format = "{}"
database_url = "postgresql://me:p%40ss-w0rd@db/name"
[notifications.webhooks.chat]
url = "https://chat.example.org/hooks/h00k"
"""


@pytest.fixture
def logged(tmp_path):
    def logging_as(form, text):
        (tmp_path / "nodeglass.toml").write_text(TOML.format(form))
        loaded = config.load({"NODEGLASS_HOME": str(tmp_path)})
        options = logs.configuration(loaded)["formatters"]["ours"]
        text = text.format(key=loaded.home.secret("sealing-key"))
        trouble = (ValueError, ValueError(text), None)
        record = logging.LogRecord("queues", logging.ERROR, "", 0, "%s", (text,), trouble)
        return options.pop("()")(**options).format(record), text

    return logging_as


@pytest.mark.parametrize("form", ["plain", "json"])
@pytest.mark.parametrize(
    "text",
    [
        "{key}",
        "p@ss-w0rd",
        "https://chat.example.org/hooks/h00k",
        "redis://:other-w0rd@host/0",
        "postgresql://db/name?password=abcdef",
        "/login/?token=abcdef",
        "/callback/?state=1&code=abcdef",
        "Authorization: Bearer abcdef",
        "nodeglass_" + "a" * 43,
        "eyJhbGc.eyJzdW4.c2ln",
    ],
)
def test_no_secret_is_logged(logged, form, text):
    line, said = logged(form, text)
    assert (line.count("[secret]"), said in line) == (2, False)


def test_an_entry_cannot_be_forged(logged):
    forged = "x\n2026-01-01 ERROR forged \x1b[2J"
    line, _ = logged("json", forged)
    assert (json.loads(line)["message"], json.loads(line)["level"]) == (forged, "ERROR")
    line, _ = logged("plain", forged)
    assert all(rest.startswith("  ") and rest.isprintable() for rest in line.split("\n")[1:])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_with_json_the_login_link_goes_only_to_a_terminal(settings, caplog, is_terminal):
    settings.CONFIG, stdout = replace(settings.CONFIG, logs_json=True), io.StringIO()
    stdout.isatty = lambda: is_terminal
    up.Command(stdout=stdout).announce(settings.CONFIG, 8000)
    assert (settings.LOGIN_TOKEN in stdout.getvalue()) == bool(stdout.getvalue()) == is_terminal
    assert (f"{settings.HOME}/login-token" in caplog.text) != is_terminal
    assert settings.LOGIN_TOKEN not in caplog.text


def test_probes_need_no_login_or_host_and_readiness_needs_the_database(client, db):
    def statuses():
        return [
            client.get(path, headers={"Host": "10.1.2.3"}).status_code
            for path in ("/healthz", "/readyz")
        ]

    def fail(*_):
        raise OperationalError("it is away")

    assert statuses() == [200, 200]
    with connection.execute_wrapper(fail):
        assert statuses() == [200, 503]
