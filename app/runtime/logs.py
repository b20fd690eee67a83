"""A process's log, as lines of text or of JSON. Nothing in it can steer a terminal."""

import json
import logging
import re
from datetime import UTC, datetime

from fivegate.schemas.values import format_time

# Control characters, line separators and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = [f"{name}={value}" for name, value in getattr(record, "fields", {}).items()]
        return plain(" ".join([super().format(record), *fields]))


class _JsonLine(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        time = format_time(datetime.fromtimestamp(record.created, UTC))
        line = {"time": time, "level": record.levelname.lower(), "role": self._role, "logger": record.name}
        # In ASCII, so that no character in it can steer a terminal.
        return json.dumps(line | {"message": record.getMessage()} | getattr(record, "fields", {}))


def log_to_stderr(role: str, level: str = "info", format: str = "text") -> None:
    """A call may add `extra={"fields": {...}}`, of ids and digests."""
    handler = logging.StreamHandler()
    text = _OneLine(f"%(asctime)s %(levelname)-7s {role:<9} %(message)s", "%Y-%m-%dT%H:%M:%S%z")
    handler.setFormatter(_JsonLine(role) if format == "json" else text)
    logger = logging.getLogger("fivegate")
    logger.addHandler(handler)
    logger.setLevel(level.upper())
