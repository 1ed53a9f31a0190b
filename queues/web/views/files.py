"""These views show a person's folders and files, search a file, and find its first error."""

import posixpath
from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.views.decorators.http import require_safe

from queues.access.permissions import Access
from queues.files import paths, questions
from queues.files.log_reading import FindError
from queues.files.questions import Folder, Opened
from queues.jobs.output import Output
from queues.scheduler.files import MAX_ENTRIES, MAX_MATCHES, FolderEntry
from queues.scheduler.scripts import starts_like_a_script
from queues.web.views import file_requests, pieces
from queues.web.views.file_requests import ask_and_wait, note_reading, whole_number
from queues.web.views.pages import redirect_page, render_page

MAX_IMAGE_BYTES = 32 << 20
_MAX_SEARCHED = 200  # characters
_SCRIPT_ENDINGS = (".sh", ".sbatch", ".slurm", ".batch", ".job", ".sl", ".sub", ".pbs", ".bash")
# These formats cannot hold a script. SVG can, so it is shown as text.
_IMAGES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def image_type(data: bytes) -> str:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "webp"
    return next((name for start, name in _IMAGES.items() if data.startswith(start)), "")


def path_asked_for(request: HttpRequest, access: Access) -> str:
    try:
        return paths.absolute(request.GET.get("path", ""), access.identity.home)
    except ValueError as error:
        raise Http404 from error


def address(route: str, access: Access, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{reverse(route, args=[access.cluster.name])}?{urlencode(given)}".rstrip("?")


def readable_file(request: HttpRequest, name: str) -> tuple[Access, str, str]:
    """Returns the access, the file's path and the URL of the page that shows it.

    A job's output can be read even where browsing files is turned off.
    """
    if (pk := whole_number(request, "job")) is None:
        access = file_requests.file_access(request, name)
        path = path_asked_for(request, access)
        return access, path, address("files", access, path=path)
    access, path = file_requests.own_access(request, name), request.GET.get("path", "")
    job = get_object_or_404(access.cluster.jobs, pk=pk, user=access.identity.user)
    for stream in ("output", "errors"):
        if (output := Output.of(job)).exists and path in output.paths(of_errors=stream == "errors"):
            url = job.get_absolute_url()
            return access, path, f"{url}{'&' if '?' in url else '?'}stream={stream}"
    raise Http404


def about_path(access: Access, path: str) -> dict[str, Any]:
    """Returns the context for the heading and breadcrumbs of a page about a file."""
    parts = paths.short(path, access.identity.home).rstrip("/").split("/")
    crumbs = [(one or "/", "/".join(parts[: at + 1]) or "/") for at, one in enumerate(parts)]
    return {"cluster": access.cluster, "path": path, "crumbs": crumbs, "name": crumbs[-1][0]}


@require_safe
def browse(request: HttpRequest, name: str) -> HttpResponse:
    access = file_requests.file_access(request, name)
    path, start = path_asked_for(request, access), pieces.wanted_start(request, 0)
    question = questions.Open(
        path,
        start,
        containing=request.GET.get("containing", "").replace("\0", "").strip()[:_MAX_SEARCHED],
        page=whole_number(request, "page", 6) or 1,
        by_time=request.GET.get("sort") == "time",
    )
    note_reading(request, access.cluster, "open", path)
    fresh_for = file_requests.AGAIN_AFTER if start is not None else file_requests.FOLLOW_EVERY
    reply = ask_and_wait(request, access.cluster, question, fresh_for)
    context = about_path(access, path) | {"reply": reply, "flags": request.GET.get("flags", "")}
    if opened := reply.value:
        context |= _folder(path, opened.folder, question.page) if opened.folder else {}
        context |= _file(opened, start, whole_number(request, "at"))
    is_final = not reply.is_pending and start is not None
    return render_page(request, "queues/files/browse.html", context, is_final=is_final)


def _folder(path: str, folder: Folder, page: int) -> dict[str, Any]:
    def row(entry: FolderEntry) -> dict[str, Any]:
        name = entry.name.decode(errors="replace")
        is_script = entry.type == "file" and name.endswith(_SCRIPT_ENDINGS)
        own = posixpath.join(path, name) if name.encode() == entry.name else ""
        return {"entry": entry, "name": name, "path": own, "is_script": is_script}

    return {
        "folder": folder,
        "rows": [row(entry) for entry in folder.entries],
        "page": page,
        "has_next": page * questions.ENTRIES_PER_PAGE < folder.count,
        "most_listed": MAX_ENTRIES,
        "most_sorted": questions.MAX_SORTED_BY_TIME,
    }


def _file(opened: Opened, start: int | None, marked: int | None) -> dict[str, Any]:
    if not (chunk := opened.chunk):
        return {}
    piece, first = (
        pieces.ShownPiece(chunk, start is None, marked),
        b"" if chunk.start else chunk.data,
    )
    is_small = chunk.size_bytes <= questions.MAX_EDITED_BYTES
    is_image = bool(image_type(first))
    return {
        "piece": piece,
        "is_image": is_image and chunk.size_bytes <= MAX_IMAGE_BYTES,
        "is_text": not (is_image or piece.is_binary),
        "is_script": starts_like_a_script(first),
        "may_edit": is_small and opened.about.is_writable,
    }


@require_safe
def search(request: HttpRequest, name: str) -> HttpResponse:
    """Each request searches for some seconds, and the page then asks for the next stretch."""
    access, path, shown_at = readable_file(request, name)
    text, start = request.GET.get("text", ""), whole_number(request, "from") or 0
    context = about_path(access, path) | {"shown_at": shown_at, "text": text}
    if len(text) > _MAX_SEARCHED or any(one in text for one in "\0\r\n"):
        context["problem"] = f"Search for one line of up to {_MAX_SEARCHED} characters."
    elif text:
        note_reading(request, access.cluster, "search", path)
        reply = ask_and_wait(request, access.cluster, questions.Search(path, text, start))
        found = None if reply.is_pending else reply.value
        count = (whole_number(request, "after", 9) or 0) + (len(found.matches) if found else 0)
        context |= {"reply": reply, "found": found, "count": count, "start": start}
        context["has_enough"] = found and found.matches and count >= MAX_MATCHES
    return render_page(request, "queues/files/search.html", context)


@require_safe
def first_error(request: HttpRequest, name: str) -> HttpResponse:
    access, path, shown_at = readable_file(request, name)
    note_reading(request, access.cluster, "search", path)
    start = whole_number(request, "from") or 0
    reply = ask_and_wait(request, access.cluster, FindError(path, start))
    if not reply.is_pending and (found := reply.value):
        if found.cause:
            return redirect_page(request, f"{shown_at}&at={found.offset}")
        if (found.unsearched_from or 0) > start:
            query = {"path": path, "job": request.GET.get("job"), "from": found.unsearched_from}
            return redirect_page(request, address("first_error", access, **query))
    context = about_path(access, path) | {"shown_at": shown_at, "reply": reply, "start": start}
    return render_page(
        request, "queues/files/first_error.html", context, is_final=not reply.is_pending
    )
