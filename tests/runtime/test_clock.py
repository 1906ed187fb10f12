import pytest

from testbed.clock import Clock


def hear_from_the_server(clock):
    """A reply that took a moment, with a Date header in whole seconds."""
    asked = clock.monotonic()
    clock.advance(0.25)
    clock.compare(int(clock.time), asked)


@pytest.mark.parametrize("step", [-3600, -2, 2, 700, 3600])
def test_a_step_away_from_the_servers_time_is_ignored(step):
    clock = Clock()
    hear_from_the_server(clock)
    clock.error = step
    assert clock.now() == clock.time
    hear_from_the_server(clock)
    assert (clock.now(), clock.corrections) == (clock.time, 0)


@pytest.mark.parametrize("error", [-3600, 3600])
def test_a_step_towards_the_servers_time_is_followed_once_it_is_confirmed(error):
    clock = Clock()
    clock.error = error
    hear_from_the_server(clock)
    clock.error = 0
    assert clock.now() == clock.time + error
    hear_from_the_server(clock)
    assert (clock.now(), clock.corrections) == (clock.time, 1)
    assert clock.corrected_from == clock.time + error


def test_slow_drift_is_followed():
    clock = Clock()
    for _ in range(10):
        clock.error += 0.5
        hear_from_the_server(clock)
    assert (clock.now(), clock.corrections) == (clock.time + 5, 0)


def test_without_a_server_the_system_clock_is_all_there_is():
    clock = Clock()
    clock.error = 700
    assert clock.now() == clock.time + 700
