"""This module puts files back as they were if a restore fails."""

import contextlib
import shutil
from pathlib import Path


class Undo(contextlib.ExitStack):
    """Leaving it undoes the tracked changes, unless `pop_all` has been called."""

    def track(self, path: Path) -> None:
        """Remembers a path before it is made or changed. A file's content is kept in memory."""
        if path.is_file():
            self.callback(path.chmod, path.stat().st_mode)
            self.callback(path.write_bytes, path.read_bytes())
        elif not path.exists() and not path.is_symlink():
            self.track(path.parent)
            self.callback(_remove, path)

    def copy(self, source: Path, target: Path) -> None:
        self.track(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(0o600)
        shutil.copy(source, target)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # It was never made, or others have put files in it.
        path.rmdir() if path.is_dir() else path.unlink()
