"""An installed Nodeglass, away from the checkout. $PYTHON names another Python to install into."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from launcher.core import catalog
from launcher.suites import catalog as suites
from tests.support.instance import MANAGE
from tests.support.machine import eventually, need

ROOT = MANAGE.parent


def pip(*arguments, into=None):
    where = ["--python", into / "bin/python"] if into else []
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "-q", *where, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=outside(os.environ))
    assert done.returncode == 0, done.stderr


def outside(environ):
    return {name: value for name, value in environ.items() if name != "PYTHONPATH"}


def git(*arguments):
    need((ROOT / ".git").exists(), "this is no git checkout")
    return subprocess.check_output(["git", "-C", ROOT, *arguments], text=True).splitlines()


def missing_from(venv, names):
    """Returns those of the repository's files that belong in the package and were not installed."""
    (installed,) = venv.glob("lib/*/site-packages")
    places = dict.fromkeys(("portal", "queues", "launcher"), installed)
    places |= dict.fromkeys(("static", "templates"), installed / "portal")
    wanted = [places[top] / name for name in names if (top := name.partition("/")[0]) in places]
    assert wanted
    return [file for file in wanted if not file.is_file()]


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    python = os.environ.get("PYTHON") or sys.executable
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_serves_its_pages_and_runs_a_benchmark(venv, instance, tmp_path, monkeypatch, source):
    if source == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (wanted,) = tmp_path.glob("*.whl")
        names = {*git("ls-files")} - {*git("ls-files", "--deleted")}
    else:
        names = git("ls-tree", "-r", "--name-only", "HEAD")
        pip("uninstall", "--yes", "nodeglass", into=venv)
        wanted = f"git+{ROOT.as_uri()}"
    pip("install", "--no-compile", wanted, into=venv)
    assert missing_from(venv, names) == []
    monkeypatch.chdir(tmp_path)
    instance.argv = lambda *arguments: [venv / "bin/nodeglass", *arguments]
    instance.env = outside(instance.env)
    instance.configure("").up()

    eventually(lambda: "usable now" in instance.get("/"), 60)
    pages = "".join(map(instance.get, ("/clusters/demo/", "/benchmarks/", "/api/v1/docs")))
    assert 'id="node-' in pages
    assert all(map(instance.get, re.findall(r'"(/static/[^"]+(?:css|js))"', pages)))
    assert all(
        f"/benchmarks/{name}/" in pages for name in catalog.load(tmp_path / "none").templates
    )
    assert all(f"/suites/{name}/" in pages for name in suites.load(tmp_path / "none").suites)
    Path("sweep.yaml").write_text("template: node-check\nparameters: {seconds: 1, disk: 8 MB}")
    assert "1 succeeded" in instance.output("submit", "sweep.yaml", "--wait")
