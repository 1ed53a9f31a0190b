"""This module submits a job: it makes the directory, copies the files, and runs sbatch."""

from queues.backends.slurm.text import (
    sbatch,
    staging,
)
from queues.backends.slurm.text.runner import Runner, last_lines
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.submissions import Outcome, Submission, SubmitResult
from queues.scheduler.transports.process import Interrupted, unless_killed


def submit(runner: Runner, submission: Submission) -> SubmitResult:
    try:
        made = unless_killed(runner.run(["mkdir", "-p", "--", submission.directory]), "mkdir")
        if made.status:
            raise BackendError(last_lines(made.stderr) or f"mkdir: exit status {made.status}")
        if submission.files:
            _stage(runner, submission)
    except Interrupted as error:
        raise Unreachable(str(error)) from error
    command = [*sbatch.COMMAND, *submission.flags]
    try:
        reply = runner.call(command, timeout_s=runner.timeout_s, stdin=submission.script)
    except Interrupted as error:
        return SubmitResult(outcome=Outcome.UNKNOWN, message=str(error))
    return sbatch.parse(reply)


def _stage(runner: Runner, submission: Submission) -> None:
    command = staging.command(submission.directory, runner.prefix)
    packed = staging.packed(submission.files)
    reply = runner.transport.run(command, timeout_s=runner.timeout_s, stdin=packed)
    if unless_killed(reply, "tar").status:
        raise BackendError(f"The job's files could not be written: {last_lines(reply.stderr)}")
