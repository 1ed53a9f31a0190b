"""A digest is a value's 64-bit hash. Digests are stored, so the hash must never change."""

import hashlib

import msgspec

_encode = msgspec.msgpack.Encoder().encode


def digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(_encode(value), digest_size=8).digest(), signed=True)
