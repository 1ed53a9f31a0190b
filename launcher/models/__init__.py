from launcher.models.drafts import Draft
from launcher.models.node_checks import NodeCheck
from launcher.models.runs import Run, RunOutput
from launcher.models.submissions import ScriptSubmission
from launcher.models.suites import SuiteRun
from launcher.models.sweeps import Baseline, Sweep, Upload

__all__ = [
    "Baseline",
    "Draft",
    "NodeCheck",
    "Run",
    "RunOutput",
    "ScriptSubmission",
    "SuiteRun",
    "Sweep",
    "Upload",
]
