"""Numbers that stand for values, and fit a column."""

import hashlib

import msgspec

_encode = msgspec.msgpack.Encoder().encode


def digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(_encode(value), digest_size=8).digest(), signed=True)
