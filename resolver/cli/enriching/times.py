"""Reads the time of a row, and never guesses at one."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, tzinfo

_NUMBER = re.compile(r"[0-9]{10,19}(\.[0-9]+)?")
_RFC_3339_LINES = re.compile(
    r"(?:2\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)\n)+", re.A
)
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d(?:[.,]\d+)?)"
    r" ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.A | re.I,
)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{2,4}\b", re.A)
# Unix times from 2001 to 2286 have ten digits in seconds, so their size tells their unit.
_UNITS_PER_SECOND = {10: 1, 13: 10**3, 16: 10**6, 19: 10**9}
_YEARS = range(1971, 9999)
_FIRST_KUBERNETES_YEAR = 2014


class AmbiguousTimeError(ValueError):
    """The text could stand for more than one moment. The message says how to settle that."""


def seconds_of(text: str, zone: tzinfo | None) -> float | None:
    """Returns Unix seconds, or None for text that is not a time to the second or better."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        units = _UNITS_PER_SECOND.get(len(text.partition(".")[0]))
        return float(text) / units if units and text[0] != "0" else None
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, clock, offset = found.groups("")
        offset = "Z" if offset.isalpha() else offset
        try:
            time = datetime.fromisoformat(f"{year}-{month}-{day}T{clock}{offset}")
        except ValueError:
            return None
        if time.year not in _YEARS:
            return None
        return time.timestamp() if offset else _in_zone(text, time, zone)
    if (found := _YEAR_LAST.match(text)) and max(int(found[1]), int(found[2])) <= 12:
        raise AmbiguousTimeError(
            f"{text[:40]!r} may begin with the day or with the month; write times in RFC 3339"
        )
    return None


def seconds_if_all_rfc_3339(texts: list[str]) -> list[float] | None:
    """A shortcut for the usual form, which is also the one in which few rows share a time."""
    lines = "\n".join(texts) + "\n"
    if lines.count("\n") == len(texts) and _RFC_3339_LINES.fullmatch(lines):
        with contextlib.suppress(ValueError):
            return list(map(datetime.timestamp, map(datetime.fromisoformat, texts)))
    return None


def looks_like_a_time(text: str) -> bool:
    """Whether a value could be the time of a row. Most other large numbers could not."""
    try:
        seconds = seconds_of(text, UTC)
    except AmbiguousTimeError:
        # An address such as 10.8.64.1 begins like a date, but has no time of day.
        return " " in text.strip() and ":" in text
    earliest = datetime(_FIRST_KUBERNETES_YEAR, 1, 1, tzinfo=UTC)
    latest = datetime.now(UTC) + timedelta(days=1)
    return earliest.timestamp() < (seconds or 0) < latest.timestamp()


def _in_zone(text: str, time: datetime, zone: tzinfo | None) -> float | None:
    if zone is None:
        raise AmbiguousTimeError(f"{text!r} has no time zone; give one, as in --timezone UTC")
    first, second = (time.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first < second:
        raise AmbiguousTimeError(
            f"{text!r} is ambiguous, as clocks in {zone} showed it twice; it needs an offset"
        )
    # The two also differ for a time that the clocks skipped.
    return first if first == second else None
