"""Finding a job's output, and reading it with real commands on this machine."""

import os
from dataclasses import replace

import pytest

from queues.backends.slurm.text.backend import TextBackend
from queues.scheduler import output_paths
from queues.scheduler.backend import BackendError
from queues.scheduler.files import FileChunk
from queues.scheduler.transports.local import LocalTransport
from tests.support.fake import FakeSlurm

JOB = FakeSlurm().add_job(job_id=42, name="a%j", nodelist="n[08-09]", directory="/scratch")
TASK = replace(JOB, array_job_id=40, display_id="40_13")


@pytest.mark.parametrize(
    ("job", "pattern", "found"),
    [
        (JOB, "", ["/scratch/slurm-42.out"]),
        (JOB, "/logs/%u/%x.%N.%s.%J", ["/logs/ines/a%j.n08.batch.42"]),
        (JOB, "%5j-%99j-%3u-100%%-%q", ["/scratch/00042-0000000042-ines-100%-%q"]),
        (JOB, "%A_%a", ["/scratch/42_4294967294"]),
        (JOB, r"\%j-%j", ["/scratch/%j-%j"]),
        (TASK, "", ["/scratch/slurm-40_13.out"]),
        (TASK, "%A_%3a.%b.%j", ["/scratch/40_013.3.42"]),
        (TASK, "/scratch/slurm-42.out", ["/scratch/slurm-42.out", "/scratch/slurm-40_13.out"]),
    ],
)
def test_patterns_are_filled_in_as_slurm_does(job, pattern, found):
    assert output_paths.candidates(pattern, job) == found


@pytest.fixture
def read():
    return TextBackend(LocalTransport(), timeout_s=20).read_file


@pytest.mark.parametrize(
    ("start", "text", "at"), [(None, "6789", 6), (0, "0123", 0), (8, "89", 8), (10, "6789", 6)]
)
def test_a_piece_is_read_from_anywhere_in_a_file_of_any_name(read, tmp_path, start, text, at):
    file = tmp_path / "-a 'b' $(c)\n.out"
    file.write_text("0123456789")
    assert read(str(file), 4, start) == FileChunk(data=text.encode(), start=at, size_bytes=10)


def test_the_end_of_a_ten_gigabyte_file(read, tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.seek(10 << 30)
        file.write(b"\xffend")
    piece = read(str(tmp_path / "log"), 5)
    assert piece == FileChunk(data=b"\0\xffend", start=(10 << 30) - 1, size_bytes=(10 << 30) + 4)


def test_a_missing_file_and_an_empty_one_differ(read, tmp_path):
    assert read(str(tmp_path / "log"), 4) is None
    (tmp_path / "log").touch()
    assert read(str(tmp_path / "log"), 4) == FileChunk(data=b"", start=0, size_bytes=0)


def test_a_pipe_is_not_opened(read, tmp_path):
    os.mkfifo(tmp_path / "log")
    with pytest.raises(BackendError, match="not a regular file"):
        read(str(tmp_path / "log"), 4)
