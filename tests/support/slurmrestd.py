"""Real slurmrestd's replies, with what Slurm's commands said at the same moment.

After changing a request, record again: python -m tests.support.slurmrestd 22.05 24.11 26.05
"""

import base64
import functools
import gzip
import json
import re
import sys
import time
from urllib.parse import unquote

from queues.backends.http_client import HttpClient
from queues.backends.slurm.rest.api import Api
from queues.backends.slurm.rest.backend import RestBackend
from queues.backends.slurm.rest.tokens import parse
from queues.backends.slurm.text.backend import TextBackend
from tests.support import agreement, recordings
from tests.support.lab import Lab
from tests.support.machine import eventually

FOLDER = recordings.FOLDER / "slurmrestd"
NOT_FOUND = 404, b"Unable find requested URL. Please view /openapi/v3 for API reference."


def jwt(user="carol", lasts_s=3600, signature="c2lnbmF0dXJl"):
    claims = json.dumps({"exp": int(time.time()) + lasts_s, "sun": user}).encode()
    return (
        f"eyJhbGciOiJIUzI1NiJ9.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.{signature}"
    )


class FixedToken:
    path = "token"

    def __init__(self, secret):
        self.token = parse(secret.encode())

    def read(self):
        return self.token


def backend_on(wire, secret=None, **options):
    return RestBackend(Api(wire, FixedToken(secret or jwt()), 60), **options)


def _key(target):
    """The request, less what differs from call to call."""
    return re.sub(r"(_time=|step=)[^&]+(&step=[^&]+)*", r"\1", unquote(target))


@functools.cache
def recorded(version):
    return json.loads(gzip.decompress((FOLDER / f"{version}.json.gz").read_bytes()))


class Replies:
    """A wire. Tests may change `answers` to make slurmrestd say something else."""

    def __init__(self, answers):
        self.answers, self.asked = dict(answers), []

    @classmethod
    def of(cls, version):
        found = recorded(version)["rest"].items()
        return cls({key: (status, body.encode("latin-1")) for key, (status, body) in found})

    def get(self, target, headers, timeout_s):
        self.asked.append(target)
        key = _key(target)
        answer = self.answers.get(key) or self.answers.get(key.partition("?")[0], NOT_FOUND)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def keys(self, path):
        """Those of a path such as slurm/jobs, in any version."""
        pattern = re.compile("/" + path.replace("/", r"/v0\.0\.\d+/", 1) + r"(\?|$)")
        return [key for key in self.answers if pattern.match(key)]

    def say(self, path, answer):
        self.answers.update(dict.fromkeys(self.keys(path), answer))

    def edit(self, path, change):
        for key in self.keys(path):
            status, body = self.answers[key]
            change(reply := json.loads(body.decode(errors="replace")))
            self.answers[key] = status, json.dumps(reply).encode()


def text_twin(version):
    """The text backend, on the same moment of the same lab."""
    replay = recordings.Replay(version)
    found = recorded(version)["text"]
    replay.answers |= {key: text for key, (text, _) in found.items()}
    replay.refused = {key for key, (_, status) in found.items() if status}
    return TextBackend(replay)


class _Recorder(HttpClient):
    def __init__(self, lab):
        super().__init__(lab.rest_url)
        self.homes, self.answers = f"{lab.state}/home".replace("/", r"\/").encode(), {}

    def get(self, target, headers, timeout_s):
        status, body = super().get(target, headers, timeout_s)
        if status != 404:
            short = re.sub(rb"\n *", b"", body.replace(self.homes, rb"\/home"))
            self.answers[_key(target)] = status, short.decode("latin-1")
        return status, body


def _add_to_the_workload(lab):
    cores = "reservationname=cores users=bob nodes=gpu05 corecnt=2 starttime=now+5days duration=60"
    lab.run("scontrol", "create", "reservation", *cores.split())
    for options in (
        "-J shaped --hold --nice=50 -N2-3 -n6 -c3 --mem=0 -C epyc -x cpu03",
        "-J shaped-gpu --hold -p gpu --gpus=3 --cpus-per-gpu=2 --mem-per-gpu=8G",
        "-J array-cancelled --hold --array=1-5,9",
        "-J single-threads -N2 -c3 --threads-per-core=1",
    ):
        lab.submit("bob", *options.split())
    lab.run("scancel", "--name=array-cancelled")
    recordings.add_to_the_workload(lab)


def record(lab):
    wire, commands = _Recorder(lab), recordings.Recorder(lab)
    rest, text = backend_on(wire, lab.token("carol")), TextBackend(commands)
    eventually(lambda: agreement.steady(text, rest), 120)
    rest.unix_users(["alice"])
    rest.is_operator("portal")
    rest.recall([1, 2])
    FOLDER.mkdir(exist_ok=True)
    both = json.dumps({"rest": wire.answers, "text": commands.answers}).encode()
    (FOLDER / f"{lab.version}.json.gz").write_bytes(gzip.compress(both, mtime=0))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with Lab(f"{name}-record").started() as started:
            started.load()
            _add_to_the_workload(started)
            record(started)
