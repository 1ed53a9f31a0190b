"""Digests identify sweeps, templates and settings. They are stored, so they must never change."""

import hashlib
import json


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def short_digest(value: object) -> str:
    return digest(value)[:20]
