"""The cluster's section of nodeglass.toml. It is appended, so every other byte stays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from portal.provision import ProvisionError
from queues import text_files, toml


@dataclass(frozen=True)
class Declaration:
    file: Path
    ssh: str | None
    ssh_config: str | None

    def existing(self) -> str | None:
        """The name of the section that leads to this host already."""
        for name, section in _clusters(self._text())[1].items():
            keys = {key.lower().replace("-", "_"): value for key, value in section.items()}
            # With either of these, it is some other Slurm on the same machine.
            if keys.get("ssh") == self.ssh and not keys.keys() & {"slurm_conf", "slurm_bin"}:
                return str(name)
        return None

    def section(self, name: str) -> str:
        """Raises unless it can be added."""
        text = self._text()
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
        text = self._text()
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        section = self.section(name)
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

    def _text(self) -> str:
        return text_files.decode(self._data())


def _clusters(text: str) -> tuple[str, Mapping[str, Any]]:
    """And the heading, in the letter case in which it was typed."""
    found = (pair for pair in toml.load(text).items() if pair[0].lower() == "clusters")
    return next(found, ("clusters", {}))
