"""Starts the server's parts, and stops them in the order that loses no call."""

import asyncio
import contextlib
import logging
import resource
import signal
from collections.abc import AsyncGenerator, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from resolver.core.events import Event, Reset
from resolver.core.resolver import Resolver
from resolver.core.rules import Rules
from resolver.core.store.reader import Store
from resolver.history.location import Location
from resolver.protocols.backend import Backend
from resolver.protocols.handlers import Method
from resolver.protocols.mesh import envoy, mixer
from resolver.protocols.native import inspection, listing
from resolver.protocols.native.lookups import Native
from resolver.protocols.pod_info import PodInfo
from resolver.protocols.watch import service as watch
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import JobGroup
from resolver.server import reflection
from resolver.server.admin import serve_admin
from resolver.server.allocator import tune_allocator
from resolver.server.dispatcher import Dispatcher
from resolver.server.garbage import manage_gc
from resolver.server.health import HEALTH_SERVICE, Health
from resolver.server.options import Address, ServerOptions
from resolver.server.otlp.options import OtlpOptions
from resolver.server.tls import Certificates
from resolver.server.transports.grpcio import GrpcioListener
from resolver.sources.kube.fleet import Fleet
from resolver.sources.kube.targets import Targets
from resolver.sources.kube.timing import Timing

if TYPE_CHECKING:
    from resolver.server.metrics import Metrics
    from resolver.server.transports.nghttp2.listener import Listener

_SERVICE = "resolver.v1.Resolver"
# Handlers never block, so only streams are still open by then.
_STOP_GRACE = 2.0

log = logging.getLogger(__name__)


class App:
    """The whole server. It reports ready only while it can answer, and drains before it stops."""

    def __init__(
        self,
        options: ServerOptions,
        otlp: OtlpOptions,
        rules: Rules,
        source: Store | Targets,
        history: Location | None = None,
    ) -> None:
        self._otlp = otlp
        self._options = options
        self._fleet: Fleet | None = None
        self._resolver = (
            Resolver(rules, [source])
            if isinstance(source, Store)
            else Resolver(rules, is_open=False)
        )
        self._backend = backend = Backend(self._resolver, Clock())
        if not isinstance(source, Store):
            timing = Timing(stale_after=options.stale_after)
            self._fleet = Fleet(self._resolver, source, timing, backend.clock, backend.pacer)
        self._history = None
        if history:
            from resolver.server.history import open_history

            self._history = open_history(history, options.history_retention, backend)
        self._resolver.declared_name = options.cluster_name
        self._pod_info = PodInfo(self._backend) if options.pod_info_metric else None
        self._health = Health([_SERVICE])
        self._dispatcher = Dispatcher(self._methods(), self._backend, options.max_concurrent_calls)
        self._certificates = self._otlp_certificates = Certificates.of(options.security)
        if otlp.own_security:
            self._otlp_certificates = Certificates.of(otlp.own_security)
        both = dict.fromkeys((self._certificates, self._otlp_certificates))
        self._all_certificates = [each for each in both if each]
        self._scrapes = JobGroup(self._backend.pacer)
        self._listening = False
        self._stopping = asyncio.Event()
        self._state_changed = asyncio.Event()
        self._resolver.subscribe(self._note_readiness)

    def _note_readiness(self, event: Event) -> None:
        if isinstance(event, Reset):
            self._state_changed.set()

    async def run(self, on_ready: Callable[[Address], None]) -> None:
        """Returns after SIGTERM or SIGINT. If any part fails, all stop and the error is raised."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        _raise_open_file_limit()
        tune_allocator()
        options, certificates = self._options, self._certificates
        admin_socket = options.admin_listen.bind("--admin-listen")
        listener = self._grpc_listener()
        async with contextlib.AsyncExitStack() as stack:
            tasks = [
                asyncio.create_task(manage_gc(self._resolver)),
                asyncio.create_task(self._await_stop()),
            ]
            if isinstance(listener, GrpcioListener):
                tasks.append(asyncio.create_task(listener.connections.watch()))
            for each in self._all_certificates:
                tasks.append(asyncio.create_task(each.warn_of_expiry()))
            if self._fleet:
                tasks.append(asyncio.create_task(self._fleet.run()))
            if self._history:
                tasks.append(asyncio.create_task(self._history.run()))
            stack.push_async_callback(_cancel, tasks)
            await stack.enter_async_context(
                serve_admin(admin_socket, self._why_not_ready, self._scrape, self._backend)
            )
            await listener.start()
            stack.push_async_callback(listener.stop, _STOP_GRACE)
            if self._otlp.listeners:
                from resolver.server.otlp.serve import serve_otlp

                await stack.enter_async_context(
                    serve_otlp(self._otlp, options, self._otlp_certificates, self._backend)
                )
            if options.http_listen:
                from resolver.server.transports.http.listener import serve_http

                await stack.enter_async_context(
                    serve_http(self._dispatcher, self._backend, options, certificates, _STOP_GRACE)
                )
            stack.callback(self._backend.waiters.release)
            self._listening = True
            tasks.append(
                asyncio.create_task(self._publish_health(lambda: on_ready(listener.address)))
            )
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()

    def _grpc_listener(self) -> "GrpcioListener | Listener":
        options = self._options
        if options.engine == "grpcio":
            return GrpcioListener(self._dispatcher, options, self._certificates)
        from resolver.server.transports.nghttp2.calls import lookup_service
        from resolver.server.transports.nghttp2.listener import Listener

        service = lookup_service(self._dispatcher)
        return Listener(service, options.listen, "--listen", options, self._certificates)

    def _methods(self) -> list[Method]:
        backend = self._backend
        return [
            *Native(backend).methods(),
            *watch.methods(backend),
            *inspection.methods(backend),
            *listing.methods(backend),
            *envoy.methods(backend),
            *mixer.methods(backend),
            *self._health.methods(),
            *reflection.methods([_SERVICE, HEALTH_SERVICE]),
        ]

    def _stop(self) -> None:
        self._stopping.set()
        self._state_changed.set()

    async def _await_stop(self) -> None:
        await self._stopping.wait()
        log.info("stopping")
        # Calls keep coming until every client and proxy has seen that we are not ready.
        await asyncio.sleep(self._options.shutdown_delay)

    def _why_not_ready(self) -> str:
        if self._stopping.is_set():
            return "stopping"
        if not self._listening:
            return "starting"
        return self._fleet.why_not_ready() if self._fleet and not self._resolver.ready else ""

    async def _publish_health(self, on_ready: Callable[[], None]) -> None:
        while True:
            self._state_changed.clear()
            was_serving = self._health.serving
            self._health.set_serving(not self._why_not_ready())
            if self._health.serving and not was_serving:
                on_ready()
            await self._state_changed.wait()

    @cached_property
    def _metrics(self) -> "Metrics":
        # The import would delay the first sync.
        from resolver.server.metrics import Metrics

        clusters = self._fleet.clusters if self._fleet else {}
        engine = self._options.engine
        return Metrics(self._backend, self._dispatcher, self._all_certificates, clusters, engine)

    async def _scrape(self) -> AsyncGenerator[bytes, None]:
        await self._scrapes.pause()
        yield self._metrics.render()
        if self._pod_info:
            async for piece in self._pod_info.scrape():
                yield piece


def _raise_open_file_limit() -> None:
    """Each connection is a file, and many systems allow only 1,024 unless a process asks."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS has no hard limit, and refuses that as a soft one.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
