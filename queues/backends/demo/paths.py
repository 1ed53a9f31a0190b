"""This module keeps the demo from touching anything outside the viewer's home."""

from pathlib import Path


def inside(home: Path, path: str | Path) -> Path | None:
    """Follows `..` and links, and returns None if they lead out of the home."""
    try:
        resolved = (home / path).resolve()
    except (OSError, ValueError, RuntimeError):  # a null byte, or a loop of links
        return None
    # At a loop, resolve may stop following links and only tidy the rest of the path.
    try:
        has_link = any(one.is_symlink() for one in (resolved, *resolved.parents))
    except OSError:  # a name that is too long
        return None
    return resolved if resolved.is_relative_to(home) and not has_link else None
