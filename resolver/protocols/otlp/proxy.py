"""Enriches an export and passes it on. It keeps no queue: upstream's answer is the sender's."""

from collections.abc import Sequence
from typing import Protocol

from resolver.core.errors import NotReadyError
from resolver.protocols.backend import Backend
from resolver.protocols.otlp.edits import Planner
from resolver.protocols.otlp.json_request import JsonRequest
from resolver.protocols.otlp.matching import RESULTS
from resolver.protocols.otlp.protobuf_request import ProtobufRequest
from resolver.protocols.otlp.requests import Plan, Request
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import RETRYABLE_HTTP, ExportError, unavailable
from resolver.protocols.otlp.wait_budget import Lookup, Patience

Headers = Sequence[tuple[str, str]]

# What an open call costs beyond its bytes, so that tiny requests are bounded too.
_CALL_BYTES = 16 * 1024
_WEIGHT_PER_TURN = 256 * 1024
_OUTCOMES = (
    *("forwarded", "forwarded_unenriched", "upstream_retryable", "upstream_permanent"),
    *("malformed", "too_large", "overloaded", "not_ready"),
)


class Upstream(Protocol):
    takes_json: bool

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        """Returns the response in protobuf, or raises `ExportError`."""

    async def close(self) -> None: ...


class Proxy:
    def __init__(
        self,
        backend: Backend,
        upstream: Upstream,
        *,
        wait: float,
        max_growth: int,
        max_in_flight: int,
    ) -> None:
        resolver, stats = backend.resolver, backend.stats
        self._resolver = resolver
        self._pacer = backend.pacer
        self._upstream = upstream
        self._planner = Planner(resolver)
        self._patience = Patience(backend, wait)
        self._max_growth = max_growth
        self._max_in_flight = max_in_flight
        self.in_flight = 0
        self._tallies = stats.lookups("otlp")
        help = "OTLP resources, by the key that found their pod or why none did."
        self._results = stats.counter("otlp_resources", help, "match", RESULTS)
        self._outcomes = stats.counter("otlp_requests", "OTLP exports.", "outcome", _OUTCOMES)
        stats.gauge("otlp_bytes_in_flight", "Held for OTLP exports.", lambda: self.in_flight)

    def admit(self, size: int) -> None:
        """Counts bytes into `in_flight`. The caller takes them out again."""
        if self.in_flight > self._max_in_flight:
            self._outcomes["overloaded"] += 1
            raise unavailable("too many bytes are in flight; try again")
        self.in_flight += size

    def count_refusal(self, error: ExportError) -> None:
        """For a request that is refused for what it is, here or by a listener."""
        if error.http_status not in RETRYABLE_HTTP:
            self._outcomes["too_large" if error.http_status == 413 else "malformed"] += 1

    async def export(
        self, signal: Signal, raw: bytes, is_json: bool, peer: str, headers: Headers
    ) -> bytes:
        """Returns the response in protobuf. `peer` is "" unless it is to be taken for the pod."""
        held = len(raw) + _CALL_BYTES
        self.admit(held)
        try:
            try:
                self._resolver.require_ready()
                if is_json and not self._upstream.takes_json:
                    # It loads all of OTLP's messages, which nothing else needs.
                    from resolver.protocols.otlp.transcode import to_protobuf

                    raw, is_json = await to_protobuf(signal, raw, self._pacer), False
                body = await self._enrich(signal, raw, is_json, peer, may_wait=True)
                while isinstance(body, dict):
                    await self._patience.hold(body)
                    # Others have grown meanwhile, and this one is about to.
                    self.admit(0)
                    body = await self._enrich(signal, raw, is_json, peer, may_wait=False)
            except NotReadyError as error:
                self._outcomes["not_ready"] += 1
                raise unavailable(str(error)) from None
            except ExportError as error:
                self.count_refusal(error)
                raise
            if body is not None and body is not raw:
                held += len(body)
                self.in_flight += len(body)
            return await self._forward(signal, raw, body, is_json, headers)
        finally:
            self.in_flight -= held

    async def _forward(
        self, signal: Signal, raw: bytes, enriched: bytes | None, is_json: bool, headers: Headers
    ) -> bytes:
        try:
            if enriched is not None:
                try:
                    response = await self._upstream.send(signal, enriched, is_json, headers)
                    self._outcomes["forwarded"] += 1
                    return response
                except ExportError as error:
                    if not error.is_about_size or len(enriched) <= len(raw):
                        raise
            # The sender would drop for good a batch that only our attributes made too large.
            response = await self._upstream.send(signal, raw, is_json, headers)
            self._outcomes["forwarded_unenriched"] += 1
            return response
        except ExportError as error:
            retryable = error.http_status in RETRYABLE_HTTP
            self._outcomes["upstream_retryable" if retryable else "upstream_permanent"] += 1
            raise

    async def _enrich(
        self, signal: Signal, raw: bytes, is_json: bool, peer: str, *, may_wait: bool
    ) -> bytes | dict[Lookup, float] | None:
        """The new request, or the keys to wait for first, or None if it would grow too much.

        Nothing that is parsed here outlives the call, so a held batch costs only its bytes.
        """
        encoding: type[Request] = JsonRequest if is_json else ProtobufRequest
        request = await encoding.parse(signal, raw, self._pacer)
        plans: list[Plan] = []
        awaited: list[Lookup] = []
        growth = weight = 0
        for plan in self._planner.plans(request, peer):
            growth += len(plan.own) + len(plan.shared)
            if growth > self._max_growth:
                return None
            plans.append(plan)
            if plan.awaited:
                awaited += plan.awaited
                if plan.own:
                    self._patience.excuse(plan.awaited)
            if (weight := weight + plan.weight) > _WEIGHT_PER_TURN:
                weight = 0
                await self._pacer.pause()
        if awaited and may_wait and (deadlines := self._patience.worth_waiting(set(awaited))):
            return deadlines
        results, tallies = self._results, self._tallies
        for plan in plans:
            results[plan.result] += 1
            tallies[plan.tally] += 1
        return await request.edited(plans) if growth else raw
