"""Every process logs to stderr, as plain lines or as JSON, with secrets redacted."""

import json
import logging
import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from portal.config import Config

_REDACTED = "[secret]"
# These match secrets that are not in the configuration: API tokens, JWTs, URL and header values.
_SECRET_PATTERNS = (
    r"\bnodeglass_[\w-]{40,}",
    r"\beyJ[\w-]+\.[\w-]+\.[\w-]*",
    r"(?:(?<=token=)|(?<=password=)|(?<=[?&]code=)|(?<=Bearer ))[^\s&'\"]+",
)
_PASSWORD_IN_A_URL = re.compile(r"(://[^\s:/@]*:)[^\s/]+(?=@)")


class Formatter(logging.Formatter):
    def __init__(self, secrets: Collection[str], as_json: bool) -> None:
        super().__init__()
        known = map(re.escape, sorted(secrets, key=len, reverse=True))
        self._secret, self._as_json = re.compile("|".join((*known, *_SECRET_PATTERNS))), as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._redact(record.getMessage())
        trace = self._redact(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            entry = {"time": time, "level": record.levelname, "logger": record.name}
            return json.dumps(entry | {"message": message, "exception": trace or None})
        # Indented and escaped, so that a job's name cannot pass for an entry.
        lines = f"{time} {record.levelname} {record.name}: {message}\n{trace}".rstrip().split("\n")
        return "\n  ".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

    def _redact(self, text: str) -> str:
        return _PASSWORD_IN_A_URL.sub(rf"\1{_REDACTED}", self._secret.sub(_REDACTED, text))


def configuration(config: Config) -> dict[str, Any]:
    """Returns the argument for `logging.config.dictConfig`."""
    formatter = {"()": Formatter, "secrets": config.secrets, "as_json": config.logs_json}
    levels = dict.fromkeys(("django", "axes", "celery", "kombu", "gunicorn.http"), "ERROR")
    levels |= {"gunicorn.error": "WARNING", "gunicorn.access": "WARNING", "portal.up": "INFO"}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"ours": formatter},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ours"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {name: {"level": level, "propagate": True} for name, level in levels.items()},
    }
