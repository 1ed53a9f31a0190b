"""This module reads the built-in suites and those in the instance's folder of suites."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from launcher.core.spec import Scalar, Section
from queues import text_files, toml

BUILT_IN = Path(__file__).parent / "files"
MAX_TESTS = 20
MAX_BYTES = 256 << 10
Title = Annotated[str, msgspec.Meta(min_length=1, max_length=40)]


class Test(Section, frozen=True, kw_only=True):
    title: Title
    template: str
    parameters: dict[str, Scalar] = {}
    targets: str | tuple[str, ...] = ()
    judged_by: str = ""  # the figure by which like nodes are compared
    pair_rounds: Annotated[int, msgspec.Meta(ge=0)] = 0  # with none, each node is tested alone
    min_gpus: Annotated[int, msgspec.Meta(ge=0)] = 0  # it does not apply to a node with fewer

    @property
    def typed_targets(self) -> str:
        return self.targets if isinstance(self.targets, str) else "\n".join(self.targets)


class Spec(Section, frozen=True, kw_only=True):
    title: Title
    summary: str = ""
    tests: Annotated[tuple[Test, ...], msgspec.Meta(min_length=1, max_length=MAX_TESTS)]


@dataclass(frozen=True)
class Suite:
    name: str
    text: str
    spec: Spec


@dataclass(frozen=True)
class Catalog:
    suites: dict[str, Suite]
    faults: dict[Path, str]


def load(own: Path) -> Catalog:
    """Loads all suites. One in `own` replaces a built-in one of the same name."""
    catalog = Catalog({}, {})
    for file in (*sorted(BUILT_IN.iterdir()), *sorted(own.glob("[!.]*"))):
        if file.suffix.lower() == ".toml":
            try:
                catalog.suites[file.stem] = _read(file)
            except ValueError as error:
                catalog.suites.pop(file.stem, None)
                catalog.faults[file] = f"{str(error).rstrip('.')}."
    return catalog


def _read(file: Path) -> Suite:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", file.stem):
        raise ValueError("Its name may hold only letters, digits, - and _, and at most 40")
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"It is larger than {MAX_BYTES >> 10} KiB")
        text = text_files.decode(file.read_bytes())
    except OSError as error:
        raise ValueError(f"It cannot be read: {error.strerror}") from error
    except UnicodeError as error:
        raise ValueError("It is not text. Save it as UTF-8") from error
    spec = msgspec.convert(toml.load(text), Spec)
    if len({test.title for test in spec.tests}) < len(spec.tests):
        raise ValueError("Two of its tests have the same title")
    return Suite(file.stem, text, spec)
