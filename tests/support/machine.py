"""What this machine has, and waiting for things on it."""

import os
import shutil
import time

import pytest


def need(present, why):
    """Skips for want of a part, except in CI, where every part must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def need_program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    need(found, f"{names[0]} is not on the PATH")
    return found


def eventually(check, seconds=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.25)
    return result
