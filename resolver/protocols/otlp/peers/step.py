"""The step of the proxy that `--otlp-name-peers` adds."""

from collections.abc import Sequence

from resolver.protocols.backend import Backend
from resolver.protocols.otlp.byte_budget import Reservation
from resolver.protocols.otlp.json_request import JsonRequest
from resolver.protocols.otlp.late import LATE_AFTER, LateData, is_current
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.peers import in_json, in_protobuf
from resolver.protocols.otlp.peers.naming import GrowthError, Naming, Peers
from resolver.protocols.otlp.requests import Edit, Request
from resolver.protocols.otlp.signals import Signal


class PeerStep:
    """Edits an export's resources, and then names the ends in its records. It awaits no pod."""

    def __init__(
        self, backend: Backend, late: LateData | None, pacer: ExportPacer, max_growth: int
    ) -> None:
        self._peers = Peers(backend, late)
        self._pacer = pacer
        self._max_growth = max_growth

    async def edited(
        self,
        signal: Signal,
        request: Request,
        edits: Sequence[Edit],
        arrival: float,
        memory: Reservation,
    ) -> bytes | None:
        """The new request, or None if it would grow too much."""
        has_current = await self._has_current(request, arrival) if self._peers.late else True
        growth = sum([len(edit.own) + len(edit.shared) for edit in edits])
        body = await request.edited(edits)
        # The listener's copy and this one both stay until the last is whole.
        memory.resize(memory.size + len(body) + 2 * growth)
        is_json = isinstance(request, JsonRequest)
        naming = Naming(
            self._peers,
            JsonRequest.encode if is_json else in_protobuf.ENCODERS[signal.name],
            self._pacer,
            memory,
            arrival=arrival,
            room=self._max_growth - growth,
            has_current=has_current,
        )
        name_ends = in_json.name_ends if is_json else in_protobuf.name_ends
        try:
            return await name_ends(signal, body, [edit.origin for edit in edits], naming)
        except GrowthError:
            return None

    async def _has_current(self, request: Request, arrival: float) -> bool:
        first, _ = await request.time_range(arrival)
        if first >= arrival - LATE_AFTER:
            return True
        return any(is_current(made, arrival) for made in await request.time_ranges(arrival))
