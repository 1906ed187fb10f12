"""Logs go to standard error: text on a terminal, JSON lines elsewhere."""

import json
import logging
import sys
from datetime import UTC, datetime

from resolver.core.text import printable


class _Text(logging.Formatter):
    def __init__(self, *, timed: bool) -> None:
        super().__init__()
        self._timed = timed

    def format(self, record: logging.LogRecord) -> str:
        start = self.formatTime(record, "%H:%M:%S") if self._timed else "resolver:"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        lines = [f"{start} {level}{record.getMessage()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).split("\n")
        return "\n".join(map(printable, lines))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_server(log_format: str, level: str) -> None:
    as_text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    _install(_Text(timed=True) if as_text else _Json(), level.upper())


def log_as_command() -> None:
    _install(_Text(timed=False), "WARNING")


def _install(formatter: logging.Formatter, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("resolver").setLevel(level)
