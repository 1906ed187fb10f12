"""Divides the time of one address into rows, one for each holder in turn."""

from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

from resolver.core.answer import Answer
from resolver.core.keys import Form, Key
from resolver.core.resolver import Resolver
from resolver.core.store.reader import Store
from resolver.core.time.window import When
from resolver.runtime.listing.history import Recollection


class Row(NamedTuple):
    """An address had this holder from `since` up to `until`, which is inf while it still does.

    Both lie within the filter's times. The rows of one address in one cluster never overlap.
    """

    address: str
    since: float
    until: float
    answer: Answer


Steps = Iterator[Row | None]
"""Rows in the order of time. None follows a step that completes no row, so a caller can pause."""


class RowFinder(NamedTuple):
    """Finds the rows of any address in any one cluster, for the times of one list."""

    resolver: Resolver
    now: float
    since: float
    until: float
    leaves_open: bool
    """Whether a row that lasts up to `until` has no end, if its holder has not ended."""

    def present(self, address: str, store: Store) -> Steps:
        """The row of the present holder. It begins where lookups began to give that answer."""
        answer = self.resolver.resolve(address, None, store.name)
        holder = answer.pod or answer.resource
        if not holder or answer.ended:
            return
        claims = store.claims(Key(Form.ADDRESS, address), timed=False)
        starts = [each.start.by for each in claims if each.holder == holder and each.end.by == inf]
        if not starts:
            return
        # A rival may have had the address since then, or a Service may have had other pods.
        start, last = max(min(starts), 0), None
        for row in self._walk(address, store.name, self.resolver.resolve, start, self.now):
            last = row or last
            yield None
        if last and _identity(last.answer) == _identity(answer):
            yield Row(address, last.since, inf, answer)
        else:
            yield Row(address, max(start, self.now), inf, answer)

    def in_memory(self, address: str, store: Store) -> Steps:
        claims = store.claims(Key(Form.ADDRESS, address), timed=False)
        since = max(self.since, min([each.start.after for each in claims], default=inf))
        return self._walk(address, store.name, self.resolver.resolve, since, self.until)

    def in_history(self, address: str, cluster: str, past: Recollection) -> Steps:
        for first, end, known in past.held_spans(address, cluster):
            since, until = max(first, self.since), min(end, self.until)
            if known and since < until:
                yield Row(address, since, until, known)
            else:
                yield from self._walk(address, cluster, past.resolve, since, until)

    def _walk(
        self,
        address: str,
        cluster: str,
        resolve: Callable[[str, When, str], Answer],
        time: float,
        end: float,
    ) -> Steps:
        row = None
        while time < end:
            answer = resolve(address, When(time, self.now), cluster)
            until = min(answer.until, end)
            if until == self.until and self.leaves_open and not answer.ended:
                until = inf
            if row and _identity(row.answer) == _identity(answer):
                row = Row(address, row.since, until, answer)
            else:
                yield row
                row = Row(address, time, until, answer) if answer.pod or answer.resource else None
            time = until
        yield row


def uncontested_row(address: str, store: Store) -> Row | None:
    """The present row in the commonest case: one running pod has the address, with no rival."""
    answer = store.uncontested_answer(address)
    if answer is None or answer.stopped != inf or answer.ended:
        return None
    return Row(address, store.sole_address_start(address), inf, answer)


def _identity(answer: Answer) -> tuple[object, ...]:
    """Consecutive answers that agree in this make one row."""
    if answer.pod and answer.lineage:
        return answer.pod.uid, answer.lineage.workload[:4]
    holder, behind = answer.resource, answer.behind
    return holder and holder[:5], behind and behind[:4]
