"""This module appends the cluster's section to nodeglass.toml, and changes no other byte."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portal.provision import ProvisionError
from queues import text_files, toml


@dataclass(frozen=True)
class ConfigSection:
    file: Path
    ssh: str | None
    ssh_config: str | None

    def existing(self) -> str | None:
        """Returns the name of a section that already leads to this host."""
        for name, section in _clusters(self._file_text())[1].items():
            keys = {key.lower().replace("-", "_"): value for key, value in section.items()}
            # With either of these, it is some other Slurm on the same machine.
            if keys.get("ssh") == self.ssh and not keys.keys() & {"slurm_conf", "slurm_bin"}:
                return str(name)
        return None

    def text(self, name: str) -> str:
        """Returns the text of the section, or raises if it cannot be added."""
        text = self._file_text()
        heading, declared = _clusters(text)
        values = {"ssh": self.ssh, "ssh_config": self.ssh_config}
        section = f"[{heading}.{name}]\n" + "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
            for key, value in values.items()
            if value
        )
        if name in declared:
            raise ProvisionError(
                f"{self.file} has a cluster {name} that is reached in another way. Write the first "
                "host as it is there, rename that section, or give a new cluster another --name."
            )
        try:
            toml.load(f"{text}\n{section}")
        except ValueError as error:
            raise ProvisionError(
                f"No section can be added to {self.file}. Write its clusters as [clusters.NAME]."
            ) from error
        return section

    def add(self, name: str) -> None:
        text = self._file_text()
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        section = self.text(name)
        added = (gap + section).replace("\n", "\r\n" if b"\r\n" in self._data() else "\n")
        try:
            with self.file.open("ab") as stream:
                stream.write(added.encode())
        except OSError as error:
            raise ProvisionError(
                f"The cluster works, but {self.file} cannot be written: {error.strerror}. "
                "Add these lines to it yourself:",
                *section.splitlines(),
            ) from error

    def _data(self) -> bytes:
        return self.file.read_bytes() if self.file.exists() else b""

    def _file_text(self) -> str:
        return text_files.decode(self._data())


def _clusters(text: str) -> tuple[str, Mapping[str, Any]]:
    """Returns the heading `clusters` in the letter case that it was typed in, and its sections."""
    found = (pair for pair in toml.load(text).items() if pair[0].lower() == "clusters")
    return next(found, ("clusters", {}))
