"""Reads the values of options."""

import argparse
import re
import time
from datetime import datetime, tzinfo
from typing import cast

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?)(ms|s|m|h|d)"
_LONGEST = 3650 * 86400
_LAST_SECOND = 253_402_300_799


def duration(text: str) -> float:
    """Returns seconds, from `90`, `90s`, `1m30s` or `250ms`."""
    text = text.strip()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    if re.fullmatch(f"(?:{_SPAN})+", text):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, text))
        if seconds <= _LONGEST:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a duration, such as 30s, 10m or 1h")


def moment(text: str) -> float:
    """Returns Unix seconds, from RFC 3339, Unix seconds, or a duration before now."""
    text = text.strip()
    try:
        if re.fullmatch(r"\d{9,11}(\.\d+)?", text):
            seconds = float(text)
        elif re.fullmatch(f"-?(?:{_SPAN})+( ago)?", text):
            seconds = time.time() - duration(text.lstrip("-").removesuffix(" ago"))
        elif (parsed := datetime.fromisoformat(text.upper())).tzinfo is None:
            raise argparse.ArgumentTypeError(f"{text!r} has no time zone; add Z or an offset")
        else:
            seconds = parsed.timestamp()
        if 0 < seconds <= _LAST_SECOND:
            return seconds
    except ValueError:
        pass
    problem = "is not a time, such as 2027-01-02T10:00:00Z, 1798884000 or 5m (ago)"
    raise argparse.ArgumentTypeError(f"{text!r} {problem}")


def time_zone(text: str) -> tzinfo:
    """Reads a name such as `Europe/Berlin`, or an offset such as `+02:00`."""
    from zoneinfo import ZoneInfo

    try:
        if text.startswith(("+", "-")):
            return cast(tzinfo, datetime.strptime(text, "%z").tzinfo)
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        problem = "is not a time zone, such as UTC, Europe/Berlin or +02:00"
        raise argparse.ArgumentTypeError(f"{text!r} {problem}") from None


def count(text: str) -> int:
    if not (text.strip().isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def key_text(text: str) -> str:
    """An argument that is not UTF-8 is one invalid key, not an error for them all."""
    return text.encode(errors="replace").decode()
