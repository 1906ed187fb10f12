import json
import os
import sys
import threading
import uuid

import pytest
from hypothesis import HealthCheck, settings

from testbed.binaries import require
from testbed.control_plane import ControlPlane
from testbed.engines import ENGINES, involves_a_listener
from testbed.postgres import Postgres
from testbed.server import Server
from testbed.trace_receiver import receiving_traces

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.register_profile("fast", settings.get_profile("seeded"), max_examples=20)

_MAX_WORKERS = 8


def pytest_addoption(parser):
    help = "skip the tests that start a program or are marked slow, and try fewer examples"
    parser.addoption("--fast", action="store_true", help=help)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds, or starts a program from a thread")
    settings.load_profile("fast" if config.getoption("fast") else "seeded")


def pytest_runtest_setup(item):
    if item.config.getoption("fast") and item.get_closest_marker("slow"):
        pytest.skip("it is slow")


def pytest_xdist_auto_num_workers(config):
    """Tests of real servers mostly wait, but each worker starts an API server of its own."""
    per_core = 1 if config.getoption("fast") else 2
    return min(per_core * (os.cpu_count() or 1), _MAX_WORKERS)


def pytest_collection_finish(session):
    if session.config.getoption("fast"):
        sys.addaudithook(_skip_at_first_program)


def _skip_at_first_program(event, _):
    """Every real server is a child process, so a test needs no mark to say that it uses one."""
    if event == "subprocess.Popen" and threading.current_thread() is threading.main_thread():
        pytest.skip("it starts a program")


def pytest_generate_tests(metafunc):
    if involves_a_listener(metafunc):
        metafunc.parametrize("engine", ENGINES, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def engine(request):
    """The engine of every `Server`. A fixture that shares a server among tests must ask for it."""
    Server.engine = getattr(request, "param", ENGINES[0])
    return Server.engine


@pytest.fixture(scope="session")
def plane():
    """A real API server without controllers, shared by all tests. Do not restart it."""
    for name in ("etcd", "kube-apiserver"):
        require(name)
    with ControlPlane() as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL, shared by all tests. Do not restart it."""
    require("postgres")
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def history(request, tmp_path):
    """What `--history` takes, for a new database of each sort."""
    if request.param == "sqlite":
        return str(tmp_path / "history.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def namespace(plane):
    """A namespace of the shared API server, for this test alone."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    plane.api.ensure_namespace(name)
    return name


@pytest.fixture(scope="session")
def demo(engine):
    with Server("--demo", http=True) as server:
        yield server


@pytest.fixture
def upstream():
    """Takes OTLP traces over gRPC."""
    with receiving_traces() as receiver:
        yield receiver


@pytest.fixture
def snapshot(tmp_path):
    """Writes objects to a snapshot file, and returns its path."""

    def write(objects):
        path = tmp_path / f"{uuid.uuid4().hex}.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return path

    return write
