import pytest

from resolver.protocols import watch_feed


@pytest.fixture
def no_gathering(monkeypatch):
    """Progress then depends on rounds of the event loop, and not on the time."""
    monkeypatch.setattr(watch_feed, "_GATHER", 0)
