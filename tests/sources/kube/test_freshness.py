"""Proofs under the default timings, which are too long to wait for."""

from math import inf

import pytest

from resolver.core.time.window import Window
from resolver.sources.kube.freshness import Freshness
from testbed.clock import Clock


def just_listed(longest_watch, *, strict):
    clock = Clock()
    freshness = Freshness(clock, longest_watch, strict=strict)
    freshness.prove(clock.monotonic())
    return clock, freshness


@pytest.mark.parametrize(("longest_watch", "limit"), [(15, 20), (55, 60), (600, 605)])
def test_a_feed_without_a_new_proof_falls_behind(longest_watch, limit):
    clock, freshness = just_listed(longest_watch, strict=False)
    clock.advance(limit)
    assert (freshness.behind, freshness.age) == (False, 0)
    clock.advance(1)
    assert (freshness.behind, freshness.age) == (True, limit + 1)


@pytest.mark.parametrize(("seconds", "number", "made"), [(15, 1, 12), (600, 1, 59), (600, 11, 597)])
def test_a_late_bookmark_proves_only_the_time_at_which_it_was_made(seconds, number, made):
    clock, freshness = just_listed(seconds, strict=False)
    clock.advance(1000)
    freshness.take_bookmark(number, began=0, seconds=seconds)
    assert freshness.proved == made


def test_only_reaching_the_probed_version_is_a_proof():
    clock, freshness = just_listed(15, strict=True)
    clock.advance(30)
    freshness.aim_for("100", as_of=25)
    assert (freshness.reach("99"), freshness.age) == (False, 30)
    assert (freshness.reach("100"), freshness.age) == (True, 5)


def test_what_a_list_finds_changed_happened_after_the_last_event():
    clock, freshness = just_listed(15, strict=True)
    written = int(clock.advance(10))
    freshness.date("ADDED", written, -inf)
    clock.advance(4)
    assert freshness.since_proof().window == Window(written, written + 4, False)
