"""What targets have in common."""

import contextlib
import dis
import json
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], bool]  # false if the input was refused; raises if a rule is broken
    seeds: Callable[[], list[bytes]]


def on_text(check, seeds, error=ValueError, *, for_people=True):
    def decoding(data):
        return on_bytes(check, seeds, error, for_people).check(data.decode(errors="replace"))

    return Target(decoding, lambda: [seed.encode() for seed in seeds()])


def on_bytes(check, seeds, error=ValueError, for_people=True):
    def checking(data):
        with refusal(error, for_people):
            return check(data) is not False
        return False

    return Target(checking, seeds)


@contextlib.contextmanager
def refusal(kind=ValueError, for_people=True):
    """People must be told in our own words, and not in Python's."""
    try:
        yield
    except kind as error:
        *_, last = _tracebacks(error)
        code = last.tb_frame.f_code
        is_raised = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        is_ours = is_raised and code.co_filename.startswith(_PRODUCT)
        if for_people and not is_ours:
            raise


_PRODUCT = tuple(str(ROOT / name) for name in ("launcher", "portal", "queues"))


def _tracebacks(error):
    link = error.__traceback__
    while link:
        yield link
        link = link.tb_next


def must(function, *arguments):
    """For what may not be refused."""
    try:
        return function(*arguments)
    except ValueError as error:
        raise AssertionError(f"{function.__name__} refuses what was accepted") from error


def assert_storable(value, most=200_000):
    """As JSON, on PostgreSQL too."""
    stored = must(lambda: json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    assert b"\\u0000" not in stored.replace(b"\\\\", b"")
    assert len(stored) < most


def outside(pattern):
    """Files of $NODEGLASS_CORPUS, if that is set."""
    corpus = os.environ.get("NODEGLASS_CORPUS")
    return sorted(Path(corpus).glob(pattern)) if corpus else []


def place_of(error):
    """What tells one finding from another."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [f for f in frames if f.filename.startswith(_PRODUCT)] or frames[-2:]
    return f"{type(error).__name__}-{Path(ours[-1].filename).stem}-{ours[-1].lineno}"
