"""A long file is shown a piece at a time. The address says which, with `from` or `at`."""

from dataclasses import dataclass
from functools import cached_property

from django.http import HttpRequest
from django.utils.safestring import SafeString

from queues.files.questions import PIECE_BYTES
from queues.scheduler.files import FileChunk
from queues.web import terminal
from queues.web.views.file_requests import whole_number

_BEFORE_MARK = 8 << 10


def wanted_start(request: HttpRequest, usual: int | None) -> int | None:
    """Returns where to start reading, with None for the file's end."""
    if (marked := whole_number(request, "at")) is not None:
        return max(0, marked - _BEFORE_MARK)
    if request.GET.get("from") == "end":
        return None
    return usual if (start := whole_number(request, "from")) is None else start


@dataclass(frozen=True)
class ShownPiece:
    chunk: FileChunk
    is_at_end: bool  # whether it is the end, however the file grows
    marked: int | None = None

    @cached_property
    def is_binary(self) -> bool:
        return terminal.is_binary(self.chunk.data)

    @property
    def html(self) -> SafeString:
        marked = None if self.marked is None else self.marked - self.chunk.start
        return terminal.html(self.chunk.data, marked)

    @property
    def earlier(self) -> int:
        return max(0, self.chunk.start - PIECE_BYTES)

    @property
    def later(self) -> int | None:
        return self.chunk.end if self.chunk.end < self.chunk.size_bytes else None
