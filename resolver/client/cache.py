"""Remembers settled answers for a short time."""

import contextlib
import threading
from collections.abc import Hashable, Iterable

from resolver.v1 import resolver_pb2 as pb

_MAX_ANSWERS = 50_000
_FOUND = (pb.OUTCOME_POD, pb.OUTCOME_NODE, pb.OUTCOME_SERVICE)


class Cache:
    """Keeps answers for `ttl` seconds, apart for each `variant` of the options. Thread-safe."""

    def __init__(self, ttl: float) -> None:
        # Most clients have no cache, and need not pay for the import.
        from cachetools import TTLCache

        # It holds bytes, as a message keeps its whole batch alive and its caller may change it.
        self._answers: TTLCache[tuple[str, Hashable], bytes] = TTLCache(_MAX_ANSWERS, ttl)
        self._lock = threading.Lock()

    def get(self, keys: Iterable[str], variant: Hashable) -> dict[str, pb.Answer]:
        found = {}
        with self._lock:
            for key in keys:
                with contextlib.suppress(KeyError):
                    found[key] = pb.Answer.FromString(self._answers[key, variant])
        return found

    def put(self, answers: dict[str, pb.Answer], variant: Hashable) -> None:
        with self._lock:
            for key, answer in answers.items():
                if _is_settled(answer):
                    self._answers[key, variant] = answer.SerializeToString()


def _is_settled(answer: pb.Answer) -> bool:
    """Any other answer is likely to change at any moment."""
    return answer.outcome in _FOUND and not (
        answer.ended
        or answer.stale
        or answer.unsearched_clusters
        or answer.walk_end == pb.WALK_END_OWNER_NOT_SEEN
    )
