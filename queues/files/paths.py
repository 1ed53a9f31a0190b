"""This module reads a path on a cluster as a person types it."""

import re

MAX_LENGTH = 4095
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})(?=/|$)")


def absolute(typed: str, home: str) -> str:
    """Starts a relative path at home. It keeps `..`, whose meaning depends on symbolic links."""
    if len(typed) > MAX_LENGTH:
        raise ValueError(f"A path has at most {MAX_LENGTH:,} characters.")
    if re.search("[\0\ud800-\udfff]", typed):
        raise ValueError("A path cannot hold a null character, or half of a Unicode character.")
    if found := _HOME.match(typed):
        typed = home + typed[found.end() :]
    return joined(home, typed)


def joined(folder: str, path: str) -> str:
    parts = (path if path.startswith("/") else f"{folder}/{path}").split("/")
    return "/" + "/".join(part for part in parts if part not in ("", "."))


def short(path: str, home: str) -> str:
    is_inside = home.strip("/") and f"{path}/".startswith(f"{home.rstrip('/')}/")
    return "~" + path[len(home.rstrip("/")) :] if is_inside else path
