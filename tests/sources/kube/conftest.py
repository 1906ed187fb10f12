import pytest

from testbed.fault_proxy import FaultProxy
from testbed.objects import pod
from testbed.watching import Watching


class Pods:
    """Creates and deletes bare pods in one namespace."""

    def __init__(self, api, namespace):
        self.api, self.namespace = api, namespace

    def create(self, name, ip, *owners):
        value = pod(name, *owners, ip=ip, namespace=self.namespace, started=None)
        return next(iter(self.api.apply([value]).values()))

    def delete(self, name):
        self.api.delete("v1", "Pod", self.namespace, name)


@pytest.fixture
def pods(plane, namespace):
    return Pods(plane.api, namespace)


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as running:
        yield running


@pytest.fixture
def watch(plane, proxy, namespace):
    """Starts to watch this test's namespace through the proxy."""
    return lambda **options: Watching(plane.kubeconfig(server=proxy.url), namespace, **options)
