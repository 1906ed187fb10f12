"""Logs a sample of the resources that got no pod, at the level `debug`."""

import json
import logging
from collections.abc import Sequence

from cachetools import TTLCache

from resolver.protocols.backend import Backend
from resolver.protocols.otlp.requests import MAX_RESOURCE_BYTES, Edit, Request

INTERVAL = 10.0
_SHOWN = (
    *("service.name", "k8s.pod.uid", "container.id", "k8s.pod.name", "k8s.namespace.name"),
    *("k8s.pod.ip", "k8s.node.name", "k8s.cluster.name"),
)
_MAX_REASONS = 256
_MAX_VALUE_LENGTH = 100

log = logging.getLogger(__name__)


class UnmatchedLog:
    """Logs one resource for each reason in `INTERVAL` seconds, with only its identifying keys."""

    def __init__(self, backend: Backend) -> None:
        self._shown = _SHOWN + backend.resolver.rules.telemetry.address_attributes
        self._logged: TTLCache[str, bool] = TTLCache(
            _MAX_REASONS, INTERVAL, backend.clock.monotonic
        )

    def sample(self, request: Request, edits: Sequence[Edit], peer: str) -> None:
        if not log.isEnabledFor(logging.DEBUG):
            return
        for reason, index in {edit.reason: n for n, edit in enumerate(edits)}.items():
            if reason and reason not in self._logged:
                self._logged[reason] = True
                resource = request.resources[index]
                sent = request.read(resource) if len(resource) <= MAX_RESOURCE_BYTES else {}
                shown = {key: sent[key][:_MAX_VALUE_LENGTH] for key in self._shown if key in sent}
                sender = f" from {peer}" if peer else ""
                log.debug("no pod for the resource %s%s: %s", json.dumps(shown), sender, reason)
