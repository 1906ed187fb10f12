"""Enriches an export and passes it on. It keeps no queue: upstream's answer is the sender's."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from resolver.core.errors import NotReadyError
from resolver.protocols.backend import Backend
from resolver.protocols.otlp.awaited import Awaited
from resolver.protocols.otlp.byte_budget import ByteBudget, Reservation
from resolver.protocols.otlp.edits import Editor
from resolver.protocols.otlp.json_request import JsonRequest
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.peers.step import PeerStep
from resolver.protocols.otlp.protobuf_request import ProtobufRequest
from resolver.protocols.otlp.requests import Request
from resolver.protocols.otlp.results import RESULTS
from resolver.protocols.otlp.signals import Signal
from resolver.protocols.otlp.status import RETRYABLE_HTTP, ExportError, refusal
from resolver.protocols.otlp.unmatched import UnmatchedLog
from resolver.protocols.otlp.wait_budget import WaitBudget

Headers = Sequence[tuple[str, str]]

CALL_BYTES = 32 * 1024
"""What an open call costs beyond its bytes, so that tiny requests are bounded too."""

_OUTCOMES = (
    *("forwarded", "forwarded_unenriched", "upstream_retryable", "upstream_permanent"),
    *("malformed", "too_large", "overloaded", "incomplete", "not_ready"),
)


class Upstream(Protocol):
    """The receiver that exports are forwarded to."""

    takes_json: bool

    async def send(self, signal: Signal, body: bytes, is_json: bool, headers: Headers) -> bytes:
        """Returns the response in protobuf, or raises `ExportError`."""

    async def close(self) -> None: ...


class _Sender(NamedTuple):
    """What is known of an export besides its content."""

    peer: str
    arrival: float
    """It stands for the time of records that have none, however long the export is then held."""


class Proxy:
    """Serves the exports of both listeners, within one budget of memory."""

    def __init__(
        self,
        backend: Backend,
        upstream: Upstream,
        *,
        wait: float,
        max_growth: int,
        max_in_flight: int,
        name_peers: bool = False,
    ) -> None:
        resolver, stats = backend.resolver, backend.stats
        self._resolver = resolver
        self._pacer = ExportPacer(backend.pacer)
        self._upstream = upstream
        self._clock = backend.clock
        self._editor = Editor(backend, self._pacer, max_growth, name_peers=name_peers)
        late = self._editor.late
        self._peers = PeerStep(backend, late, self._pacer, max_growth) if name_peers else None
        self._waits = WaitBudget(backend, wait)
        self._unmatched = UnmatchedLog(backend)
        self._max_growth = max_growth
        self.budget = budget = ByteBudget(max_in_flight)
        self.stats = stats
        self._tallies = stats.lookups("otlp")
        help = "OTLP resources, by the key that found their pod or why none did."
        self._results = stats.counter("otlp_resources", help, "match", RESULTS)
        self._outcomes = stats.counter("otlp_requests", "OTLP exports.", "outcome", _OUTCOMES)
        stats.gauge("otlp_bytes_in_flight", "Held for OTLP exports.", lambda: budget.in_flight)

    def count_refusal(self, error: ExportError) -> None:
        """Listeners call this once for each error that they answer with."""
        if error.outcome:
            self._outcomes[error.outcome] += 1

    async def pace(self) -> None:
        """A listener awaits this before it does any work on a body that it has reserved."""
        await self._pacer.spread()

    async def export(
        self,
        signal: Signal,
        raw: bytes,
        is_json: bool,
        peer: str,
        headers: Headers,
        memory: Reservation,
    ) -> bytes:
        """Returns the response in protobuf. `peer` is "" unless it is to be taken for the pod."""
        sender = _Sender(peer, self._clock.now())
        try:
            self._resolver.require_ready()
            # The enriched copy is reserved first, so that a refusal comes before the work.
            memory.resize(CALL_BYTES + 2 * len(raw))
            await self._pacer.start(len(raw))
            if is_json and not self._upstream.takes_json:
                # It loads all of OTLP's messages, which nothing else needs.
                from resolver.protocols.otlp.transcode import to_protobuf

                converted = await to_protobuf(signal, raw, self._pacer, self._max_growth)
                # The listener still holds the JSON.
                memory.resize(CALL_BYTES + len(raw) + 2 * len(converted))
                raw, is_json = converted, False
            body = await self._enrich_or_wait(signal, raw, is_json, sender, memory)
        except NotReadyError as error:
            raise refusal("not_ready", 503, str(error)) from None
        return await self._forward(signal, raw, body, is_json, headers)

    async def _enrich_or_wait(
        self, signal: Signal, raw: bytes, is_json: bool, sender: _Sender, memory: Reservation
    ) -> bytes | None:
        """Leaves `memory` at what the request holds while it is forwarded."""
        without_copy = memory.size - len(raw)
        body = await self._enrich(signal, raw, is_json, sender, memory, may_wait=True)
        while isinstance(body, dict):
            memory.resize(without_copy)
            await self._waits.hold(body)
            memory.resize(without_copy + len(raw))
            await self._pacer.start(len(raw))
            body = await self._enrich(signal, raw, is_json, sender, memory, may_wait=False)
        memory.resize(without_copy if body is None or body is raw else without_copy + len(body))
        return body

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
        self,
        signal: Signal,
        raw: bytes,
        is_json: bool,
        sender: _Sender,
        memory: Reservation,
        *,
        may_wait: bool,
    ) -> bytes | dict[Awaited, float] | None:
        """The new request, or the keys to wait for first, or None if it would grow too much.

        Nothing that is parsed here outlives the call, so a held batch costs only its bytes.
        """
        encoding: type[Request] = JsonRequest if is_json else ProtobufRequest
        request = await encoding.parse(signal, raw, self._pacer, memory)
        if (edits := await self._editor.edits(request, sender.peer, sender.arrival)) is None:
            return None
        if may_wait and (awaiting := [edit for edit in edits if edit.awaited]):
            for edit in awaiting:
                if edit.own:
                    self._waits.exempt(edit.all_awaited())
                    await self._pacer.pause()
            awaited = (each for edit in awaiting for each in edit.all_awaited())
            if deadlines := await self._waits.worth_waiting(awaited):
                return deadlines
        self._unmatched.sample(request, edits, sender.peer)
        results, tallies, changed = self._results, self._tallies, False
        for edit in edits:
            results[edit.result] += 1
            tallies[edit.tally] += 1
            if edit.own or edit.shared:
                changed = True
        # New attributes on metric points would make new series.
        if self._peers and signal.name != "metrics":
            return await self._peers.edited(signal, request, edits, sender.arrival, memory)
        return await request.edited(edits) if changed else raw
