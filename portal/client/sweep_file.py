"""This module reads a sweep's YAML file, which has the keys of the API's request."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from launcher.core import archives, yaml_configs
from portal.client import ClientError
from queues import text_files

Upload = Callable[[str, bytes], int]  # from a file's name and bytes to the id that it gets


class _TextLoader(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> Any:
        is_null = not node.style and node.value in ("~", "null", "Null", "NULL")
        return "" if is_null else super().construct_scalar(node)


def _bytes(file: Path, most: int) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(most + 1)
    except OSError as error:
        raise ClientError(f"{file} cannot be read: {error.strerror}.") from error
    if len(data) > most:
        raise ClientError(f"{file} is larger than {most >> 10:,} KiB.")
    return data


def _text(file: Path) -> str:
    try:
        return text_files.decode(_bytes(file, yaml_configs.MAX_CHARACTERS))
    except UnicodeError as error:
        raise ClientError(f"{file} is not text. Save it as UTF-8.") from error


def read(file: Path) -> dict[str, Any]:
    """Reads every value as text, since YAML would make 1:30:00 a number, and `no` false."""
    try:
        yaml_configs.load(text := _text(file))
    except ValueError as error:
        raise ClientError(f"{file}: {error}") from error
    body = {}
    for typed, value in yaml.load(text, _TextLoader).items():
        if (key := typed.lower().replace("-", "_")) in body:
            raise ClientError(f"{file} sets {key[:40]} twice. Remove one.")
        if value:
            body[key] = value
    if not isinstance(body.get("template"), str):
        raise ClientError(f"{file} names no template. Add a line like `template: node-check`.")
    if not isinstance(body.get("parameters", {}), dict):
        raise ClientError(f"{file}: under `parameters:` go indented lines like `nodes: [1, 2]`.")
    return body


def with_files(body: dict[str, Any], folder: Path, upload: Upload) -> dict[str, Any]:
    """Replaces `{file: PATH}` by that file's text, and `{upload: PATH}` by an upload's id."""
    parameters = dict(body.get("parameters", {}))
    for name, value in parameters.items():
        match value:
            case {"file": str(path)} if len(value) == 1:
                parameters[name] = _text(folder / path)
            case {"upload": str(path)} if len(value) == 1:
                parameters[name] = upload(*_packed(folder / path))
            case dict():
                raise ClientError(
                    f"{name} must be a value, a list, a block of text after `|`, "
                    "{file: PATH} or {upload: PATH}."
                )
    return {**body, "parameters": parameters}


def _packed(path: Path) -> tuple[str, bytes]:
    if not path.is_dir():
        return path.name, _bytes(path, archives.MAX_BYTES)
    try:
        return "files.zip", archives.pack_folder(path)
    except (ValueError, OSError) as error:
        raise ClientError(f"{path}: {error}") from error
