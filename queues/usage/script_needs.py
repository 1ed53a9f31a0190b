"""This module finds what a script needs that its runs' measured usage does not show."""

import re
from datetime import datetime

from queues.files.questions import Question
from queues.models import Job
from queues.scheduler.backend import Backend
from queues.scheduler.records import UNLIMITED

_DEFAULT_LEAD_S = 60
_SIGNAL_EARLY_BY_S = 60  # Slurm checks the time limits only now and then
_SIGNAL = re.compile(r"--si(?:g|gn|gna|gnal)[=\s]+(\S+)")
_SIGNAL_VALUE = re.compile(r"[\w:]+(?:@([0-9]{1,5}))?", re.ASCII)
_STEP_MEMORY = re.compile(r"^(?!\s*#).*--mem(?:-per-\w+)?[=\s]", re.MULTILINE)


class ReadScript(Question[str], frozen=True):
    """This question returns a job's command and script, or a blank unless Slurm has both."""

    job_id: int
    display_id: str
    submitted_at: datetime
    in_accounting: bool

    @classmethod
    def of(cls, job: Job) -> "ReadScript":
        return cls(job.job_id, job.display_id, job.submitted_at, bool(job.cluster.has_accounting))

    def answer(self, backend: Backend) -> str:
        kept = backend.job_script(
            self.job_id, self.display_id, self.submitted_at, in_accounting=self.in_accounting
        )
        script = kept.script.decode(errors="replace")
        return f"{kept.submit_line}\n{script}" if script and kept.submit_line else ""


def signal_lead_s(script: str) -> float:
    """Returns how long before its time limit the job may be signalled, which a variable hides."""
    values = (_SIGNAL_VALUE.fullmatch(text.strip("'\"")) for text in _SIGNAL.findall(script))
    leads_s = (int(one[1] or _DEFAULT_LEAD_S) if one else UNLIMITED for one in values)
    return max((one + _SIGNAL_EARLY_BY_S for one in leads_s), default=0)


def gives_steps_memory(script: str) -> bool:
    """A step that asks for more memory than its job has is refused, however little it would use."""
    parts = re.split(r"(?=#!|#SBATCH|\bsrun\b)", script, maxsplit=1)
    return bool(_STEP_MEMORY.search("".join(parts[1:])))
