from resolver.core.backoff import Backoff


def test_delays_double_up_to_the_longest_and_start_again_after_a_reset():
    backoff = Backoff(1, 5)
    for _ in range(200):
        for middle in (1, 2, 4, 5, 5):
            assert middle * 0.5 <= backoff.next_delay() <= middle * 1.5
        backoff.reset()


def test_callers_that_fail_together_spread_out():
    delays = [Backoff(1, 5).next_delay() for _ in range(500)]
    assert min(delays) < 0.6 and max(delays) > 1.4
