"""This module draws the sample project's plot, as a PNG. It has no scale, since it is made up."""

import math
import struct
import zlib

_WIDTH, _HEIGHT, _MARGIN = 480, 300, 24
_PALETTE = bytes.fromhex("ffffff e3e6ea 59636e 1f6feb")
_GRID, _AXIS, _CURVE = 1, 2, 3


def falling_curve() -> bytes:
    rows = [bytearray(_WIDTH) for _ in range(_HEIGHT)]
    bottom = _HEIGHT - _MARGIN
    for y in range(_MARGIN, bottom):
        rows[y][_MARGIN] = _AXIS
    for x in range(_MARGIN, _WIDTH - _MARGIN):
        for y in range(_MARGIN, bottom, 42):
            rows[y][x] = _GRID
        rows[bottom][x] = _AXIS
        height = 30 + 210 * math.exp((_MARGIN - x) / 90) + 3 * math.sin(x / 5) * math.sin(x / 13)
        for y in range(-1, 3):
            rows[bottom - round(height) + y][x] = _CURVE
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 3, 0, 0, 0),
        b"PLTE": _PALETTE,
        b"IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
