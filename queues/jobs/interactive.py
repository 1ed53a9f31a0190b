"""This module writes the commands for working in a job by hand."""

import re
import shlex
from typing import NamedTuple

from queues import text_files
from queues.models import Job
from queues.scheduler import hostlist

_ADDRESS = re.compile(
    r"(?P<scheme>https?)://(?P<host>[A-Za-z0-9][\w.-]{0,200}|\[::1?\]):(?P<port>[0-9]{2,5})"
    r"(?P<rest>/[\w./?=&%~-]{0,300})?"
)
_SERVERS = {
    "Jupyter": re.compile(r"(Server|Notebook|Lab)App\]|^\s+(or )?https?://\S+[?&]token="),
    "TensorBoard": re.compile(r"^TensorBoard \S+ at "),
}
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_ANY_ADDRESS = ("0.0.0.0", "[::]")
# salloc and srun refuse these options of sbatch's.
_ONLY_OF_BATCH = re.compile(r"--(array|batch|ignore-pbs|(no-)?requeue|wait-all-nodes)(=|$)")


class Tunnel(NamedTuple):
    server: str
    command: str
    url: str  # to open once the command runs


def allocating(flags: str) -> list[str]:
    """Returns the commands that ask for the same as these flags of sbatch do, with a shell."""
    words = [word for word in shlex.split(flags) if not _ONLY_OF_BATCH.match(word)]
    lines = ["salloc", *words], ["srun", "--pty", *words, "bash", "-l"]
    return [shlex.join(line) for line in lines[: 1 if ":" in words else 2]]


def shell_in(job: Job) -> str:
    """The shell overlaps, or it would wait for the job's own steps to give up their CPUs."""
    return f"srun --jobid={job.job_id} --overlap --nodes=1 --ntasks=1 --pty bash -l"


def tunnels(job: Job, log: str, destination: str) -> list[Tunnel]:
    """Finds servers by the addresses that they print. `destination` is the login host, for ssh."""
    printed: dict[tuple[str, int], list[re.Match[str]]] = {}
    for line in text_files.without_escapes(log).splitlines():
        if "://" in line and (found := _ADDRESS.search(line := line[:2000])):
            line = re.sub(r"^ *[0-9]+: ", "", line)  # srun --label
            for server in (name for name, mark in _SERVERS.items() if mark.search(line)):
                printed.setdefault((server, int(found["port"])), []).append(found)
    nodes = hostlist.expand(job.nodelist)
    servers = [(*key, found) for key, found in printed.items() if 0 < key[1] < 65536 and nodes]
    return [_tunnel(*server, nodes, destination) for server in servers[-4:]]


def _tunnel(
    server: str, port: int, printed: list[re.Match[str]], nodes: list[str], destination: str
) -> Tunnel:
    """A server that listens only to its own node is reached by logging in to that node."""
    outer = [one["host"] for one in printed if one["host"] not in _LOOPBACK]
    host = next((one for one in outer if one not in _ANY_ADDRESS), nodes[0])
    if outer:
        words = ["-L", f"{port}:{host}:{port}", destination]
    else:
        words = ["-L", f"{port}:localhost:{port}", "-J", destination]
        words.append(f"{destination.removeprefix('ssh://').rpartition('@')[0]}@{host}".lstrip("@"))
    best = max(reversed(printed), key=lambda one: "token=" in (one["rest"] or ""))
    url = f"{best['scheme']}://localhost:{port}{best['rest'] or '/'}"
    return Tunnel(server, shlex.join(["ssh", "-N", *words]), url)
