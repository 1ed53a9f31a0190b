"""This module puts files back as they were if a restore fails."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path


class Undo:
    def __init__(self) -> None:
        self._new: list[Path] = []
        self._old: dict[Path, tuple[bytes, int]] = {}

    def track(self, path: Path) -> None:
        """Remembers a path before it is made or changed. A file's content is kept in memory."""
        if path in self._new or path in self._old:
            return
        if path.is_file():
            self._old[path] = path.read_bytes(), path.stat().st_mode
        elif not path.exists() and not path.is_symlink():
            self.track(path.parent)
            self._new.append(path)

    def copy(self, source: Path, target: Path) -> None:
        self.track(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(0o600)
        shutil.copy(source, target)

    def run(self) -> None:
        for path, (data, mode) in self._old.items():
            path.write_bytes(data)
            path.chmod(mode)
        for path in reversed(self._new):
            with contextlib.suppress(OSError):  # It was never made, or others have put files in it.
                path.rmdir() if path.is_dir() else path.unlink()


@contextlib.contextmanager
def on_failure() -> Iterator[Undo]:
    undo = Undo()
    try:
        yield undo
    except BaseException:
        undo.run()
        raise
