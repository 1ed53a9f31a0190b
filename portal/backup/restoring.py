"""This module restores a backup. It starts Django itself, once the configuration is in place."""

import contextlib
import json
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import django
from django.conf import settings
from django.core.management import CommandError
from django.db import Error, connection

from portal.backup import archive, undo
from portal.config import ConfigError, Home, tables
from portal.config.home import SECRETS
from portal.up import locks
from queues import text_files

VARIABLE = "NODEGLASS_DATABASE_URL"


def restore(file: Path) -> list[str]:
    """Returns what to tell the user. If it fails, the home is left as it was."""
    home = Home.locate(os.environ)
    if status := locks.running(home):
        raise CommandError(f"Nodeglass is running ({status}). Stop it first.")
    with undo.Undo() as changes:
        changes.track(home.path)
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with archive.unpacked(file, home.path) as folder:
            messages = _Restore(file, folder, home, changes).run()
        changes.pop_all()
    return messages


class _Restore:
    def __init__(self, file: Path, folder: Path, home: Home, changes: undo.Undo) -> None:
        self.file, self.home, self.changes = file, home, changes
        self.files, self.rows = folder / archive.HOME, folder / archive.ROWS
        self.database = home.path / "nodeglass.sqlite3"
        self.has_own_config = home.config_file.exists()
        # These homes belong to the instance that wrote the backup: this one, or its old one.
        self.earlier = [
            path for path in (home.path, archive.origin(folder)) if path and self._is_same(path)
        ]

    def run(self) -> list[str]:
        """Nothing that is in the home is replaced until the database is known to be empty."""
        secrets = {name: self._newest(name) for name in SECRETS}
        messages = list(self._add_files())
        self._start_django()
        from portal.backup import rows  # It needs Django's models.

        try:
            self._check_that_it_is_empty()
            if not settings.CONFIG.database_url:
                connection.close()
                self.changes.track(self.database)
            for name, source in secrets.items():
                if source.exists() and source != self.home.path / name:
                    self.changes.copy(source, self.home.path / name)
            for old_home in set(self.earlier) - {self.home.path}:
                for marker in (old_home / archive.REVOKED).glob("*"):
                    self.changes.copy(marker, self.home.path / archive.REVOKED / marker.name)
            messages += self._update_database_url()
            count, notes = rows.load(self.rows)
        except (Error, sqlite3.Error) as error:
            raise CommandError(f"Its rows could not be restored: {error}") from error
        finally:
            connection.close()
        if secrets["login-token"].parent != self.files:
            messages.append(
                "The login link was replaced after the backup, and the new one is kept."
            )
        return [f"Restored {count:,} rows into {self.home.path}.", *messages, *notes]

    def _is_same(self, path: Path) -> bool:
        return any(_read(path / name) == (_read(self.files / name) or b"") for name in SECRETS)

    def _newest(self, secret: str) -> Path:
        """Returns the copy of a secret to use. One that was replaced to end logins stays so."""
        saved = self.files / secret
        for path in self.earlier if secret != "sealing-key" else ():
            if _read(path / secret) not in (None, _read(saved)):
                return path / secret
        return saved

    def _add_files(self) -> Iterator[str]:
        for source in sorted(path for path in self.files.rglob("*") if path.is_file()):
            name = source.relative_to(self.files)
            target = self.home.path / name
            if not target.exists():
                self.changes.copy(source, target)
            elif str(name) not in SECRETS and target.read_bytes() != source.read_bytes():
                yield f"{target} differs from the backup's, and was kept."

    def _start_django(self) -> None:
        database = (self.database.name + suffix for suffix in ("", "-wal", "-shm", "-journal"))
        for name in (*SECRETS, *(() if self.database.exists() else database)):
            if not (self.home.path / name).exists():  # the settings are about to make it
                self.changes.track(self.home.path / name)
        try:
            django.setup()
        except ConfigError as error:
            if self.has_own_config:
                raise CommandError(f"{error} Then restore again.") from error
            raise CommandError(
                f"The backup's configuration does not work here. {error} Put that right and "
                f"restore again, or first write {self.home.config_file} yourself, which is then "
                f"kept. `tar -xOf {self.file} home/nodeglass.toml` prints the backup's."
            ) from error

    def _check_that_it_is_empty(self) -> None:
        from portal.backup import rows

        url, is_from_variable = settings.CONFIG.database_url, os.environ.get(VARIABLE, "").strip()
        is_from_backup = url and not is_from_variable and not self.has_own_config
        if (not url or is_from_backup) and not rows.is_empty(self.database if url else None):
            raise CommandError(
                f"The database {self.database} is in use, and nothing is overwritten. "
                "Set NODEGLASS_HOME to a new folder."
            )
        if not url:
            return
        try:
            problem = "" if rows.is_empty() else "is in use, and nothing is overwritten"
        except Error as error:
            problem = f"cannot be reached: {' '.join(str(error).split()).rstrip('.')}"
        if not problem:
            return
        if is_from_backup:
            source = "The nodeglass.toml in the backup"
            fix = (
                f"restore with {VARIABLE} set to its URL, which then takes the place of the "
                "backup's database_url"
            )
        elif is_from_variable:
            source, fix = VARIABLE, "set that variable to its URL"
        else:
            source, fix = str(self.home.config_file), "set database_url there to its URL"
        raise CommandError(
            f"{source} names the database {_without_login(url)}, which {problem}. "
            f"Make an empty database, and {fix}."
        )

    def _update_database_url(self) -> Iterator[str]:
        """Names the new database in the file, so that no later start uses the old one."""
        file, url = self.home.config_file, settings.CONFIG.database_url
        named = tables.read(file).text("database_url")
        if not named or not url or named == url:
            return
        if self.has_own_config:
            yield f"{file} names another database, so keep {VARIABLE} set, or change that."
            return
        line = re.compile(r"""^[ \t]*["']?database[-_]url["']?[ \t]*=.*$""", re.I | re.M)
        text = line.sub(
            lambda _: f"database_url = {json.dumps(url)}", text_files.decode(file.read_bytes()), 1
        )
        file.write_text(text, encoding="utf-8")
        yield f"database_url in {file} now names {_without_login(url)}."


def _read(file: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return file.read_bytes()
    return None


def _without_login(url: str) -> str:
    parts = urlsplit(url)
    return (
        f"{parts.path.lstrip('/')} on {unquote(parts.netloc.rpartition('@')[2]) or 'this machine'}"
    )
