"""gRPC's health protocol, as ordinary methods that any transport can serve."""

import asyncio
from collections.abc import AsyncGenerator, Iterable

from grpc_health.v1 import health_pb2

from resolver.protocols.handlers import Method, RefusalError, Subscription, Unary
from resolver.protocols.requests import parse_request
from resolver.wire.status import Code

HEALTH_SERVICE = "grpc.health.v1.Health"
HEALTH_PATH = f"/{HEALTH_SERVICE}/"

_SERVING, _NOT_SERVING, _SERVICE_UNKNOWN = (
    health_pb2.HealthCheckResponse(status=status).SerializeToString()
    for status in ("SERVING", "NOT_SERVING", "SERVICE_UNKNOWN")
)


class Health:
    """Gives one status for the server and for each of its services. It starts as not serving."""

    def __init__(self, services: Iterable[str]) -> None:
        # The empty name stands for the whole server.
        self._services = {"", *services}
        self.serving = False
        self._changed = asyncio.Event()

    def methods(self) -> list[Method]:
        return [
            Unary(f"{HEALTH_PATH}Check", self._check),
            Subscription(f"{HEALTH_PATH}Watch", self._watch),
        ]

    def set_serving(self, serving: bool) -> None:
        if serving != self.serving:
            self.serving = serving
            self._changed.set()
            self._changed = asyncio.Event()

    def _check(self, raw: bytes) -> bytes:
        if not self._asks_for_our_service(raw):
            raise RefusalError(Code.NOT_FOUND, "no service has that name")
        return self._status()

    async def _watch(self, raw: bytes) -> AsyncGenerator[bytes, None]:
        is_known = self._asks_for_our_service(raw)
        sent = None
        while True:
            status = self._status() if is_known else _SERVICE_UNKNOWN
            if status == sent:
                await self._changed.wait()
            else:
                sent = status
                yield status

    def _asks_for_our_service(self, raw: bytes) -> bool:
        return parse_request(health_pb2.HealthCheckRequest, raw).service in self._services

    def _status(self) -> bytes:
        return bytes(_SERVING if self.serving else _NOT_SERVING)
