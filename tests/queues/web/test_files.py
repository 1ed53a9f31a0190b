"""Browsing, searching, downloading and editing real files."""

import os
from dataclasses import replace
from urllib.parse import quote

import pytest

from queues.backends.slurm.text import files as commands
from queues.files import log_reading
from queues.models import AuditEntry, FileRequest
from queues.scheduler.backend import Unreachable
from queues.web.views import downloads
from tests.support.pages import Page

FILES = "/clusters/alpha/files/"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.fixture(autouse=True)
def _collected(home, collect):
    collect()


def test_a_folder_lists_odd_names_and_links_as_what_they_are(home, look):
    for name in ("-rf", "<b>&?#", "new\nline", os.fsdecode(b"bad\xff"), ".hidden"):
        (home / name).write_text("text")
    (home / "zoo").mkdir()
    (home / "to zoo").symlink_to("zoo")
    (home / "broken").symlink_to("nowhere")
    os.mkfifo(home / "pipe")
    page = look(FILES)
    assert page.column("Name", "#entries") == [
        *("to zoo/ → zoo", "zoo/", "-rf", "<b>&?#"),
        "bad\ufffd Its name is not UTF-8, so it cannot be opened here.",
        *(
            "broken → nowhere, which leads nowhere",
            "new line",
            "pipe not a regular file",
            ".hidden",
        ),
    ]
    opened = [
        look(FILES + link).text("#live") for link in page.attributes("#entries th a", "href")[2:]
    ]
    assert [one.split()[-1] for one in opened] == [
        *("empty.", "empty.", "text", "text", "exist.", "text", "data.", "text")
    ]


def test_a_large_folder_is_paged_and_can_be_narrowed(home, look):
    for number in range(450):
        (home / f"[{number:03}].dat").touch()
    os.utime(home / "[007].dat", (0, 2**31))
    assert look(f"{FILES}?page=3").column("Name", "#entries")[0] == "[400].dat"
    assert look(f"{FILES}?containing=[44").text("#count") == "10 entries"
    assert look(f"{FILES}?sort=time").column("Name", "#entries")[0] == "[007].dat"


def test_a_file_system_that_hangs_is_said_to(slurm, look, monkeypatch):
    def hang(*_):
        raise Unreachable("The file system gave no answer within 15 s.")

    monkeypatch.setattr(slurm, "inspect_paths", hang)
    assert "no answer within 15 s" in look(FILES).text("#live")


@pytest.mark.parametrize("window", [64, 1 << 20])
def test_a_search_finds_each_line_once_wherever_it_is_cut(home, look, monkeypatch, window):
    monkeypatch.setattr(commands, "SEARCH_BYTES", window)
    text = "".join(f"{'x' * n} a.B <i>\r{n}\n" for n in range(30))
    (home / "log").write_text(text + "aXb")
    page = look(f"{FILES}search/?path=log&text={quote('A.b <I')}")
    offsets = [int(link.rpartition("=")[2]) for link in page.attributes("#matches a", "href")]
    assert offsets == [at for at in range(len(text)) if text.startswith("a.B", at)]
    assert look(page.attributes("#matches a", "href")[3]).text("#marked") == "xxx a.B <i>"


def test_the_first_error_is_found_in_the_middle_of_a_long_log(home, web, visit, monkeypatch):
    monkeypatch.setattr(log_reading, "THOROUGH", log_reading.Effort(0, 0))
    monkeypatch.setattr(commands, "SEARCH_BYTES", 300_000)
    calm = "step 1 loss 0.5\n" * 50_000
    (home / "log").write_text(f"{calm} 5%\rOSError: [Errno 28] No space left on device\n{calm}")
    address = f"{FILES}first-error/?path=log"
    while "first-error" in address:
        visit(address)
        address = web.get(address, headers={"HX-Request": "true"})["HX-Trigger"].split('"')[-2]
    visit(address)
    assert visit(address).text("#marked") == "OSError: [Errno 28] No space left on device"


@pytest.mark.usefixtures("at_once")
def test_a_download_is_the_file_byte_for_byte_and_never_a_page(home, web, monkeypatch):
    monkeypatch.setattr(downloads, "PIECE_BYTES", 100)
    monkeypatch.setattr(downloads.DownloadPiece, "is_followed_at_once", False)
    (home / 'a"\n.html').write_bytes(data := b"<script>" + bytes(range(256)) * 2)
    (home / "plot.svg").write_text("<svg onload='alert(1)'/>")
    (home / "plot").write_bytes(PNG)
    response = web.get(f"{FILES}download/?path=a%22%0A.html")
    assert response.getvalue() == data
    assert response["Content-Type"] == "application/octet-stream"
    assert response["Content-Disposition"] == r'attachment; filename="a\"_.html"'
    assert not FileRequest.objects.exists()
    image = web.get(f"{FILES}image/?path=plot")
    assert (image["Content-Type"], image.getvalue()) == ("image/png", PNG)
    assert "sandbox" in image["Content-Security-Policy"]
    assert web.get(f"{FILES}image/?path=plot.svg").status_code == 409
    assert Page(web.get(f"{FILES}?path=plot.svg")).text("#log") == "<svg onload='alert(1)'/>"


@pytest.mark.usefixtures("at_once")
def test_an_edit_keeps_the_file_what_it_is_and_overwrites_no_other_change(home, web):
    (file := home / "real.sh").write_bytes(b"#!/bin/sh\r\nold\r\n")
    file.chmod(0o750)
    (home / "go.sh").symlink_to("real.sh")
    address = f"{FILES}edit/?path=go.sh"
    web.get(f"{FILES}?path=go.sh")
    hidden = Page(web.get(address)).html.select("#editor [type=hidden]")
    form = {one["name"]: one.get("value", "") for one in hidden}
    for _ in range(2):  # a double click
        assert web.post(address, form | {"text": "#!/bin/sh\r\nnew é\r\n"}).status_code == 302
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (
        "#!/bin/sh\nnew é\n".encode(),
        0o750,
    )
    assert "new" in Page(web.get(f"{FILES}?path=go.sh")).text("#log")
    assert sorted(one.name for one in home.iterdir()) == ["go.sh", "real.sh"]
    refusal = Page(web.post(address, form | {"text": "mine"}))
    assert "has changed" in refusal.text("#editor [role=alert]")
    assert (refusal.text("textarea"), file.read_text()) == ("mine", "#!/bin/sh\nnew é\n")
    assert AuditEntry.objects.filter(action="edit", detail="saved").exists()


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"caf\xe9", "not text in UTF-8"),
        (b"a\r\nb\n", "only some places"),
        (b"#!/bin/sh\nsed s/\r//\n", "only some places"),
        (b"x" * 300_000, "256"),
    ],
    ids=["Latin-1", "mixed line ends", "a script's own", "large"],
)
def test_a_file_that_a_browser_would_damage_is_not_edited(home, visit, data, why):
    (home / "file").write_bytes(data)
    visit(f"{FILES}edit/?path=file")
    page = visit(f"{FILES}edit/?path=file", **{"HX-Request": "true"})
    assert why in page.text("#editor")
    assert not page.all("textarea")


def test_with_files_switched_off_only_a_jobs_output_is_open(
    home, slurm, cluster, settings, visit, collect
):
    declared = settings.CLUSTERS["alpha"] = replace(settings.CLUSTERS["alpha"], files=False)
    vars(declared)["backend"] = slurm
    slurm.add_past_job(0, job_id=1, directory=str(home))
    collect()
    job = f"job={cluster.jobs.get().pk}"
    for route in ("", "edit/", "search/", "first-error/", "download/", "image/"):
        assert "switched off" in visit(f"{FILES}{route}?path=a", status=403).text()
    visit(f"{FILES}search/?path={home}/slurm-1.out&{job}")
    visit(f"{FILES}search/?path={home}/secret&{job}", status=404)


def test_a_search_ignores_the_case_of_any_letter(home, look):
    (home / "log").write_text("viel Ärger\nÄRGER\nArger\n")
    page = look(f"{FILES}search/?path=log&text={quote('ärger')}")
    assert page.all("#matches mark") == ["Ärger", "ÄRGER"]
