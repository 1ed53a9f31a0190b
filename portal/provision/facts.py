"""What a host has said about itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Interface

from portal.provision import ProvisionError, addresses, files, hardware, record
from portal.provision.files import File
from portal.provision.hardware import Gpu, Shape
from portal.provision.record import Record


@dataclass(frozen=True, slots=True)
class Login:
    """On the first host. The dashboard's jobs run as this user."""

    user: str
    uid: int
    group: str
    gid: int
    home: str


@dataclass(frozen=True, slots=True)
class Peers:
    """What a host knows of the login, and of the other hosts."""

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
    shape: Shape
    memory_mib: int
    gpus: tuple[Gpu, ...]
    unusable_gpus: int
    interfaces: tuple[IPv4Interface, ...]
    packages: frozenset[str]
    release: str | None  # of the Slurm that it has, or else would get
    has_mysql_package: bool
    slurm_uid: int | None
    programs: Mapping[str, str]
    plugins: frozenset[str]
    running: frozenset[str]
    jobs: frozenset[str]
    files: Mapping[str, File] = field(repr=False)

    @property
    def record(self) -> Record | None:
        return record.read(self.files[files.RECORD]) if files.RECORD in self.files else None


def read(destination: str, answers: Mapping[str, bytes], asked_at: float) -> Facts:
    said = texts(answers)

    def get(key: str) -> str:
        return said.get(key, "")

    system = dict(re.findall(r'^(\w+)="?(.*?)"?$', get("os"), re.MULTILINE))
    shape = hardware.shape(get("cpus"), get("slurmd_shape"))
    memory = re.search(r"\d+", get("memory"))
    if not shape or not memory:
        raise ProvisionError(
            f"{destination}: lscpu and /proc/meminfo do not say what it has. Leave it out."
        )
    gpus, unusable = hardware.gpus(get("gpus"))
    packages = frozenset(get("packages").split())
    version = get("slurm_installed" if "slurmd" in packages else "slurm_offered")
    release = re.search(r"\d\d\.\d\d", version)
    modes = under("mode:", said)
    return Facts(
        destination=destination,
        identity=get("identity"),
        name=get("name").partition(".")[0],
        system=system.get("PRETTY_NAME", "an unknown system"),
        is_debian="debian" in f"{system.get('ID')} {system.get('ID_LIKE')}".split(),
        clock_ahead_s=int(said["time"]) - asked_at,
        systemd="systemd" in said,
        cgroups=said.get("cgroups"),
        shape=shape,
        memory_mib=hardware.usable_mib(int(memory[0])),
        gpus=gpus,
        unusable_gpus=unusable or (0 if gpus else len(get("nvidia_cards").split())),
        interfaces=addresses.read(get("addresses"), get("route"), get("bare_addresses")),
        packages=packages,
        release=release[0] if release else None,
        has_mysql_package=get("mysql_plugin")[:1].isdigit(),
        slurm_uid=number(said.get("slurm_uid")),
        programs=under("program:", said),
        plugins=frozenset(get("plugins").split()),
        running=frozenset(get("running").split()),
        jobs=frozenset(get("jobs").split()),
        files={path: File(answers[f"file:{path}"], *modes[path].split()) for path in modes},
    )


def texts(answers: Mapping[str, bytes]) -> dict[str, str]:
    return {key: value.decode(errors="replace") for key, value in answers.items()}


def under(prefix: str, said: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): said[key] for key in said if key.startswith(prefix)}


def number(text: str | None) -> int | None:
    return int(text) if text else None
