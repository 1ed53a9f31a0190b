"""This module reads [clusters.NAME.benchmarks], which says where software is installed."""

import re
from dataclasses import fields

from launcher.core.software import Software
from portal.config.tables import Table

_KEYS = tuple(field.name for field in fields(Software))


def parse(root: Table) -> dict[str, dict[str, Software]]:
    """Returns the settings by cluster and then by template, where "" stands for any other."""
    found = {}
    for cluster, table in root.tables("clusters", "alpha").items():
        general = table.table("benchmarks")
        general.allow((*_KEYS, "templates"))
        found[cluster] = {"": (usual := _read(general, Software()))}
        for name, own in general.tables("templates", "nccl-tests").items():
            own.allow(_KEYS)
            found[cluster][name] = _read(own, usual)
    return found


def _read(table: Table, usual: Software) -> Software:
    """Reads a section, whose lists and tables extend the usual ones and whose values win."""
    env = table.table("env")
    variables = env.all_texts(numbers=True)
    for name in variables:
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            env.fail(name, "cannot be the name of an environment variable.")
    programs = table.table("programs").all_texts()
    folder = table.text("program_folder")
    for key, path in {"program_folder": folder, **programs}.items():
        if path and "/" in path and not path.startswith("/"):
            table.fail(key, "is a path on the cluster, so write it in full, starting with /.")
    return Software(
        modules=(*usual.modules, *(m for text in table.texts("modules") for m in text.split())),
        setup=(*usual.setup, *table.texts("setup")),
        env={**usual.env, **variables},
        mpi=table.text("mpi") or usual.mpi,
        program_folder=folder or usual.program_folder,
        programs={**usual.programs, **programs},
        container_runtime=(
            table.choice("container_runtime", ("pyxis", "apptainer")) or usual.container_runtime
        ),
        container_image=table.text("container_image") or usual.container_image,
        container_mounts=(*usual.container_mounts, *table.texts("container_mounts")),
    )
