"""TOML, within what tomllib reads quickly and the database can store. No Django."""

import re
import tomllib
from typing import Any

MAX_DEPTH = 32

_KEY = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
# tomllib takes time and memory by the square of a key's parts.
_DEEP_KEY = re.compile(rf"(?:^[ \t]*\[*|[{{,])[ \t]*(?:{_KEY}[ \t]*\.[ \t]*){{{MAX_DEPTH}}}", re.M)
_TOO_DEEP = f"it is nested too deeply, past {MAX_DEPTH} levels"


def load(text: str) -> dict[str, Any]:
    """A ValueError says what is wrong, without a full stop."""
    if _DEEP_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    try:
        found = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}. {_hint(text, str(error))}".removesuffix(".")) from error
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


def _hint(text: str, error: str) -> str:
    position = re.search(r"line (\d+)", error)
    line = text.rstrip("\n").split("\n")[: int(position[1]) if position else None][-1].strip()
    key, _, value = line.partition("=")
    if re.search("[“”‘’]", line):
        fix = 'Use straight quotes (") instead of curly ones.'
    elif "\xa0" in line:
        fix = "It holds a no-break space; type the line again."
    elif line.startswith("```"):
        fix = "Remove the lines of backticks around the text."
    elif "twice" in error or "overwrite" in error:
        fix = "It repeats an earlier one; remove or rename either."
    elif value.strip() and not re.search("[\"']", value):
        fix = f"Put the value of {key.strip()[:60]} in double quotes."
    else:
        fix = 'A line is either a [section] or key = "value".'
    # The value may be a URL with a password in it.
    return f"See the line that starts `{key.strip()[:60]}`. {fix}"
