"""This module installs enroot and pyxis, which neither Debian nor Ubuntu packages."""

from portal.provision.facts import Facts
from portal.provision.hosts import Host

ENROOT = "4.1.2"
PYXIS = "0.24.0"
PACKAGES = ("ca-certificates", "curl", "gcc", "git", "libc6-dev", "libslurm-dev", "make")
_ENROOT_RELEASE = f"https://github.com/NVIDIA/enroot/releases/download/v{ENROOT}"
_PYXIS_SOURCE = ("https://github.com/NVIDIA/pyxis", "107519944221822ea1dace4db8e7234b2eaa4cd5")


def plugin(release: str | None) -> str:
    return f"/usr/local/lib/nodeglass/pyxis-{PYXIS}-slurm-{release or 'VERSION'}.so"


def missing(node: Facts) -> tuple[str, ...]:
    present = {
        "enroot": "enroot" in node.programs,
        "pyxis": plugin(node.release).rpartition("/")[2] in node.plugins,
    }
    return tuple(name for name in present if not present[name])


def install(host: Host, node: Facts, part: str) -> None:
    arguments = {
        "enroot": (_ENROOT_RELEASE, ENROOT),
        "pyxis": (*_PYXIS_SOURCE, plugin(node.release)),
    }
    host.run(f"installing {part} from GitHub", part, *arguments[part], timeout_s=1800)
