"""A cluster's settings name the modules, programs and containers that benchmarks use there."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Software:
    modules: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()  # commands
    env: Mapping[str, str] = field(default_factory=dict)
    mpi: str = ""  # srun's --mpi
    program_folder: str = ""
    programs: Mapping[str, str] = field(default_factory=dict)
    container_runtime: str = "pyxis"
    container_image: str = ""
    container_mounts: tuple[str, ...] = ()

    def program(self, name: str, folder: str | None = None) -> str:
        """Looks for a program in the user's folder, then the site's, and then on the PATH."""
        if not folder and name in self.programs:
            return self.programs[name]
        return posixpath.join(folder or self.program_folder, name)
