"""Who holds or held each address. Every row is what a lookup for any time in it would answer."""

from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from math import inf
from typing import NamedTuple, Protocol

from resolver.core.answer import Answer
from resolver.core.keys import Form, InvalidKeyError, Key, form_of
from resolver.core.records import NODE
from resolver.core.resolver import Resolver
from resolver.core.time.claims import Claim
from resolver.core.time.coverage import Stretch
from resolver.core.time.window import When
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer

_ADDRESSES_PER_READ = 100
_ROWS_PER_PAGE = 200


class Filter(NamedTuple):
    """Which rows are wanted. Without `since` and `until`, those of the present."""

    workload: str = ""
    """`NAME` or `Kind/NAME`."""
    namespace: str = ""
    node: str = ""
    key: str = ""
    """An address, a CIDR block, or any other key of the holder."""
    cluster: str = ""
    since: float | None = None
    until: float | None = None


class Row(NamedTuple):
    """An address had this holder from `since` up to `until`, which is inf while it still does.

    Both lie within the filter's times. The rows of one address in one cluster never overlap.
    """

    address: str
    since: float
    until: float
    answer: Answer


class Recollection(Protocol):
    """What has been read from the history database."""

    def resolve(self, raw: str, when: When, cluster: str = "") -> Answer: ...

    def holders(self, key: str, cluster: str = "") -> list[tuple[Answer, Claim]]: ...

    def held_spans(
        self, address: str, cluster: str
    ) -> Iterator[tuple[float, float, Answer | None]]: ...

    def unobserved(
        self, since: float, until: float, now: float, cluster: str = ""
    ) -> list[tuple[str, Stretch]]: ...


class History(Protocol):
    """The history database's reader."""

    stands_alone: bool

    def remembered(self, now: float) -> tuple[float, float]: ...

    async def present(self) -> float: ...

    async def addresses(self, after: str, limit: int) -> list[str]: ...

    async def recall(self, spans: Iterable[tuple[str, float, float]]) -> Recollection: ...


class Listing:
    """One request's rows, in the order of the addresses' text, and then of cluster and time.

    Raises `InvalidKeyError` for a bad key, and `NotReadyError` if the history is needed and fails.
    """

    def __init__(
        self,
        wanted: Filter,
        resolver: Resolver,
        clock: Clock,
        pacer: Pacer,
        history: History | None,
    ) -> None:
        resolver.require_ready(wanted.cluster)
        self._wanted, self._resolver, self._pacer = wanted, resolver, pacer
        self._clusters = sorted(store.name for store in resolver.synced(wanted.cluster))
        self._now = now = clock.now()
        self._is_present = wanted.since is None and wanted.until is None
        self._since = now if self._is_present else wanted.since or 0
        self._until = min(wanted.until or inf, now)
        self._history = history
        if history and not history.stands_alone:
            since, until = history.remembered(now)
            if self._is_present or (since <= self._since and self._until < until):
                self._history = None
        self._network, self._key = _parse_filter_key(resolver, wanted.key)

    async def unobserved(self) -> list[tuple[str, Stretch]]:
        """By cluster, the stretches of the listed time in which rows may be missing."""
        await self._find_present()
        since, until, cluster = self._since, self._until, self._wanted.cluster
        stores = [each for each in self._resolver.stores.values() if cluster in ("", each.name)]
        if self._is_present and not self._history:
            behind = [each for each in stores if each.status.stale or not each.status.ready]
            return [(each.name, Stretch(False, since, inf)) for each in behind]
        if self._history:
            return (await self._history.recall(())).unobserved(since, until, self._now, cluster)
        return [
            (store.name, Stretch(False, max(since, gap.since), min(until, gap.until)))
            for store in stores
            for gap in (store.gaps() if store.status.ready else [Stretch(False, -inf, inf)])
            if gap.since < until and since < gap.until
        ]

    async def pages(self) -> AsyncIterator[list[Row]]:
        """It reads a few addresses at a time, and lets calls run in between."""
        await self._find_present()
        page: list[Row] = []
        async for addresses in self._addresses():
            past = None
            if self._history and addresses:
                spans = [(address, self._since, self._until) for address in addresses]
                past = await self._history.recall(spans)
            for address in addresses:
                for cluster in self._clusters:
                    for row in self._rows(address, cluster, past):
                        if row and self._matches(row.answer):
                            page.append(row)
                        if len(page) == _ROWS_PER_PAGE:
                            yield page
                            page = []
                        if self._pacer.is_due():
                            await self._pacer.pause()
        if page:
            yield page

    async def _find_present(self) -> None:
        """With no cluster to ask, the present is the last moment that has been recorded."""
        if self._history and self._is_present and self._since == self._now:
            self._since = await self._history.present()
            self._until = self._since + 1e-3

    async def _addresses(self) -> AsyncIterator[list[str]]:
        if self._key and self._key.form is Form.ADDRESS:
            yield [self._key.text]
            return
        found = set()
        for store in self._resolver.synced(self._wanted.cluster):
            keys = store.keys()
            for start in range(0, len(keys), 5000):
                part = keys[start : start + 5000]
                found.update([key for key in part if form_of(key) is Form.ADDRESS])
                await self._pacer.pause()
        remembered, after, start = sorted(found), "", 0
        while True:
            page = remembered[start : start + _ADDRESSES_PER_READ]
            if self._history:
                page += await self._history.addresses(after, _ADDRESSES_PER_READ)
                page = sorted(set(page))[:_ADDRESSES_PER_READ]
            if not page:
                return
            after, network = page[-1], self._network
            start = bisect_right(remembered, after)
            yield [each for each in page if ip_address(each) in network] if network else page
            await self._pacer.pause()

    def _rows(self, address: str, cluster: str, past: Recollection | None) -> Iterator[Row | None]:
        """Yields None after each step that completes no row, so that the caller can pause."""
        if (store := self._resolver.stores.get(cluster)) is None:
            return
        if past is None and self._is_present:
            answer = store.uncontested_answer(address) or self._resolver.resolve(
                address, None, cluster
            )
            if (holder := answer.pod or answer.resource) and not answer.ended:
                claims = store.claims(Key(Form.ADDRESS, address), timed=False)
                starts = [e.start.by for e in claims if e.holder == holder and e.end.by == inf]
                if starts:
                    yield Row(address, min(starts), inf, answer)
        elif past is None:
            yield from self._walk(
                address, cluster, self._resolver.resolve, self._since, self._until
            )
        elif store.has_key(address) or self._may_match(past, address, cluster):
            for first, end, known in past.held_spans(address, cluster):
                since, until = max(first, self._since), min(end, self._until)
                if known and since < until:
                    yield Row(address, since, until, known)
                else:
                    yield from self._walk(address, cluster, past.resolve, since, until)
        yield None

    def _may_match(self, past: Recollection, address: str, cluster: str) -> bool:
        wanted = self._wanted
        if not (wanted.workload or wanted.namespace or wanted.node or self._key):
            return True
        return any(self._matches(answer) for answer, _ in past.holders(address, cluster))

    def _walk(
        self,
        address: str,
        cluster: str,
        resolve: Callable[[str, When, str], Answer],
        time: float,
        end: float,
    ) -> Iterator[Row | None]:
        row = None
        goes_on = self._wanted.until is None
        while time < end:
            answer = resolve(address, When(time, self._now), cluster)
            until = min(answer.until, end)
            if until == self._until and goes_on and not answer.ended:
                until = inf
            if row and _identity(row.answer) == _identity(answer):
                row = Row(address, row.since, until, answer)
            else:
                yield row
                row = Row(address, time, until, answer) if answer.pod or answer.resource else None
            time = until
        yield row

    def _matches(self, answer: Answer) -> bool:
        wanted, pod, resource = self._wanted, answer.pod, answer.resource
        if wanted.workload:
            kind, _, name = wanted.workload.rpartition("/")
            workload = answer.lineage.workload if answer.lineage else answer.behind
            if not workload or workload.name != name:
                return False
            if kind.lower() not in ("", workload.kind[1].lower()):
                return False
        if pod:
            namespace, node = pod.template.namespace, pod.placement.node
        elif resource:
            namespace, node = resource.namespace, resource.name if resource.kind == NODE else ""
        else:
            return False
        if self._key and not _has_key(answer, self._key):
            return False
        return wanted.namespace in ("", namespace) and wanted.node in ("", node)


def _parse_filter_key(
    resolver: Resolver, text: str
) -> tuple[IPv4Network | IPv6Network | None, Key | None]:
    try:
        if "/" in text:
            return ip_network(text.strip(), strict=False), None
    except ValueError:
        pass
    key = resolver.parse(text) if text else None
    if key and key.port:
        raise InvalidKeyError("rows have no ports, so leave the port out")
    return None, key


def _has_key(answer: Answer, key: Key) -> bool:
    if key.form is Form.ADDRESS:
        return True
    holder = answer.pod or answer.resource
    keys = holder.keys if holder else ()
    if key.is_short_id:
        return any(each.startswith(key.text) for each in keys)
    return key.text in keys or key.other_id in keys


def _identity(answer: Answer) -> tuple[object, ...]:
    """Consecutive answers that agree in this make one row."""
    if answer.pod and answer.lineage:
        return answer.pod.uid, answer.lineage.workload[:4]
    holder, behind = answer.resource, answer.behind
    return holder and holder[:5], behind and behind[:4]
