"""A log's figures of merit."""

import contextlib
import math
import re

from launcher.core.spec import Spec


def read(spec: Spec, log: str) -> dict[str, float]:
    """Those that are there. A requeued job appends to its log, so the last of each counts."""
    log = log.replace("\r\n", "\n")
    found = {}
    for name, figure in spec.figures.items():
        for match in re.finditer(figure.pattern, log, re.MULTILINE):
            with contextlib.suppress(ValueError):
                if math.isfinite(value := float(match[1])):
                    found[name] = value
    return found
