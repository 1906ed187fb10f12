"""Which workload was behind a Service, and from when."""

from resolver.core.records import Resource
from resolver.core.selected import Selected, selects, sole_workload
from resolver.core.store.reader import Store
from resolver.core.walk import Lineage


class Backends:
    """Adds to what the store knows the pods that it has lately dropped, or seen relabelled."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._former: dict[str, dict[Lineage, Selected]] = {}
        """By namespace."""

    def keep(self, pod: Selected) -> None:
        lineage, since, until = pod
        former = self._former.setdefault(lineage.template.namespace, {})
        if sibling := former.get(lineage):
            since, until = min(since, sibling.since), max(until, sibling.until)
        former[lineage] = Selected(lineage, since, until)

    def forget(self, before: float) -> None:
        for namespace, former in list(self._former.items()):
            for lineage in [each.lineage for each in former.values() if each.until <= before]:
                del former[lineage]
            if not former:
                del self._former[namespace]

    def changes(
        self, service: Resource, since: float, until: float
    ) -> list[tuple[float, Resource | None]]:
        """The workload at `since`, and at each time before `until` at which it may change."""
        selected = [each for each in self._store.selected(service, past=True) if each.until > since]
        selected += [
            each
            for each in self._former.get(service.namespace, {}).values()
            if selects(service.selector, each.lineage.template.labels)
        ]
        edges = {e for each in selected for e in (each.since, each.until) if since < e < until}
        return [
            (time, sole_workload([each for each in selected if each.since <= time < each.until]))
            for time in [since, *sorted(edges)]
        ]
