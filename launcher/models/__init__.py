from launcher.models.drafts import Draft
from launcher.models.runs import Run, Transcript
from launcher.models.surveys import Survey
from launcher.models.sweeps import Baseline, Sweep, Upload

__all__ = ["Baseline", "Draft", "Run", "Survey", "Sweep", "Transcript", "Upload"]
