"""The system clock steps while we watch a real API server."""

import time

import pytest

from resolver.runtime.clock import Clock
from testbed.faults import watches
from testbed.waiting import eventually


class SteppedClock(Clock):
    """The real clocks, with the system clock off by `error`."""

    def __init__(self, error=0):
        super().__init__()
        self.error = error

    def system(self):
        return time.time() + self.error


def await_a_reply(proxy):
    """Its Date header is then compared with the stepped clock."""
    before = len(proxy.seen(watches("pods")))
    eventually(lambda: any(each.status for each in proxy.seen(watches("pods"))[before:]))


def test_an_outage_is_marked_after_a_step_back(watch, proxy, pods):
    pods.create("a", "10.1.0.1")
    clock = SteppedClock()
    with watch(clock=clock) as watching:
        clock.error = -3600
        with proxy.hold():
            eventually(lambda: watching.resolve("10.1.0.1").stale)
            assert watching.name("10.1.0.1", at=time.time()) == "NOT_OBSERVED"


@pytest.mark.parametrize("step", [700, 3600])
def test_a_brief_step_forward_neither_erases_history_nor_stops_expiry(step, watch, proxy, pods):
    pods.create("before", "10.1.0.1")
    pods.create("during", "10.1.0.2")
    clock = SteppedClock()
    with watch(clock=clock, retention=8) as watching:
        time.sleep(1.1)
        alive = time.time()
        pods.delete("before")
        clock.error = step
        pods.delete("during")
        await_a_reply(proxy)
        clock.error = 0
        for key, name in (("10.1.0.1", "before"), ("10.1.0.2", "during")):
            assert watching.name(key, at=alive) == name
            assert watching.name(key, at=time.time()) == "NO_HOLDER"
        eventually(lambda: watching.name("10.1.0.1") == watching.name("10.1.0.2") == "NO_HOLDER")


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_clock_that_was_wrong_from_the_start_is_put_right(error, watch, pods):
    pods.create("unseen", "10.1.0.1")
    before_our_start = time.time()
    pods.delete("unseen")
    pods.create("old", "10.1.0.2")
    clock = SteppedClock(error)
    with watch(clock=clock) as watching:
        pods.delete("old")
        clock.error = 0
        eventually(lambda: clock.corrections)
        time.sleep(1)
        assert watching.name("10.1.0.1", at=before_our_start) == "NOT_OBSERVED"
        assert watching.name("10.1.0.2", at=time.time()) in ("NO_HOLDER", "NOT_OBSERVED")
        pods.create("new", "10.1.0.2")
        watching.await_workload("10.1.0.2", "Pod/new")
        assert watching.name("10.1.0.2", at=time.time() + 1) == "new"
