"""This module reads typed values from TOML, with errors that name the file, the key and the fix."""

import difflib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import SplitResult, urlsplit

from queues import text_files, toml, units

MAX_BYTES = 1 << 20


class ConfigError(Exception):
    pass


class Table:
    """This is one section of the file. Its keys are found in any letter case, and with - for _."""

    def __init__(self, file: Path, path: str, values: Mapping[str, Any]) -> None:
        self.file = file
        self._path = path
        self._values = values

    def allow(self, keys: Collection[str]) -> None:
        seen = set()
        for typed in self._values:
            key = _plain(typed)
            if key in seen:
                self.fail(typed, "is set twice. Remove one.")
            if key not in keys:
                close = difflib.get_close_matches(key, keys, n=1, cutoff=0.7)
                fix = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(keys)}."
                self.fail(typed, f"is not a setting here. {fix}")
            seen.add(key)

    def fail(self, key: str, problem: str) -> NoReturn:
        raise ConfigError(f"{self.file}: {self._path}{key} {problem}")

    def text(self, key: str) -> str | None:
        value = self._get(key)
        if value is None:
            return None
        if not isinstance(value, str):
            self.fail(key, f'must be text in quotes, like {key} = "...".')
        if not value.strip():
            self.fail(key, "is empty. Give it a value, or remove the line.")
        if not value.strip().isprintable():
            self.fail(key, "holds a line break or another invisible character. Type it again.")
        return value.strip()

    def has(self, key: str) -> bool:
        return self._get(key) is not None

    def texts(self, key: str) -> tuple[str, ...]:
        """Reads a list of texts, or one text alone."""
        value = self._get(key)
        values = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(one, str) and one.strip() for one in values):
            self.fail(key, f'must be a list of texts, like {key} = ["...", "..."].')
        return tuple(one.strip() for one in values)

    def all_texts(self, *, numbers: bool = False) -> dict[str, str]:
        """Returns every key as it was typed, for a section whose keys are the user's own."""
        values = {k: str(v) if numbers and type(v) is int else v for k, v in self._values.items()}
        for key, value in values.items():
            if not isinstance(value, str) or not value.strip():
                self.fail(key, "must be text in quotes. A key with a dot in it needs quotes too.")
        return {key: value.strip() for key, value in values.items()}

    def whole_number(self, key: str, least: int) -> int | None:
        value = self._get(key)
        if value is not None and (type(value) is not int or value < least):
            self.fail(key, f"must be a whole number from {least} up, without quotes.")
        return value

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        value = self.text(key)
        if value and value.lower() not in choices:
            self.fail(key, f'is "{value}". Use one of: {", ".join(choices)}.')
        return value and value.lower()

    def choices(self, key: str, choices: Collection[str]) -> tuple[str, ...]:
        """Reads a list of choices, which may also be separated by commas as in slurm.conf."""
        chosen = {one.strip().lower() for text in self.texts(key) for one in text.split(",")}
        if unknown := chosen.difference(choices):
            fix = f"Use [] for none, or some of: {', '.join(sorted(choices))}."
            self.fail(key, f"holds {min(unknown)}. {fix}")
        return tuple(sorted(chosen))

    def duration_s(self, key: str) -> int | None:
        value = self._get(key)
        if value is None:
            return None
        if not isinstance(value, str) or value.strip().isdigit():
            self.fail(key, f'needs a unit, like {key} = "90s" or "2h".')
        try:
            return units.read_duration_s(value)
        except ValueError as error:
            self.fail(key, f"cannot be read. {error}")

    def local_path(self, key: str, *, must_exist: bool = True) -> str | None:
        """Reads the path of a file or folder on this machine, relative to the configuration."""
        value = self.text(key)
        if value is None:
            return None
        path = self.file.parent / os.path.expanduser(value)  # noqa: PTH111 (keeps an unknown ~name)
        if must_exist and not os.access(path, os.R_OK):
            self.fail(key, f"names {path}, which does not exist or cannot be read. Correct it.")
        return str(path)

    def secret(self, key: str) -> str:
        """Returns the content of the file that the key names, or "" without the key."""
        if not (path := self.local_path(key)):
            return ""
        try:
            secret = Path(path).read_text("utf-8-sig").strip()
        except (OSError, UnicodeDecodeError) as error:
            self.fail(key, f"cannot be read as text: {error}.")
        return secret or self.fail(key, f"names {path}, which is empty.")

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = self._get(key)
        if not isinstance(value, bool | None):
            self.fail(key, "must be true or false, without quotes.")
        return default if value is None else value

    def table(self, key: str) -> "Table":
        values = self._get(key)
        if not isinstance(values, dict | None):
            self.fail(key, f"must be a section, starting with the line [{key}].")
        return Table(self.file, f"{self._path}{key}.", values or {})

    def tables(self, key: str, example: str) -> dict[str, "Table"]:
        group = self._get(key)
        if group is None:
            return {}
        if not isinstance(group, dict) or not all(isinstance(v, dict) for v in group.values()):
            like = f"[{self._path}{key}.{example}]"
            self.fail(key, f"must hold named sections, each starting like {like}.")
        path = self._path + key
        return {name: Table(self.file, f"{path}.{name}.", values) for name, values in group.items()}

    def _get(self, key: str) -> Any:
        return next((value for typed, value in self._values.items() if _plain(typed) == key), None)


def _plain(key: str) -> str:
    return key.lower().replace("-", "_")


def split_http_url(url: str) -> SplitResult | None:
    """Returns the parts of an http or https URL, or None if the text is anything else."""
    parts = split_url(url) if url.isascii() and " " not in url else None
    return parts if parts and parts.hostname and parts.scheme in ("http", "https") else None


def split_url(url: str) -> SplitResult | None:
    """Returns the parts of a URL, or None if its host or its port is malformed."""
    try:
        parts = urlsplit(url)
        return parts if parts.port != 0 else None
    except ValueError:
        return None


def read(file: Path) -> Table:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return Table(file, "", {})
    except OSError as error:
        raise ConfigError(f"{file} cannot be read: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{file} is larger than 1 MiB, so is probably not the file you meant.")
    try:
        return Table(file, "", toml.load(text_files.decode(data)))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{file}: line {line} is not UTF-8. Save the file as UTF-8.") from error
    except ValueError as error:
        raise ConfigError(f"{file}: {error}.") from error
