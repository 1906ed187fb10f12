"""Finds the deletions that came late, by the versions that other watches had reached.

Kinds that share an etcd share its versions, so whatever has an older version happened earlier.
For kinds on separate etcds the comparison means nothing, so it is only ever used to add doubt.
"""

from collections import deque
from collections.abc import Callable

from resolver.core.time.coverage import Collection
from resolver.core.time.window import Arrival, Window
from resolver.sources.kube.freshness import is_older

# Healthy watches may be this far apart.
_MAX_LEAD = 1.0
# After a delay that they shared, the watches' backlogs arrive within this long of each other.
_BACKLOG_SPREAD = 5.0


class Versions:
    """Doubts a deletion that has no timestamp, if a later version existed well before it arrived.

    `add_gap` is told of the stretch of one whose lateness only shows after it has been written.
    """

    def __init__(self, add_gap: Callable[[Collection, float, float], None]) -> None:
        self._add_gap = add_gap
        self._recent: deque[tuple[float, str]] = deque()
        self._old = ""
        """The newest version that existed over `_MAX_LEAD` ago."""
        self._on_trust: list[tuple[Collection, str, Window]] = []

    def reset(self) -> None:
        """For when the clock is corrected, or a restored etcd may use its versions again."""
        self._recent.clear()
        self._old = ""

    def note(self, version: str, existed_by: float, now: float) -> None:
        """Takes in a version that any watch or probe has brought. Both are wall times."""
        if existed_by >= now - _MAX_LEAD:
            self._recent.append((existed_by, version))
            self._age(now)
            return
        self._keep_newest(version)
        trusted = self._still_on_trust(now)
        self._on_trust = []
        for collection, deletion, window in trusted:
            if existed_by < window.by - _MAX_LEAD and is_older(deletion, version):
                self._add_gap(collection, window.after, window.by)
            else:
                self._on_trust.append((collection, deletion, window))

    def check_deletion(self, collection: Collection, version: str, arrival: Arrival) -> Arrival:
        """For a deletion that has no timestamp."""
        window = arrival.window
        if not window.observed:
            return arrival
        self._age(window.by)
        if is_older(version, self._old):
            return arrival._replace(window=window._replace(observed=False))
        if self._on_trust and self._on_trust[0][2].by < window.by - 2 * _BACKLOG_SPREAD:
            self._on_trust = self._still_on_trust(window.by)
        self._on_trust.append((collection, version, window))
        return arrival

    def _still_on_trust(self, now: float) -> list[tuple[Collection, str, Window]]:
        return [each for each in self._on_trust if each[2].by > now - _BACKLOG_SPREAD]

    def _age(self, now: float) -> None:
        while self._recent and self._recent[0][0] < now - _MAX_LEAD:
            self._keep_newest(self._recent.popleft()[1])

    def _keep_newest(self, version: str) -> None:
        if not self._old or is_older(self._old, version):
            self._old = version
