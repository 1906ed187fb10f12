"""How many children run at once."""

import asyncio
import json

import psutil
import pytest

from resolver.sources.kube.credentials import Credentials
from testbed.waiting import eventually


@pytest.fixture
def start(tmp_path):
    """Starts to load a kubeconfig with this user."""
    started = []

    def start(user):
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "a", "user": user}],
        }
        path = tmp_path / str(len(started))
        path.write_text(json.dumps(config))
        started.append(Credentials(str(path), timeout=3600))
        return started[-1]

    yield start
    for credentials in started:
        credentials.close()


def running(tmp_path):
    """The children and the plugins whose command lines name this test's folder."""
    found = psutil.process_iter(["cmdline"])
    return [each.info["cmdline"] for each in found if str(tmp_path) in str(each.info["cmdline"])]


@pytest.mark.slow
def test_hung_plugins_neither_fill_memory_nor_keep_other_clusters_waiting(start, tmp_path):
    (tmp_path / "hang").write_text("trap '' TERM; sleep 3600; exit 1")
    plugin = {"apiVersion": "v1", "command": "sh", "args": [str(tmp_path / "hang")]}
    hung = [start({"exec": plugin}) for _ in range(8)]
    healthy = start({"token": "abc"})
    counts = []

    async def load_while_counting():
        loading = asyncio.create_task(healthy.current())
        while not loading.done():
            children = {str(each) for each in running(tmp_path) if "-c" in each}
            counts.append(len(children))
            await asyncio.sleep(0.1)
        return loading.result()

    connection = asyncio.run(asyncio.wait_for(load_while_counting(), 120))
    assert connection.headers == (("Authorization", "Bearer abc"),)
    assert 3 <= max(counts) <= 6
    for credentials in hung:
        credentials.close()
    eventually(lambda: not running(tmp_path))
