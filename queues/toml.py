"""This module reads TOML, and refuses what would stall tomllib or not fit in the database."""

import re
import tomllib
from typing import Any

MAX_DEPTH = 32

_KEY = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(rf"(?:^[ \t]*\[*|[{{,])[ \t]*(?:{_KEY}[ \t]*\.[ \t]*){{{MAX_DEPTH}}}", re.M)
_TOO_DEEP = f"it is nested too deeply, past {MAX_DEPTH} levels"


def load(text: str) -> dict[str, Any]:
    """Parses the text, or raises a ValueError whose message has no full stop."""
    if _DEEP_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    try:
        found = tomllib.loads(text)
    except tomllib.TOMLDecodeError:  # Its message gives the line and the column.
        raise
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    except ValueError as error:
        raise ValueError("it holds a number with thousands of digits") from error
    _check(found, ())
    return found


def _check(value: Any, path: tuple[str, ...]) -> None:
    if len(path) > MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict | list):
        for key, one in value.items() if isinstance(value, dict) else enumerate(value, 1):
            _check(one, (*path, str(key)))
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError(f"{'.'.join(path)} is too large a number")
    elif isinstance(value, str) and "\0" in value:
        raise ValueError(f"{'.'.join(path)} holds a null character")
