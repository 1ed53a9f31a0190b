"""Start-up is mostly imports, so these tests say which ones a command must do without."""

import os
import shutil
import subprocess
import sys

from tests.support.instance import MANAGE, migrated_database


def imported_by(home, *arguments):
    environment = {"PATH": os.defpath, "NODEGLASS_HOME": home, "NODEGLASS_DEMO": "1"}
    command = [sys.executable, "-X", "importtime", MANAGE, *arguments]
    said = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    return said, {line.rpartition("|")[2].strip() for line in said.splitlines()}


def test_help_loads_neither_django_nor_the_configuration(tmp_path):
    _, modules = imported_by(tmp_path, "--help")
    assert modules & {"portal.cli", "portal.config", "django"} == {"portal.cli"}


def test_show_loads_no_library_that_only_pages_and_workers_need(tmp_path):
    shutil.copy(migrated_database(), tmp_path / "nodeglass.sqlite3")
    said, modules = imported_by(tmp_path, "show", "nodes")
    assert "Nothing has been collected yet" in said
    assert not modules & {"celery", "httpx", "jinja2", "pydantic", "regex", "requests", "yaml"}
