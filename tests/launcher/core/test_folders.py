import io
import tarfile
import zipfile

import pytest

from launcher.core import folders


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
    files = folders.read(
        pack({"work/run": b"#!/bin/sh\r\n", "work/in/x": b"\r\n", "__MACOSX/._x": b""})
    )
    assert [(f.path, f.data, f.is_program) for f in folders.unpack(folders.pack(files))] == [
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
        folders.read(pack(files()))


def test_links_and_damage_are_refused():
    with pytest.raises(ValueError, match="is a link"):
        folders.read(tarred({"x": b""}, tarfile.SYMTYPE))
    with pytest.raises(ValueError, match="damaged"):
        folders.read([("a.tgz", tarred({"x": b"abc"})[0][1][:30])])
