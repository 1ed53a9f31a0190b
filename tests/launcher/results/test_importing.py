"""Files that are imported are read whole and as what they are, or refused with the cause."""

import bz2
import gzip
import io
import json
import lzma
import random
import zipfile

import pytest

from launcher import catalog
from launcher.models import Run, Sweep
from launcher.results import imports, template_detection
from tests.launcher.logs import samples
from tests.support.nccl_logs import nccl
from tests.support.pages import Page

NODE_CHECK = "memory_copy: 1 GB/s\n" + "".join(
    f"{name}: 9 MB/s\n" for name in ("cpu_one", "cpu_all", "disk_write", "disk_read")
)
LOGS = {name.replace("nanotron", "training"): log for name, log in samples.GOOD.items()}
PACKED = gzip.compress(nccl().encode(), mtime=0)


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("template", [*LOGS, "node-check"])
def test_the_preset_choice_recognises_the_template(send_logs, visit, template):
    preset = visit("/results/import/").attributes("#id_template option", "value")[0]
    send_logs({"a.log": LOGS.get(template, NODE_CHECK)}, template=preset)
    assert (Sweep.objects.get().template_name, Run.objects.get().state) == (template, "succeeded")


@pytest.mark.parametrize(
    ("logs", "template", "problem"),
    [
        ({"a": "hello"}, "", "Choose how to read them."),
        ({"a": nccl(), "b": samples.osu()}, "", "a looks like NCCL tests. b looks like OSU"),
        ({"a": nccl()}, "node-check", "Node check finds nothing in them. a looks like NCCL tests."),
        ({"a.gz": PACKED[:-20]}, "", "a.gz is damaged"),
        ({"a.png": random.Random(1).randbytes(5000)}, "nccl-tests", "a.png is not text in UTF-8"),
        ({"a.zst": b"\x28\xb5\x2f\xfd" + b"x" * 50}, "nccl-tests", "a.zst is not text in UTF-8"),
        ({"a.txt": "one\n".encode("utf-16")}, "nccl-tests", "a.txt is not text in UTF-8"),
        ({"a.log": zipped(a=nccl())}, "nccl-tests", "a.log is not text in UTF-8"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(send_logs, logs, template, problem):
    page = Page(send_logs(logs, template=template, title="T"))
    assert problem in page.text("main")
    assert page.attributes("#id_title", "value") == ["T"]
    assert not Sweep.objects.exists()


def test_a_run_that_failed_before_any_output_can_be_imported(imported):
    assert imported({"a": "CUDA out of memory"}).runs.get().cause == "gpu_oom"


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_a_compressed_log_is_read(imported, web, packer):
    run = imported({"a.log.gz": packer.compress(nccl().encode())}).runs.get()
    assert (run.state, run.figures["busbw_gb_s"]) == ("succeeded", 100)
    assert web.get(f"/runs/{run.pk}/log.txt").text == nccl()


def test_the_command_reads_a_compressed_log(command, tmp_path):
    (log := tmp_path / "a.log.gz").write_bytes(PACKED)
    read = json.loads(command("results", str(log), "--template", "nccl-tests", "--json"))
    assert read["figures"]["busbw_gb_s"] == 100


def test_no_log_is_lost_among_archives_and_equal_names(imported):
    files = [("out", nccl(speed=1)), ("out", nccl(speed=2)), ("more.zip", zipped(out=PACKED))]
    runs = imported(files).runs.all()
    found = {run.values["log_file"]: run.figures["busbw_gb_s"] for run in runs}
    assert found == {"out": 1, "out (2)": 2, "out (3)": 100}


def test_a_log_with_stray_bytes_is_still_text(imported):
    assert imported({"a": b"\0" * 3000 + b"\xe9\n" + nccl().encode()}).runs.get().figures


def test_logs_that_unpack_to_too_much_are_refused(send_logs, monkeypatch):
    monkeypatch.setattr(imports, "MAX_BYTES", 1 << 20)
    packed = gzip.compress(b"a line\n" * 100_000)
    assert "more than 1 MiB unpacked" in Page(send_logs({"a": packed, "b": packed})).text("main")


def test_a_double_click_imports_once(send_logs):
    first, second, other = (
        send_logs({"a": nccl(speed=speed)}, template="nccl-tests", token="t") for speed in (1, 1, 2)
    )
    assert first.url == second.url != other.url


@pytest.mark.corpus
def test_other_peoples_logs_are_recognised(corpus):
    folder, templates = corpus / "benchmark-output", catalog.templates().values()
    for name in ("fio", "hpl", "ior", "nanotron", "nccl-tests", "osu", "stream"):
        for path in set((folder / name).iterdir()) - {folder / name / "expected.json"}:
            found = [
                one.spec.reader
                for one in template_detection.detect(templates, {"": path.read_text()})
            ]
            assert found == [name] or (not found and "fail" in path.name), path
