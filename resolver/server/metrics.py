"""Prometheus metrics about the service itself. They name no pod, and every label is bounded."""

import platform
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from resolver.core.answer import Outcome
from resolver.core.kinds import Access
from resolver.core.store.reader import Store
from resolver.protocols.backend import Backend
from resolver.protocols.stats import INCOMPLETE
from resolver.server.dispatcher import Dispatcher
from resolver.server.latency import BOUNDS
from resolver.server.tls import Certificates
from resolver.sources.kube.cluster import Cluster
from resolver.sources.kube.feed import Feed

Samples = Mapping[Any, float]
"""A metric's values. Each key is a tuple of label values."""


def _gauge(name: str, help: str, labels: tuple[str, ...], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"resolver_{name}", help, labels=labels), samples)


def _counter(name: str, help: str, labels: tuple[str, ...], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"resolver_{name}", help, labels=labels), samples)


def _filled(metric: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples.items():
        metric.add_metric(labels, value)
    return metric


MetricBuilder = Callable[[str, str, tuple[str, ...], Samples], Metric]

_OF_STORES: list[tuple[MetricBuilder, str, str, Callable[[Store], float]]] = [
    (_gauge, "cluster_synced", "1 after the first sync.", lambda s: s.status.ready),
    (_gauge, "cluster_stale", "1 while answers are marked stale.", lambda s: bool(s.status.stale)),
    (_gauge, "pods", "Pods stored, deleted ones included.", lambda s: s.counts().pods),
    (_gauge, "owners", "Other objects stored.", lambda s: s.counts().owners),
    (_gauge, "index_keys", "Keys that lead to something.", lambda s: s.counts().keys),
    (
        _gauge,
        "history_records",
        "Deleted pods and released keys.",
        lambda s: s.counts().history_records,
    ),
    (_counter, "history_evictions", "Records dropped early.", lambda s: s.counts().evictions),
    (_counter, "store_writes", "New or changed objects stored.", lambda s: s.counts().writes),
]
_OF_WATCHES: list[tuple[MetricBuilder, str, str, Callable[[Feed], float]]] = [
    (_gauge, "watch_age_seconds", "Since last known current.", lambda f: f.freshness.age),
    (_gauge, "watch_up", "1 while it works and keeps up.", lambda f: f.current),
    (_gauge, "watch_forbidden", "1 while RBAC refuses it.", lambda f: f.access is Access.FORBIDDEN),
    (_counter, "watch_errors", "Failed lists and watches.", lambda f: f.errors),
    (_counter, "watch_lists", "Completed lists.", lambda f: f.lists),
]


class Metrics:
    """Reads the server's plain counters at each scrape, so that no call pays for a library."""

    def __init__(
        self,
        backend: Backend,
        dispatcher: Dispatcher,
        certificates: list[Certificates],
        clusters: Mapping[str, Cluster],
        engine: str,
    ) -> None:
        self._build = (version("workload-resolver"), platform.python_version(), engine)
        self._resolver = backend.resolver
        self._stats = backend.stats
        self._waiters = backend.waiters
        self._routes = dispatcher.routes.values()
        self._certificates = certificates
        self._clusters = clusters
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        labels = ("version", "python_version", "engine")
        yield _gauge("build_info", "Always 1. The labels say what runs.", labels, {self._build: 1})
        yield from self._lookups()
        yield from self._calls()
        yield from self._expiries()
        yield from self._stores()
        yield from self._watches()
        for name, counter in self._stats.counters.items():
            samples = {(value,): count for value, count in counter.values.items()}
            yield _counter(name, counter.help, (counter.label,), samples)
        for name, (help, read) in self._stats.gauges.items():
            yield _gauge(name, help, (), {(): read()})

    def _lookups(self) -> Iterator[Metric]:
        tallies, waiters = self._stats.tallies, self._waiters
        yield _counter(
            "lookups",
            "Keys looked up.",
            ("protocol", "outcome"),
            {
                (protocol, outcome.name.lower()): counts[outcome]
                + counts[INCOMPLETE] * (outcome is Outcome.POD)
                for protocol, counts in tallies.items()
                for outcome in Outcome
            },
        )
        yield _counter(
            "incomplete_chains",
            "Lookups of pods whose owner chain could not be read to its end.",
            ("protocol",),
            {(protocol,): counts[INCOMPLETE] for protocol, counts in tallies.items()},
        )
        yield _gauge(
            "waiting_keys", "Keys in calls that are being held.", (), {(): waiters.waiting}
        )
        help = "Calls answered at once because too many were waiting."
        yield _counter("waits_refused", help, (), {(): waiters.refused})

    def _calls(self) -> Iterator[Metric]:
        durations = HistogramMetricFamily(
            "resolver_handler_seconds", "Time in a handler, waits included.", labels=["method"]
        )
        bounds = [*map(str, BOUNDS), "+Inf"]
        for route in self._routes:
            latency = route.latency
            buckets = list(zip(bounds, accumulate(latency.counts), strict=True))
            durations.add_metric([route.name], buckets, latency.total)
        yield durations
        refusals: Samples = {(route.name,): route.refusals for route in self._routes}
        yield _counter("calls_refused", "Calls ended with an error.", ("method",), refusals)

    def _expiries(self) -> Iterator[Metric]:
        expiries = [item for each in self._certificates for item in each.expiries().items()]
        expires = {(file,): each.expires for file, each in expiries}
        yield _gauge("tls_expiry_timestamp_seconds", "When it expires.", ("file",), expires)
        due = {(file,): each.renewal_due for file, each in expiries}
        yield _gauge("tls_renewal_timestamp_seconds", "When its renewal is due.", ("file",), due)

    def _stores(self) -> Iterator[Metric]:
        stores = self._resolver.stores.items()
        yield _gauge("ready", "1 once lookups are answered.", (), {(): self._resolver.ready})
        for build, name, help, read in _OF_STORES:
            yield build(name, help, ("cluster",), {(key,): read(store) for key, store in stores})

    def _watches(self) -> Iterator[Metric]:
        feeds = {
            (name, feed.endpoint.label, feed.collection.namespace): feed
            for name, cluster in self._clusters.items()
            for feed in cluster.feeds
        }
        labels = ("cluster", "resource", "watched_namespace")
        for build, name, help, read in _OF_WATCHES:
            yield build(name, help, labels, {key: read(feed) for key, feed in feeds.items()})
