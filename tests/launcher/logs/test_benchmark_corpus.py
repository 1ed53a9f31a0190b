"""Other people's logs, with model-labelled statuses and figures."""

import json
import os
from pathlib import Path
from statistics import median

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS

pytestmark = pytest.mark.corpus

FOLDER = Path(os.environ.get("NODEGLASS_CORPUS", ""), "benchmark-output")
READER_OF = {name: [name] for name in READERS} | {
    "nccl-pairwise": ["nccl-tests"],
    "failures": list(READERS),
}
NOT_LOGS = {"nanotron-config"}


def cases():
    if not os.environ.get("NODEGLASS_CORPUS"):
        return [pytest.param(*[None] * 3, marks=pytest.mark.skip("NODEGLASS_CORPUS is not set"))]
    found = [
        pytest.param(index.parent / name, reader, case, id=f"{index.parent.name}/{name}-{reader}")
        for index in sorted(FOLDER.glob("*/expected.json"))
        if index.parent.name not in NOT_LOGS
        for name, case in json.loads(index.read_text()).items()
        for reader in READER_OF.get(index.parent.name, ["unknown"])
    ]
    assert found
    return found


def read(file):
    return file.read_bytes().decode(errors="replace")


def comparable(file, found):
    """What was found, under the names that the corpus uses."""
    if file.parent.name == "nccl-pairwise":
        tests = found.details["tests"]
        averages = {test["test"]: test.get("avg_busbw_gb_s") for test in tests}
        return {"pair": tests[0]["host_names"], "avg_busbw_gb_s": averages}
    return {"failed_node": found.failed_node, "iterations": 0, **found.details}


def assert_holds(found, expected, where):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where}.{key} was not read"
            assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for n, (one, other) in enumerate(zip(found, expected, strict=True)):
            assert_holds(one, other, f"{where}[{n}]")
    else:
        assert found == expected, where


@pytest.mark.parametrize(("file", "reader", "case"), cases())
def test_real_log_gives_its_status_and_figures(file, reader, case):
    assert set(case) <= {"source", "taken", "status", "figures", "note"}
    log = read(file)
    found = diagnose(log, READERS[reader], {})
    if reader == "torch-collectives" and case["status"] == "ok" and "nodeglass-" not in log:
        assert (found.status, found.figures) == ("invalid", {}), "it is another script's table"
        return
    assert found.status == case["status"].replace("excerpt", "incomplete"), found.message
    assert_holds(comparable(file, found), case["figures"], "figures")
    assert bool(found.message) == (found.status != "ok")
    assert found.figures or found.status != "ok"


@pytest.mark.parametrize(("file", "reader", "case"), cases())
def test_real_log_reads_the_same_with_labels_and_crlf(file, reader, case):
    log = read(file)
    dressed = "\ufeff" + "".join(f" 3: {line}\r\n" for line in log.split("\n"))
    if log.lstrip().startswith("0: "):
        dressed = log.replace("\n", "\r\n")
    plain, other = (diagnose(one, READERS[reader], {}) for one in (log, dressed))
    assert (other.status, other.figures) == (plain.status, plain.figures)


@pytest.mark.skipif(not os.environ.get("NODEGLASS_CORPUS"), reason="NODEGLASS_CORPUS is not set")
def test_pairwise_logs_give_each_host_its_median():
    expected = json.loads((FOLDER / "nccl-pairwise" / "per-host.json").read_text())
    by_host, failed = {}, []
    for file in sorted((FOLDER / "nccl-pairwise").glob("*.txt")):
        found = diagnose(read(file), READERS["nccl-tests"], {"collective": "sendrecv"})
        hosts = found.details["tests"][0]["host_names"]
        if found.status != "ok":
            failed.append(hosts)
            continue
        for host in hosts:
            by_host.setdefault(host, []).append(found.figures["avg_busbw_gb_s"])
    assert failed == expected["failed_pairs"]
    medians = {host: median(rates) for host, rates in by_host.items()}
    assert medians == pytest.approx(expected["median_by_host"], abs=0.0051)
