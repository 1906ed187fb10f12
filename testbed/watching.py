"""Watches a cluster in this process, with short timeouts, so that fault tests are quick."""

import asyncio
import contextlib
import threading

import uvloop

from resolver.core.resolver import Resolver
from resolver.core.time.history import DEFAULT_RETENTION
from resolver.protocols.backend import Backend
from resolver.runtime.clock import Clock
from resolver.runtime.waiting import Lookup
from resolver.sources.kube.credentials import Credentials
from resolver.sources.kube.fleet import Fleet
from resolver.sources.kube.targets import Targets
from resolver.sources.kube.timing import Timing
from resolver.v1 import resolver_pb2 as pb
from testbed.objects import RULES
from testbed.server import workload_of
from testbed.stores import as_message
from testbed.waiting import eventually

QUICK = Timing(
    pod_watch=(3, 4),
    address_watch=(3, 4),
    owner_watch=(3, 4),
    watch_overrun=1,
    first_retry=0.05,
    max_retry=0.3,
    recheck=0.3,
    give_up_after=1.5,
    stale_after=1,
)


class Watching:
    def __init__(
        self,
        kubeconfig,
        *namespaces,
        ready=True,
        credential_timeout=20,
        timing=QUICK,
        clock=None,
        retention=DEFAULT_RETENTION,
    ):
        self.resolver = Resolver(RULES, is_open=False)
        self.backend = Backend(self.resolver, clock or Clock())
        credentials = Credentials(str(kubeconfig), timeout=credential_timeout)
        targets = Targets({"": credentials}, None, namespaces, retention)
        self.fleet = Fleet(self.resolver, targets, timing, self.backend.clock, self.backend.pacer)
        self._wants_ready = ready

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        self._task = self._loop.create_task(self.fleet.run())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        if self._wants_ready:
            self.await_ready()
        return self

    def __exit__(self, *_):
        async def stop():
            self._task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._task

        try:
            self.submit(stop()).result(20)
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @property
    def store(self):
        return next(iter(self.resolver.stores.values()))

    def submit(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def call(self, function):
        """The store belongs to the event loop."""

        async def run():
            return function()

        return self.submit(run()).result(20)

    def await_ready(self):
        eventually(lambda: self.call(lambda: self.resolver.ready), 30)

    async def settled(self, key, wait, at=None):
        await self.backend.waiters.settle([Lookup(key, at)], wait)
        return as_message(self.backend.waiters.resolve(Lookup(key, at)))

    def resolve(self, key, wait=0, at=None):
        return self.submit(self.settled(key, wait, at)).result(40)

    def workload(self, key, **options):
        return workload_of(self.resolve(key, **options))

    def name(self, key, **options):
        """The name of the pod, Service or Node, or else the reason for the miss."""
        answer = self.resolve(key, **options)
        reason = pb.MissReason.Name(answer.miss_reason).removeprefix("MISS_REASON_")
        return answer.pod.name or answer.service.name or answer.node.name or reason

    def feed(self, plural):
        """The first feed of that kind."""
        (cluster,) = self.fleet.clusters.values()
        return next(feed for feed in cluster.feeds if feed.endpoint.plural == plural)

    def await_workload(self, key, expected, timeout=20):
        def matches():
            assert self.workload(key) == expected
            return True

        eventually(matches, timeout)

    def await_equal(self, api, namespace):
        """Until we hold exactly the namespace's pods, with their addresses, and are current."""

        def held():
            pods = [p for p in self.store.pods(deleted=False) if p.template.namespace == namespace]
            current = self.store.coverage(self.backend.clock.now()).covered
            current = current and not self.store.status.stale
            return current, {each.uid: "".join(each.ips) for each in pods}

        def equal():
            pods = api.list("v1", "Pod", namespace)
            real = {each["metadata"]["uid"]: each["status"].get("podIP", "") for each in pods}
            assert self.call(held) == (True, real)
            return True

        eventually(equal, 30, interval=0.1)
