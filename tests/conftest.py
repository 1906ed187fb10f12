import json
import uuid

import pytest
from hypothesis import HealthCheck, settings

from testbed.binaries import require
from testbed.control_plane import ControlPlane
from testbed.server import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def plane():
    """A real API server without controllers, shared by all tests. Do not restart it."""
    for name in ("etcd", "kube-apiserver"):
        require(name)
    with ControlPlane() as running:
        yield running


@pytest.fixture
def namespace(plane):
    """A namespace of the shared API server, for this test alone."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    plane.api.ensure_namespace(name)
    return name


@pytest.fixture(scope="session")
def demo():
    with Server("--demo") as server:
        yield server


@pytest.fixture
def snapshot(tmp_path):
    """Writes objects to a snapshot file, and returns its path."""

    def write(objects):
        path = tmp_path / f"{uuid.uuid4().hex}.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return path

    return write
