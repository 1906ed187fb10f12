import pytest

from resolver.protocols.watch import change_log


@pytest.fixture
def no_gathering(monkeypatch):
    """Progress then depends on rounds of the event loop, and not on the time."""
    monkeypatch.setattr(change_log, "_GATHER", 0)
