import pytest

from testbed.clock import Clock
from testbed.history import WEEK, Recording, just_listed
from testbed.objects import service
from testbed.stores import ScriptedStore
from tests.history.live import Live


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def start(history, clock):
    """Starts a replica that finds these objects in the cluster with that identity."""
    started = []

    def start(objects=(), identity="first", keep=WEEK, **options):
        api = service("kubernetes", "10.96.0.1", namespace="default", uid=f"api-{identity}")
        store = just_listed(ScriptedStore([api, *objects], clock=clock, **options))
        started.append(Recording(history, store, retention=keep))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def live(plane, namespace):
    with Live(plane, namespace) as live:
        yield live
