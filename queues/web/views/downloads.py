"""These views send a whole file, which workers fetch a few pieces ahead of the browser."""

import posixpath
import secrets
import threading
from collections import deque
from collections.abc import Iterator

from django.http import HttpRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from queues.access import audit
from queues.files.questions import DownloadPiece, Piece
from queues.files.requests import Reply
from queues.models import Cluster, FileRequest
from queues.scheduler.files import FileChunk
from queues.web.views import file_requests, files, waiting

PIECE_BYTES = 4 << 20
_PIECES_AHEAD = 3
_LONGEST_WAIT_S = 90
_FIRST_WAIT_S = 20
_MAY_STREAM = threading.BoundedSemaphore(2)  # of the eight threads of a web process
# Even if a browser took the file for a page, that could load and run nothing.
_HEADERS = {"Content-Security-Policy": "default-src 'none'; sandbox"}
_HEADERS["Content-Encoding"] = (
    "identity"  # Compressed, it would have no length to show progress by.
)


class NotRead(Exception):
    pass


@require_safe
def download(request: HttpRequest, name: str, *, as_image: bool = False) -> HttpResponseBase:
    access, path, shown_at = files.readable_file(request, name)
    cluster, key = access.cluster, secrets.token_hex(8)
    if not as_image:
        audit.note(request.user, "download", path, cluster=cluster, request=request)
    question = DownloadPiece([path], 0, PIECE_BYTES, key)
    try:
        reply = file_requests.ask_and_wait(request, cluster, question, None, _FIRST_WAIT_S)
        first = _taken(reply)
        kind = files.image_type(first.data)
        if as_image and not (kind and first.size_bytes <= files.MAX_IMAGE_BYTES):
            raise NotRead("It is not a PNG, JPEG, GIF or WebP image of up to 32 MiB.")
        content = _content(request, cluster, question, first)
        next(content)
    except NotRead as error:
        context = files.about_path(access, path) | {"problem": str(error), "shown_at": shown_at}
        return render(request, "queues/files/not_read.html", context, status=409)
    file_name = "".join(c if c.isprintable() else "_" for c in posixpath.basename(path))
    return StreamingHttpResponse(
        content,
        content_type=f"image/{kind}" if as_image else "application/octet-stream",
        headers={
            "Content-Length": first.size_bytes,
            "Content-Disposition": content_disposition_header(not as_image, file_name) or "",
            **_HEADERS,
        },
    )


def _content(
    request: HttpRequest, cluster: Cluster, question: DownloadPiece, first: FileChunk
) -> Iterator[bytes]:
    """Yields an empty piece once the download can start, and then the file up to its first size."""
    size = first.size_bytes
    if first.end == size:
        yield from (b"", first.data)
        return
    if not _MAY_STREAM.acquire(blocking=False):
        raise NotRead("Other large files are being downloaded. Try again in a moment.")
    asked: deque[tuple[int, Reply[Piece]]] = deque()
    try:
        yield from (b"", first.data)
        starts = deque(range(first.end, size, PIECE_BYTES))
        while starts or asked:
            while starts and len(asked) < _PIECES_AHEAD:
                start = starts.popleft()
                more = DownloadPiece(question.paths, start, PIECE_BYTES, question.download)
                asked.append((start, file_requests.ask(request, cluster, more, None)))
            start, reply = asked.popleft()
            chunk = _taken(_awaited(reply))
            if chunk.start != start or chunk.size_bytes < size:
                raise NotRead("The file was cut short while it was being downloaded.")
            yield chunk.data[: size - start]
    finally:
        _MAY_STREAM.release()
        FileRequest.objects.filter(pk__in=[reply.row.pk for _, reply in asked]).delete()


def _awaited(reply: Reply[Piece]) -> Reply[Piece]:
    waiting.poll(reply.has_arrived, _LONGEST_WAIT_S)
    return reply.reloaded()


def _taken(reply: Reply[Piece]) -> FileChunk:
    """Returns the piece, and deletes its row."""
    FileRequest.objects.filter(pk=reply.row.pk).delete()
    if reply.is_pending:
        raise NotRead("The cluster's answer did not come in time. Try again in a moment.")
    if not (reply.value and reply.value.chunk):
        raise NotRead(reply.error or "There is no such file.")
    return reply.value.chunk
