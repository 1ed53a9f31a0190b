"""Runs inside a lab, as root: arranges a state, or submits requests to see what becomes of them."""

import json
import subprocess
import sys
import time

order = json.load(sys.stdin)
PATIENCE_S = order["patience_s"]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, cwd="/tmp")


def submit(user, flags, body):
    """The job's id, or else why it was refused."""
    options = ("--parsable", "--output=/dev/null", *flags, f"--wrap={body}")
    done = run("runuser", "-u", user, "--", "sbatch", *options)
    return done.stdout.strip(), " ".join(done.stderr.split())


def state(job_id):
    return run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T %r").stdout.strip()


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.15)
    return met


def clear(*which):
    run("scancel", *(which or run("squeue", "-h", "-o", "%A").stdout.split()))
    wait_until(lambda: not run("squeue", "-h", *(f"-j{one}" for one in which)).stdout, 60)


def starts(user, flags):
    job_id, refusal = submit(user, flags, "exec sleep 1d")
    if not job_id:
        return False, refusal
    started = wait_until(lambda: not state(job_id).startswith("PENDING"), PATIENCE_S)
    said = state(job_id)
    clear(job_id)
    return started, said


def start_on_an_empty_cluster(jobs):
    """All at once, since each ends as it starts; but a QOS with a submit limit takes turns."""
    ids = {n: submit(*job, "true")[0] for n, job in jobs.items() if "-qshort" not in job[1]}
    last, since = None, time.monotonic()
    while (
        queue := run("squeue", "-h", "-o", "%i %T").stdout
    ) and time.monotonic() < since + 2 * PATIENCE_S:
        last, since = queue, since if queue == last else time.monotonic()
        time.sleep(0.2)
    found = {
        n: bool(job_id) and not state(job_id).startswith("PENDING") for n, job_id in ids.items()
    }
    # One that is only behind others, which can never start, has to be tried alone.
    behind = ("PENDING Priority", "PENDING Resources", "PENDING None")
    alone = [n for n in jobs if n not in ids or (ids[n] and state(ids[n]) in behind)]
    clear()
    return found | {n: starts(*jobs[n])[0] for n in alone}


if order["step"] == "arrange":
    run("scontrol", "update", "NodeName=gpu0[1-6]", "State=RESUME")
    for change in order["changes"]:
        assert run("scontrol", *change.split()).returncode == 0, change
    for job in order["jobs"]:
        submit(*job, "exec sleep 1d")
    time.sleep(PATIENCE_S + 1)
    print("null")
else:
    at_once = [starts(*job) for job in order["jobs"]]
    clear()
    for line in run("scontrol", "-o", "show", "reservations").stdout.splitlines():
        run("scontrol", "delete", line.split()[0])
    ever = start_on_an_empty_cluster(
        {n: job for n, job in enumerate(order["jobs"]) if not at_once[n][0]}
    )
    outcomes = [
        "now" if n not in ever else "later" if ever[n] else "never" for n in range(len(at_once))
    ]
    print(
        json.dumps([(outcome, said) for outcome, (_, said) in zip(outcomes, at_once, strict=True)])
    )
