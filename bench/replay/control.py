"""A replay server in a process of its own, and a resolver that watches it."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench import launcher
from bench.programs import Resolver
from bench.protobuf import field
from bench.replay import scripts, server
from bench.replay.objects import Factory, recording
from bench.replay.scripts import Objects
from bench.workers import Worker

_CHURN_EVENTS_PER_SECOND = 50


class Replay(ExitStack):
    def __init__(self, cache: Path, objects: Callable[[Factory], Objects]) -> None:
        super().__init__()
        recorded = recording(cache)
        self._factory = Factory(recorded)
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cache)))
            self.worker = stack.enter_context(Worker(server.serve, self._folder, recorded))
            self.store(objects)
            self._kubeconfig = self._write_kubeconfig(self.worker.receive())
            self.push(stack.pop_all())

    def store(self, objects: Callable[[Factory], Objects]) -> None:
        """Sets what lists give from now on."""
        with ExitStack() as stack:
            files = {}
            for collection, message in objects(self._factory):
                if collection not in files:
                    files[collection] = stack.enter_context((self._folder / collection).open("wb"))
                files[collection].write(field(2, message.SerializeToString()))

    def resolver(self, *arguments: object) -> Resolver:
        return Resolver("--kubeconfig", self._kubeconfig, *arguments, command=launcher.TIMING_GC)

    def play(self, script: Callable[..., scripts.Events], pods: range) -> None:
        self.worker.ask(("play", partial(script, pods=pods)))

    @contextmanager
    def churning(self, pod_count: int) -> Iterator[None]:
        script = partial(scripts.churn, pod_count=pod_count)
        self.worker.send(("trickle", script, _CHURN_EVENTS_PER_SECOND))
        yield
        self.worker.ask("stop")

    def _write_kubeconfig(self, port: int) -> Path:
        config = {
            "current-context": "replay",
            "contexts": [{"name": "replay", "context": {"cluster": "replay", "user": "replay"}}],
            "clusters": [{"name": "replay", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "users": [{"name": "replay", "user": {"token": "unchecked"}}],
        }
        path = self._folder / "kubeconfig"
        path.write_text(json.dumps(config))
        return path
