from zoneinfo import ZoneInfo

import pytest

from resolver.cli.enriching.times import seconds_of

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    "text",
    [
        "1796120100.25",
        "1796120100250",
        "1796120100250000",
        " 1796120100250000000 ",
        "2026-12-01T10:15:00.250000000Z",
        "2026-12-01t10:15:00,25z",
        "2026-12-01 10:15:00.25 UTC",
        "2026/12/01 05:15:00.25 -0500",
        "2026-12-01 12:15:00.25+02",
        "2026-12-01T11:15:00.25",
    ],
)
def test_spellings_of_one_moment(text):
    assert seconds_of(text, BERLIN) == pytest.approx(1796120100.25, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        *("", "-", "nan", "0000000000", "-1796120100", "1.79612E+09", "20261201101500", "46357.4"),
        *("2026-12-01", "2026-12-01T10:15Z", "2026-13-01T10:15:00Z", "0001-01-01T00:00:00Z"),
        "2026-03-29 02:30:00",
    ],
)
def test_what_is_not_a_moment_to_the_second_is_no_time(text):
    assert seconds_of(text, BERLIN) is None
