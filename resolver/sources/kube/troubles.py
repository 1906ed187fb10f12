"""Logs what goes wrong with a cluster's feeds."""

import logging
from collections import Counter

from resolver.sources.kube.feed import Feed

# A watch that recovers by then is routine.
_FAILURES_BEFORE_WARNING = 3

log = logging.getLogger(__name__)


def describe_error(feed: Feed) -> str:
    endpoint, error, namespace = feed.endpoint, feed.error, feed.collection.namespace
    where = f" in namespace {namespace}" if namespace else ""
    if error is None:
        return f"the watch of {endpoint.label}{where} is behind the API server"
    if error.status in (0, 401):
        return str(error)
    if error.status != 403:
        return f"cannot watch {endpoint.label}{where}: {error}"
    return (
        f"forbidden to watch {endpoint.label}{where}; grant the rule"
        f' {{apiGroups: ["{endpoint.kind[0]}"], resources: ["{endpoint.plural}"],'
        ' verbs: ["get", "list", "watch"]}'
    )


class TroubleLog:
    """Writes one line for each trouble, however many feeds it hits, and one line at its end."""

    def __init__(self, cluster: str) -> None:
        self.prefix = f"{cluster}: " if cluster else ""
        self._troubles: dict[Feed, str] = {}
        self._feeds_hit: Counter[str] = Counter()

    def note(self, feed: Feed) -> None:
        if feed.current:
            if self.forget(feed):
                log.info("%swatching %s again", self.prefix, feed.endpoint.label)
            return
        if feed.error:
            worth_telling = feed.failures >= _FAILURES_BEFORE_WARNING or not feed.lists
        else:
            worth_telling = feed.lists > 0
        if worth_telling and (trouble := describe_error(feed)) != self._troubles.get(feed):
            self.forget(feed)
            if trouble not in self._feeds_hit:
                log.warning("%s%s", self.prefix, trouble)
            self._troubles[feed] = trouble
            self._feeds_hit[trouble] += 1

    def forget(self, feed: Feed) -> bool:
        """Returns whether this was the last feed that had its trouble."""
        if (trouble := self._troubles.pop(feed, None)) is None:
            return False
        self._feeds_hit[trouble] -= 1
        if not self._feeds_hit[trouble]:
            del self._feeds_hit[trouble]
        return trouble not in self._feeds_hit
