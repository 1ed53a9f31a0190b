import hashlib
import os

import pytest

from queues.files.questions import Open
from queues.scheduler.backend import BackendError


def test_the_home_is_seeded_once(backend, project):
    assert (project / "results/loss.png").read_bytes().startswith(b"\x89PNG")
    (project / "README.md").unlink()
    backend.describe()
    assert not (project / "README.md").exists()


def test_logs_are_listed_but_not_on_disk(backend, project):
    assert b"logs" in [one.name for one in Open(str(project)).answer(backend).folder.entries]
    log = Open(f"{project}/logs", containing="JUPYTER").answer(backend).folder.entries[0]
    opened = Open(f"{project}/logs/{log.name.decode()}").answer(backend)
    assert (opened.chunk.size_bytes, opened.about.is_writable) == (log.size_bytes, False)
    assert not (project / "logs").exists()


def test_a_search_says_where_each_match_is(backend, project):
    (project / "text").write_bytes(b"one\rTwo two\nthree two\n")
    found = backend.search_file(f"{project}/text", ["two"], 1, ignore_case=True)
    assert [(one.offset, one.text) for one in found.matches] == [(4, "Two two"), (18, "three two")]


def test_a_file_is_replaced_only_as_it_was_read(backend, project):
    path = project / "README.md"
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert backend.replace_file(str(path), b"new", digest)
    assert not backend.replace_file(str(path), b"newer", digest)
    assert path.read_bytes() == b"new"


def test_a_pipe_is_not_opened(backend, project):
    os.mkfifo(project / "pipe")
    with pytest.raises(BackendError, match="not a regular file"):
        backend.read_file(f"{project}/pipe", 10)


@pytest.mark.parametrize("way", ["../..", "link", "loop/../link"])
def test_nothing_outside_the_home_is_reached(backend, project, tmp_path, way):
    (tmp_path / "private").write_bytes(b"")
    (project / "link").symlink_to(tmp_path)
    (project / "loop").symlink_to("loop")
    folder, path = f"{project}/{way}", f"{project}/{way}/private"
    for call in (
        lambda: backend.read_file(path, 10),
        lambda: backend.search_file(path, ["a"], 0),
        lambda: backend.list_folder(folder),
        lambda: backend.describe_entries(folder, [b"private"]),
        lambda: backend.replace_file(path, b"new", hashlib.sha256().hexdigest()),
    ):
        with pytest.raises(BackendError, match="only files under"):
            call()
    assert backend.modified_at(path) is None
    assert backend.inspect_paths([path])[0].type == "missing"
    assert backend.describe_entries(str(project), [b"link"])[0].type == "missing"
