"""This module parses what the probe script reports about a host."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Interface

import msgspec

from portal.provision import ProvisionError, addresses, files, hardware
from portal.provision.files import File, Record
from portal.provision.hardware import CpuTopology, Gpu


@dataclass(frozen=True, slots=True)
class Login:
    """This is the Unix user on the first host, as whom the dashboard's jobs run."""

    user: str
    uid: int
    group: str
    gid: int
    home: str


@dataclass(frozen=True, slots=True)
class Peers:
    """This is what one host knows of the login user and of the other hosts."""

    uid: int | None
    uid_owner: str | None
    shares_runs: bool
    resolves: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    destination: str
    identity: str
    name: str
    system: str
    is_debian: bool
    clock_ahead_s: float
    systemd: bool
    cgroups: str | None
    shape: CpuTopology
    memory_mib: int
    gpus: tuple[Gpu, ...]
    unusable_gpus: int
    interfaces: tuple[IPv4Interface, ...]
    packages: frozenset[str]
    release: str | None  # the release of Slurm that it has, or would get
    has_mysql_package: bool
    slurm_uid: int | None
    programs: Mapping[str, str]
    plugins: frozenset[str]
    running: frozenset[str]
    jobs: frozenset[str]
    files: Mapping[str, File] = field(repr=False)

    @property
    def record(self) -> Record | None:
        try:
            return msgspec.json.decode(self.files[files.RECORD].data, type=Record)
        except (KeyError, msgspec.DecodeError, UnicodeDecodeError):
            return None


def read(destination: str, answers: Mapping[str, bytes], asked_at: float) -> Facts:
    output = defaultdict(str, texts(answers))
    system = dict(re.findall(r'^(\w+)="?(.*?)"?$', output["os"], re.MULTILINE))
    shape = hardware.shape(output["cpus"], output["slurmd_shape"])
    memory = re.search(r"\d+", output["memory"])
    if not shape or not memory:
        raise ProvisionError(
            f"{destination}: lscpu and /proc/meminfo do not say what it has. Leave it out."
        )
    gpus, unusable = hardware.gpus(output["gpus"])
    packages = frozenset(output["packages"].split())
    version = output["slurm_installed" if "slurmd" in packages else "slurm_offered"]
    release = re.search(r"\d\d\.\d\d", version)
    modes = under("mode:", output)
    return Facts(
        destination=destination,
        identity=output["identity"],
        name=output["name"].partition(".")[0],
        system=system.get("PRETTY_NAME", "an unknown system"),
        is_debian="debian" in f"{system.get('ID')} {system.get('ID_LIKE')}".split(),
        clock_ahead_s=int(output["time"]) - asked_at,
        systemd="systemd" in output,
        cgroups=output.get("cgroups"),
        shape=shape,
        memory_mib=hardware.usable_mib(int(memory[0])),
        gpus=gpus,
        unusable_gpus=unusable or (0 if gpus else len(output["nvidia_cards"].split())),
        interfaces=addresses.read(output["addresses"], output["route"], output["bare_addresses"]),
        packages=packages,
        release=release[0] if release else None,
        has_mysql_package=output["mysql_plugin"][:1].isdigit(),
        slurm_uid=number(output.get("slurm_uid")),
        programs=under("program:", output),
        plugins=frozenset(output["plugins"].split()),
        running=frozenset(output["running"].split()),
        jobs=frozenset(output["jobs"].split()),
        files={path: File(answers[f"file:{path}"], *modes[path].split()) for path in modes},
    )


def texts(answers: Mapping[str, bytes]) -> dict[str, str]:
    return {key: value.decode(errors="replace") for key, value in answers.items()}


def under(prefix: str, output: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): output[key] for key in output if key.startswith(prefix)}


def number(text: str | None) -> int | None:
    return int(text) if text else None
