from launcher.models.drafts import Draft
from launcher.models.node_checks import Survey
from launcher.models.runs import Run, Transcript
from launcher.models.sweeps import Baseline, Sweep, Upload

__all__ = ["Baseline", "Draft", "Run", "Survey", "Sweep", "Transcript", "Upload"]
