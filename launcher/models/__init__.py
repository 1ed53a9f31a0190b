from launcher.models.runs import Run, Transcript
from launcher.models.sweeps import Baseline, Sweep, Upload

__all__ = ["Baseline", "Run", "Sweep", "Transcript", "Upload"]
