"""Reads durations and times as people write them, on a command line or in a URL."""

import contextlib
import re
import time
from datetime import datetime

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?)(ms|s|m|h|d)"
_LONGEST = 3650 * 86400
_LAST_SECOND = 253_402_300_799


def parse_duration(text: str) -> float:
    """Returns seconds, from `90`, `90s`, `1m30s` or `250ms`. Raises `ValueError`."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    if re.fullmatch(f"(?:{_SPAN})+", text):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, text))
        if seconds <= _LONGEST:
            return seconds
    raise ValueError(f"{text!r} is not a duration, such as 30s, 10m or 1h")


def parse_time(text: str) -> float:
    """Returns Unix seconds, from RFC 3339, Unix seconds, or a duration before now.

    Raises `ValueError`.
    """
    text = text.strip()
    problem = "is not a time, such as 2027-01-02T10:00:00Z, 1798884000 or 5m (ago)"
    with contextlib.suppress(ValueError):
        seconds = 0.0
        if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
            seconds = float(text)
        elif re.fullmatch(f"-?(?:{_SPAN})+( ago)?", text):
            seconds = time.time() - parse_duration(text.lstrip("-").removesuffix(" ago"))
        elif (parsed := datetime.fromisoformat(text.upper())).tzinfo is None:
            problem = "has no time zone; add Z or an offset"
        else:
            seconds = parsed.timestamp()
        if 0 < seconds <= _LAST_SECOND:
            return seconds
    raise ValueError(f"{text!r} {problem}")
