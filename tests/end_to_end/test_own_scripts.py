"""A person's own scripts on real Slurm, from the form and the API to the job's failure and back."""

import json
import re
import secrets
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browsing import flaws
from tests.support.machine import eventually

HEADER = "#!/bin/bash\n#SBATCH -t 5 --mem-per-cpu=100M  # small\n"


class Project:
    """A new folder in a home of the lab, which this machine sees under the same path."""

    def __init__(self, lab, user="alice"):
        self.lab, self.user, self.name = lab, user, f"my proj {secrets.token_hex(3)}"
        self.path = Path(lab.state, "home", user, self.name)
        lab.run("mkdir", self.name, user=user)

    def write(self, name, text):
        self.lab.run("sh", "-c", 'cat >"$0"', str(self.path / name), user=self.user, stdin=text)
        return f"{self.name}/{name}"

    def output(self, job_id):
        eventually(lambda: self.lab.state_of(job_id) in ("COMPLETED", "FAILED"), 60)
        return (self.path / f"slurm-{job_id}.out").read_text()


@pytest.fixture
def project(lab):
    return Project(lab)


@pytest.fixture
def post(alices):
    def posting(body, **headers):
        headers |= {"Authorization": f"Bearer {alices.link.partition('token=')[2]}"}
        address = f"{alices.url}/api/v1/clusters/lab/jobs"
        request = urllib.request.Request(address, json.dumps(body).encode(), headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.load(response)

    return posting


def test_the_api_submits_once_with_arguments_and_options(lab, project, post):
    body = 'printf "[%s]" "$@"; echo " $SLURM_MEM_PER_NODE $SLURM_SUBMIT_DIR $SLURM_JOB_NAME"'
    path = project.write("go.sbatch", HEADER + body)
    asked = {"path": path, "arguments": ["a b", "$(id)", ""], "options": {"mem": "1 GB"}}
    (first, made), (second, again) = (post(asked, **{"Idempotency-Key": path}) for _ in "12")
    assert (first, second, again["job_id"]) == (201, 200, made["job_id"])
    assert project.output(made["job_id"]) == f"[a b][$(id)][] 1024 {project.path} go.sbatch\n"
    assert (project.path / "go.sbatch").read_text() == HEADER + body
    status, refusal = post({"path": path, "options": {"partition": "nowhere"}})
    assert status == 422
    assert "nvalid partition" in refusal["detail"]


def test_a_failed_job_is_explained_fixed_and_run_again(lab, project, page, go):
    project.write("train.py", "import json\nprint('\\033[32mstarting\\033[0m')\nopen('a.json')\n")
    project.write("go.sbatch", f"{HEADER}#SBATCH -e %j.err\npython3 train.py")
    project.write("b.json", "{}")
    go("/submit/")
    page.get_by_role("link", name="Browse my files").click()
    page.get_by_role("link", name=project.name).click()
    page.get_by_role("link", name="Submit… go.sbatch").click()
    page.get_by_label("Time limit").fill("7 min")
    expect(page.locator("#command")).to_contain_text("sbatch --time=00:07:00 go.sbatch")
    assert flaws(page) == []
    page.get_by_role("button", name="Submit", exact=True).dblclick()
    expect(page.locator("#cause")).to_contain_text("a.json")
    expect(page.locator("#log mark")).to_contain_text("FileNotFoundError")
    assert flaws(page) == []
    failed = page.url
    page.get_by_role("link", name="Folder").click()
    page.get_by_role("link", name="train.py").click()
    page.get_by_role("link", name="Edit").click()
    text = page.get_by_label("Text", exact=True)
    text.fill(text.input_value().replace("a.json", "b.json"))
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#log")).to_contain_text("b.json")
    page.goto(failed)
    page.locator("#next-step").click()
    expect(page.get_by_label("Time limit")).to_have_value("00:07:00")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.locator("#log .fg-2")).to_have_text("starting")
    expect(page.locator("#job-state")).to_have_text("Completed")
    folders = lab.run("squeue", "-h", "-t", "all", "-n", "go.sbatch", "-o", "%Z").splitlines()
    assert folders.count(str(project.path)) == 2


def test_the_failed_tasks_of_an_array_from_a_terminal_are_run_again(lab, project, page, go):
    cases = 'case $SLURM_ARRAY_TASK_ID in 2) no-such-tool;; 3) kill -SEGV $$;; *) echo "$1";; esac'
    project.write("a b.sh", HEADER + cases)
    line = 'cd "$0" && sbatch --parsable -J "two words" --array=1-3%3 "a b.sh" x'
    array = int(lab.run("sh", "-c", line, project.name, user="alice"))
    eventually(lambda: not lab.run("squeue", "-h", "-j", str(array)), 60)
    go(f"/jobs/?cluster=lab&array={array}")
    for label in ("1 Command not found", "1 Segmentation fault"):
        expect(page.locator("#by-cause")).to_contain_text(label)
    page.get_by_role("link", name="Run the failed tasks again").click()
    expect(page.locator("#command")).to_contain_text(
        "sbatch --array=2-3%3 '--job-name=two words' 'a b.sh' x"
    )


def test_the_lines_for_interactive_work_do_what_they_say(lab, page, go):
    def run(line):
        report = "echo got $SLURM_JOB_ID $(hostname) $CUDA_VISIBLE_DEVICES; exit\n"
        return lab.run("script", "-qec", line, "/dev/null", user="alice", stdin=report)

    go("/fit/?sbatch=-p+gpu+--gres=gpu:1+-t+5+--mem=100M+--array=1-2")
    for line in page.locator("[id^=shell-1-]").all_text_contents():
        assert re.search(r"got [0-9]+ ", run(line)), line
    options = "-p", "gpu", "--gres=gpu:1", "--mem=100M", "-t", "5"
    with lab.running_job("alice", *options, body="srun sleep 600") as job_id:
        go(f"/clusters/lab/jobs/{job_id}/")
        assert re.search(rf"got {job_id} \S+ [0-9]", run(page.locator("#shell-in").inner_text()))
