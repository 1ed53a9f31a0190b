"""schemathesis holds the API to its own OpenAPI document, over HTTP."""

import os
import subprocess
import sys

import pytest

from launcher.models import Run

SETTINGS = """
[dictionaries.templates]
values = ["custom", "node-check", "training", "hpl"]
[parameters]
"body.template" = {{ dictionary = "templates", probability = 0.9 }}
"path.cluster" = "alpha"
"path.node" = "n1"
"path.job_id" = 2
"path.sweep_id" = {run.sweep_id}
"path.run_id" = {run.pk}
"path.action_id" = {action}
"""


@pytest.mark.parametrize("examples", [5, pytest.param(100, marks=pytest.mark.long)])
def test_schemathesis_finds_nothing(live_server, api, slurm, measure, tmp_path, examples):
    slurm.add_node("n2", gpus=4)
    slurm.add_job(job_id=1, on="n2", gpu_indices=[0])
    slurm.add_job(job_id=2, reason="Resources")
    measure(lambda run: 1)
    action = api.post("/clusters/alpha/jobs/2/cancel", 202)["id"]
    settings = SETTINGS.format(run=Run.objects.get(), action=action)
    (tmp_path / "schemathesis.toml").write_text(settings)
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", f"{live_server.url}/api/v1/openapi.json", f"--max-examples={examples}"]
    command += [f"--header=Authorization: Bearer {api.secret}", "--seed=1"]
    # Text that fits the schema, such as "soon" for a time, is rightly refused.
    command += ["--exclude-checks=positive_data_acceptance"]
    command += ["--phases=examples,fuzzing"] if examples < 100 else []
    environ = {**os.environ, "NO_PROXY": "localhost"}
    done = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
