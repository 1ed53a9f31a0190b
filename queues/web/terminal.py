"""This module shows what a program printed as a terminal would, as HTML with nothing but spans.

Colours become classes, since pages may have no inline style. They are rounded to the basic eight.
"""

import itertools
import re
from html import escape

from django.utils.safestring import SafeString

from queues import text_files

_CONTROL = re.compile(r"([\n\r\x08])|\x1b\[([0-9;:]{0,60})([AGKm])")
_JUNK = re.compile(r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f\ufffd]")
_STYLES = {1: "bold", 2: "faint", 3: "italic", 4: "underline"}
_UNDOES = {22: ("bold", "faint"), 23: ("italic",), 24: ("underline",), 39: ("fg",), 49: ("bg",)}

_Line = tuple[list[str], list[str]]  # its characters, and the classes of each


def is_binary(data: bytes) -> bool:
    text = text_files.without_escapes(_decoded(data))
    return len(_JUNK.findall(text)) > 0.3 * len(text) > 8


def html(data: bytes, marked: int | None = None) -> SafeString:
    """Marks the line that holds this offset, and keeps progress bars from drawing over it."""
    if marked is None or not 0 <= marked < len(data):
        return SafeString(_Screen(data).html())
    start = max(data.rfind(end, 0, marked) for end in (b"\n", b"\r")) + 1
    found = re.compile(rb"\r\n?|\n|\Z").search(data, marked)
    end, after = found.span() if found else (len(data), len(data))
    before, line, rest = (
        _Screen(part).html() for part in (data[:start], data[start:end], data[after:])
    )
    before += "" if not before or data[start - 1] == ord("\n") else "\n"
    return SafeString(f'{before}<mark id="marked">{line}</mark>\n{rest}')


def _decoded(data: bytes) -> str:
    """A network file system can leave a long run of zeros in a log."""
    text = data.decode(errors="replace")
    return re.sub(r"\x00{16,}", lambda run: f"[{len(run[0]):,} zero bytes]", text)


class _Screen:
    def __init__(self, data: bytes) -> None:
        self._lines: list[_Line] = [([], [])]
        self._row = self._column = 0
        self._style: dict[str, str] = {}
        text, at = _decoded(data), 0
        for control in _CONTROL.finditer(text):
            self._write(text[at : control.start()])
            self._obey(control[1] or control[3], control[2] or "")
            at = control.end()
        self._write(text[at:])

    def _write(self, text: str) -> None:
        text = _JUNK.sub("\N{REPLACEMENT CHARACTER}", text_files.without_escapes(text))
        characters, classes = self._lines[self._row]
        start = min(self._column, len(characters))
        self._column = start + len(text)
        characters[start : self._column] = text
        classes[start : self._column] = [" ".join(self._style.values())] * len(text)

    def _obey(self, command: str, arguments: str) -> None:
        numbers = [int(one[:9] or 0) for one in re.split("[;:]", arguments.replace("::", ":"))]
        if command == "\n":
            self._row, self._column = self._row + 1, 0
            self._lines += [([], [])] if self._row == len(self._lines) else []
        elif command == "\x08":
            self._column = max(0, self._column - 1)
        elif command in "\rG":
            self._column = max(0, numbers[0] - 1)
        elif command == "A":
            self._row = max(0, self._row - (numbers[0] or 1))
        elif command == "K" and numbers[0] != 1:
            for cells in self._lines[self._row]:
                del cells[0 if numbers[0] else self._column :]
        elif command == "m":
            self._restyle(numbers)

    def _restyle(self, numbers: list[int]) -> None:
        codes = iter(numbers)
        for code in codes:
            layer = {3: "fg", 9: "fg", 4: "bg", 10: "bg"}.get(code // 10)
            if code == 0:
                self._style.clear()
            elif code in _UNDOES:
                self._style = {k: v for k, v in self._style.items() if k not in _UNDOES[code]}
            elif code in _STYLES:
                self._style[_STYLES[code]] = _STYLES[code]
            elif layer and code % 10 == 8:
                values = [next(codes, 0) for _ in range(3 if next(codes, 0) == 2 else 1)]
                self._style[layer] = f"{layer}-{_basic_colour(values)}"
            elif layer and code % 10 < 8:
                self._style[layer] = f"{layer}-{code % 10}"

    def html(self) -> str:
        return "\n".join("".join(map(_span, _runs(line))) for line in self._lines)


def _basic_colour(values: list[int]) -> int:
    """Returns the nearest of the eight basic colours to an RGB triple or to an index among 256."""
    if len(values) == 1:
        if not 16 <= values[0] < 232:
            return values[0] % 8 if values[0] < 16 else 7
        values = [(values[0] - 16) // step % 6 for step in (36, 6, 1)]
    return sum(1 << bit for bit, value in enumerate(values) if value > 0.6 * max(values))


def _runs(line: _Line) -> list[tuple[str, str]]:
    characters, found, at = line[0], [], 0
    for classes, cells in itertools.groupby(line[1]):
        end = at + len(list(cells))
        found.append((classes, "".join(characters[at:end])))
        at = end
    return found


def _span(run: tuple[str, str]) -> str:
    classes, text = run
    return f'<span class="{classes}">{escape(text)}</span>' if classes else escape(text)
