"""python -m tests.fuzz [TARGET]... Needs the `fuzz` extra; see docs/reference/limits.md."""

import argparse
import collections
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris
import django

from tests.fuzz import mutations, rules

MAX_CPU_S = 3  # for one input, with the tracing that slows it
MAX_MEMORY = 1 << 30


class TooSlow(BaseException):
    pass


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("names", nargs="*", metavar="TARGET", help="by default, all")
    parser.add_argument("--seconds", type=int, default=20, help="of CPU, for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one input")
    asked = parser.parse_args()
    targets = _load(traced=not asked.replay)
    if unknown := set(asked.names) - set(targets):
        parser.error(f"there is no {min(unknown)}. Choose from: {', '.join(targets)}")
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    folder, findings = Path(tempfile.mkdtemp(prefix="nodeglass-findings-")), []
    for name in asked.names or targets:
        if asked.replay:
            print(
                name, "takes" if targets[name].check(asked.replay.read_bytes()) else "refuses", "it"
            )
        else:
            findings += _apart(name, targets[name], folder / name, asked)
    if not findings:
        shutil.rmtree(folder)
    return bool(findings)


def _load(*, traced):
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    with atheris.instrument_imports(["launcher", "portal", "queues"] if traced else ["nothing"]):
        django.setup()
        from tests.fuzz.targets import TARGETS
    return TARGETS


def _apart(name, target, folder, asked):
    """In a process of its own, since libFuzzer never returns."""
    (folder / "corpus").mkdir(parents=True)
    for number, seed in enumerate(target.seeds()):
        (folder / "corpus" / str(number)).write_bytes(seed)
    sys.stdout.flush()
    if not (child := os.fork()):
        os.dup2(os.open(folder / "log", os.O_WRONLY | os.O_CREAT), 2)
        try:
            _fuzz(target, folder, asked)
        finally:
            traceback.print_exc()
            os._exit(1)
    _, status = os.waitpid(child, 0)
    findings = sorted(folder.glob("found-*")) or [folder / "log"] * bool(status)
    for finding in findings:
        print(f"  {finding}")
    return findings


def _fuzz(target, folder, asked):
    outcomes = collections.Counter()

    def check(data):
        if time.process_time() > asked.seconds:  # libFuzzer would count time on the clock
            print(f"{folder.name}: {outcomes.total():,} runs, {outcomes[True]:,} taken", flush=True)
            os._exit(0)
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_S)
        try:
            outcomes[target.check(data)] += 1
        except (Exception, TooSlow) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            if not (file := folder / f"found-{rules.place_of(error)}").exists():
                file.write_bytes(data)
                print(file.name, *traceback.format_exception(error), file=sys.stderr, flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)

    def mutate(data, most, seed):
        if seed % 2:
            return atheris.Mutate(data, most)
        return mutations.mutate(data, random.Random(seed))[:most]

    signal.signal(signal.SIGPROF, _give_up)
    flags = [f"-seed={asked.seed}", f"-artifact_prefix={folder}/found-"]
    flags += [f"-max_len={mutations.MAX_LENGTH}"]
    flags += ["-timeout=120", "-report_slow_units=120"]  # for a loop that no signal breaks
    atheris.Setup(["fuzz", str(folder / "corpus"), *flags], check, custom_mutator=mutate)
    atheris.Fuzz()


def _give_up(*_):
    raise TooSlow


if __name__ == "__main__":
    sys.exit(main())
