"""Files that people bring: configurations, templates, logs and archives."""

import functools
import io
import itertools
import os
import re
import tarfile
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path, PurePosixPath

from launcher.core import (
    archives,
    expressions,
    figures,
    inputs,
    points,
    script,
    template,
    yaml_configs,
)
from launcher.core.dry_run import NODE
from launcher.core.software import Software
from launcher.core.spec import SWEPT
from portal.config import loader
from portal.config.tables import ConfigError
from queues import text_files
from tests.fuzz.rules import ROOT, Target, assert_storable, must, on_bytes, on_text, outside
from tests.launcher.logs.samples import GOOD
from tests.support.templates import BUILT_IN

_TRAINING = BUILT_IN["training"]
_NAMES = {"nodes": 2, "tasks": 8, "size": 1.5, "name": "a", "node": NODE, "config": {"a": {"b": 2}}}
_FORMULAS = (
    "node_count(tasks, node.gpus, 2) * grid_rows(12) // max(divisors(nodes))",
    "stages_with_work(2, 16, 100, 300) ** 2 + ceil(sqrt(size)) % 3",
    "whole(config, 'a.b', 1) if setting(config, 'c', none) else write_bytes(4096) | upper ~ name",
)
_FAILURES = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***\n"
    "srun: error: Node failure on n2\n[rank1]: torch.OutOfMemoryError: CUDA out of memory.\n"
    " 1: Traceback (most recent call last):\n[1,0]<stderr>:ValueError: 3\n"
)
_ASKED = dict.fromkeys(("nodes", "tasks", "max_size", "world_size", "batch_tokens", "bs"), 4096)


@functools.cache
def _home():
    home = tempfile.mkdtemp(dir=os.environ["NODEGLASS_HOME"])  # which the tests' settings remove
    Path(home, "secret").write_text("s")
    return home


def _configuration(data):
    Path(_home(), "nodeglass.toml").write_bytes(data)
    loader.load({"NODEGLASS_HOME": _home(), "PATH": ""})


def _examples():
    names = ("configuration.md", "reference/logins.md")
    pages = ((ROOT / "docs" / name).read_text() for name in names)
    found = (block for page in pages for block in re.findall(r"(?s)```toml\n(.*?)```", page))
    return [re.sub(r'(?<=_file = )".*"', '"secret"', block).encode() for block in found]


def _run(chosen, typed):
    """As far as a preview goes."""
    parameters = chosen.spec.parameters
    read = {
        n: inputs.read(one, typed.get(n, inputs.as_typed(one))) for n, one in parameters.items()
    }
    given = {"node": NODE, "program": Software().program}
    tried = must(list, itertools.islice(points.expand(chosen, read, lambda _: given), 5))
    for point in tried:
        assert_storable([point.values, point.refusal, point.warnings], most=20_000)
    fixed = {name: read[name] for name, one in parameters.items() if one.type not in SWEPT}
    for point in [point for point in tried if not point.refusal][:1]:
        return script.render(chosen, fixed | point.values, Software(), "/run", "/home")
    return False


def _template(text):
    spec, _, job = text.partition("\n---\n")
    chosen = template.build("own", {template.SPEC: spec, template.SCRIPT: job})
    assert_storable([chosen.spec.title, [one.label for one in chosen.spec.figures.values()]])
    return _run(chosen, {})


def _templates():
    both = ((one.files[template.SPEC], one.files[template.SCRIPT]) for one in BUILT_IN.values())
    return ["\n---\n".join(pair) for pair in both]


def _formula(text):
    expressions.names_in_expression(text)
    expressions.evaluate(text, _NAMES)


def _yaml(text):
    config = yaml_configs.load(text)
    written = must(yaml_configs.dump, config, {})
    assert len(written) < 40 * yaml_configs.MAX_CHARACTERS
    return _run(_TRAINING, {"config": text})


def _configs():
    shared = "base: &a {x: [1, 2.5e-3, 1:30]}\nmore: {<<: *a, at: 2025-01-01, s: !!set {a}}\n"
    ours = _TRAINING.spec.parameters["config"].default
    theirs = outside("benchmark-output/nanotron-config/*.yaml")
    return [ours, ours + shared, *(file.read_text() for file in theirs)]


def _logs(reader):
    spec = next(one.spec for one in BUILT_IN.values() if one.spec.reader == reader)

    def check(data):
        log = text_files.decode(data, "replace")
        asked, state = ((_ASKED, "COMPLETED"), ({}, "FAILED"), ({}, None))[len(data) % 3]
        assert_storable(asdict(figures.parse_log(spec, log, asked, state)))
        return True

    def seeds():
        theirs = (*outside(f"benchmark-output/{reader}/*"), *outside("benchmark-output/failures/*"))
        ours = (GOOD[reader].encode(), (GOOD[reader] + _FAILURES).encode())
        return [*ours, *(file.read_bytes() for file in theirs if file.name != "expected.json")]

    return Target(check, seeds)


def _archive(data):
    if not data.startswith(b"PK"):
        data = _with_checksums(data)
    files = archives.read([("a.zip" if data.startswith(b"PK") else "a.tar", data)])
    paths = {PurePosixPath(file.path) for file in files}
    assert sum(len(file.data) for file in files) <= archives.MAX_BYTES
    assert not any(path.is_absolute() or ".." in path.parts for path in paths)
    assert paths.isdisjoint(parent for path in paths for parent in path.parents)
    again = must(archives.unpack, must(archives.pack, files))
    assert [file.path for file in again] == [file.path for file in files]


def _with_checksums(tar):
    """Or hardly any changed header would be read."""
    blocks = [tar[at : at + 512] for at in range(0, len(tar), 512)]
    for at, block in enumerate(blocks):
        if block[257:262] == b"ustar":
            total = sum(block[:148]) + 8 * ord(" ") + sum(block[156:])
            blocks[at] = block[:148] + b"%06o\0 " % total + block[156:]
    return b"".join(blocks)


def _archives():
    files = {"w/run.sh": b"#!/bin/sh\r\n", "w/é/" + "x" * 100: b"1 2", "w/a": b"", "w/b/c": b"3"}
    found = []
    for mode, form in (("w", "PAX"), ("w", "GNU"), ("w:xz", "PAX"), ("w:bz2", "PAX")):
        buffer, form = io.BytesIO(), getattr(tarfile, f"{form}_FORMAT")
        with tarfile.open(fileobj=buffer, mode=mode, format=form) as tar:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                tar.addfile(entry, io.BytesIO(data))
        found.append(buffer.getvalue()[:5120])
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, method)
        found.append(buffer.getvalue())
    return found


TARGETS = {
    "configuration": on_bytes(_configuration, _examples, ConfigError),
    "template": on_text(_template, _templates),
    "formulas": on_text(_formula, lambda: _FORMULAS),
    "yaml": on_text(_yaml, _configs),
    "archives": on_bytes(_archive, _archives),
    **{f"log-{reader}": _logs(reader) for reader in GOOD},
}
