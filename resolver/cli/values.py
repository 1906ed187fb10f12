"""Reads the values of options."""

import argparse
from datetime import datetime, tzinfo
from typing import cast

from resolver.time_text import parse_duration, parse_time


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def moment(text: str) -> float:
    try:
        return parse_time(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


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
