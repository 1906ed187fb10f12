from resolver.runtime.caches import Intervals


def test_a_later_log_takes_the_place_of_an_earlier_one():
    cache = Intervals(capacity=10)
    keys = [f"10.8.0.{number}" for number in range(10)]
    for at in (1000, 90_000):
        for key in keys:
            cache.drop_distant(key, at, 900)
            cache.insert(key, (at - 60, at + 60, False, at), ())
    assert [cache.find(key, 90_000)[3] for key in keys] == [90_000] * 10
    assert cache.find(keys[0], 1000) is None
