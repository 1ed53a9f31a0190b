import gzip
import io
import tarfile
import zipfile

import pytest

from launcher.core import archives


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return [("a.ZIP", buffer.getvalue())]


def tarred(files, kind=tarfile.REGTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.type = len(data), kind
            archive.addfile(entry, io.BytesIO(data))
    return [("a.tar.gz", buffer.getvalue())]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_of_one_folder_gives_what_is_in_it(pack):
    files = archives.read(
        pack({"work/run": b"#!/bin/sh\r\n", "work/in/x": b"\r\n", "__MACOSX/._x": b""})
    )
    assert [(f.path, f.data, f.is_program) for f in archives.unpack(archives.pack(files))] == [
        ("run", b"#!/bin/sh\n", True),
        ("in/x", b"\r\n", False),
    ]


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: {"../x": b""}, "outside the run's directory"),
        (lambda: {"/etc/x": b""}, "outside the run's directory"),
        (lambda: {"x": bytes(30 << 20)}, "more than 20 MiB"),
        (lambda: {str(n): b"" for n in range(2001)}, "more than 2,000 files"),
    ],
)
def test_what_would_escape_or_is_too_large_is_refused(pack, files, message):
    with pytest.raises(ValueError, match=message):
        archives.read(pack(files()))


def test_links_and_damage_are_refused():
    with pytest.raises(ValueError, match="is a link"):
        archives.read(tarred({"x": b""}, tarfile.SYMTYPE))
    with pytest.raises(ValueError, match="damaged"):
        archives.read([("a.tgz", tarred({"x": b"abc"})[0][1][:30])])


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": b"", "a.txt": b"", "a/b": b""}, "a is both a file and a folder"),
        ({"a\\..\\..\\x": b""}, "outside the run's directory"),
        ({"é" * 128: b""}, "too long"),
    ],
)
def test_what_could_not_be_written_on_the_cluster_is_refused_at_once(pack, files, message):
    with pytest.raises(ValueError, match=message):
        archives.read(pack(files))


def test_a_script_in_utf_16_is_refused_by_name():
    with pytest.raises(ValueError, match=r"cannot run a\.sh\. Save it as UTF-8"):
        archives.read([("a.sh", "echo 1".encode("utf-16"))])


def test_an_archive_that_is_slow_to_list_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="a header's size is 2,000,000"):
        archives.read(tarred({"x": b"1" * 2_000_000}, tarfile.XHDTYPE))
    with pytest.raises(ValueError, match="more than 2,000 files"):
        archives.read([("a.zip", b"PK\1\2" * 100_000)])
    monkeypatch.setattr(archives, "MAX_S", -1)
    for data in (gzip.compress(b""), tarfile.TarInfo("x").tobuf()):
        with pytest.raises(ValueError, match="s to unpack"):
            archives.read([("a.tgz", data)])


def test_a_zip_that_points_before_its_start_is_called_damaged():
    ((name, data),) = zipped({"x": b"abc"})
    with pytest.raises(ValueError, match=r"a\.ZIP is damaged"):
        archives.read([(name, data[:-6] + b"\xff\xff\xff\x7f" + data[-2:])])
