"""Answers a caller's key from any number of clusters."""

from collections.abc import Iterable, Sequence

from resolver.core.answer import Answer, Miss, Outcome, ambiguous, missed
from resolver.core.errors import NotReadyError
from resolver.core.keys import MAX_KEY_LENGTH, InvalidKeyError, Key, form_of, parse_key
from resolver.core.lookup import NO_HOLDER, look_up
from resolver.core.records import Pod
from resolver.core.store import Listener, Store
from resolver.core.time.claims import Entry


class Resolver:
    """Also a `Listener`: it passes each store's changes on to its own listeners."""

    def __init__(self, stores: Iterable[Store] = (), *, ready: bool = True) -> None:
        self.stores: dict[str, Store] = {}
        self.listeners: list[Listener] = []
        self.open = ready
        """Whether every cluster has had its chance to sync."""
        self.declared_name = ""
        """The operator's name for the only cluster. A context's may be known nowhere else."""
        self._only: Store | None = None
        for store in stores:
            self.add(store)

    @property
    def ready(self) -> bool:
        return self.open and any(store.ready for store in self.stores.values())

    def add(self, store: Store) -> None:
        self.stores[store.name] = store
        store.listeners.append(self)
        self.reset()

    def remove(self, name: str) -> None:
        self.stores.pop(name).listeners.remove(self)
        self.reset()

    def set_open(self) -> None:
        self.open = True
        self.reset()

    def changed(self, keys: Sequence[str], pod: Pod | None) -> None:
        for listener in self.listeners:
            listener.changed(keys, pod)

    def reset(self) -> None:
        alone = len(self.stores) == 1 and self.ready
        self._only = next(iter(self.stores.values())) if alone else None
        for listener in self.listeners:
            listener.reset()

    def synced(self, cluster: str = "") -> list[Store]:
        """The stores that can answer: that cluster's, or all."""
        return [each for each in self.stores.values() if each.ready and cluster in ("", each.name)]

    def require_ready(self, cluster: str = "") -> None:
        if not self.ready:
            raise NotReadyError("the first sync with the cluster has not finished")
        if cluster in self.stores and not self.stores[cluster].ready:
            raise NotReadyError(f"the first sync with cluster {cluster} has not finished")

    def parse(self, raw: str) -> Key:
        """Raises `InvalidKeyError`. UIDs in snapshots and tests need not look like UUIDs."""
        text = raw.strip()
        for store in self.stores.values():
            if text in store.index.slots and len(raw) <= MAX_KEY_LENGTH:
                return Key(form_of(text), text)
        return parse_key(raw)

    def resolve(self, raw: str, at: float | None = None, cluster: str = "") -> Answer:
        """Raises `NotReadyError` before the first sync, and nothing else."""
        store = self._only
        if store is not None and at is None and not cluster:
            # With a single claimant there is nothing to rank.
            entry = store.index.slots.get(raw)
            if type(entry) is Entry and raw not in entry.pod.container_ids:
                return Answer(Outcome.POD, store, entry, store.lineage(entry))
        self.require_ready(cluster)
        try:
            key = self.parse(raw)
        except InvalidKeyError as error:
            return Answer(Outcome.INVALID, detail=str(error))
        if not cluster:
            return _across(list(self.stores.values()), key, at)
        if cluster not in self.stores:
            return Answer(Outcome.INVALID, detail="no cluster has that name")
        return _across([self.stores[cluster]], key, at)


def _across(stores: list[Store], key: Key, at: float | None) -> Answer:
    answers = {store: look_up(store, key, at) for store in stores if store.ready}
    found = [answer for answer in answers.values() if answer.outcome is not Outcome.UNKNOWN]
    unsearched = [store for store in stores if not store.ready]
    if len(found) > 1:
        candidates = [each for answer in found for each in answer.candidates or (answer,)]
        answer = ambiguous(candidates, "several clusters have this key; name one")
    elif found:
        blind = [store for store, each in answers.items() if each.miss is Miss.NOT_OBSERVED]
        rivals = [answers[store] for store in blind if key.text in store.index.slots]
        answer = (rivals or found)[0]
        unsearched += blind
    else:
        answer = max(answers.values(), key=lambda each: each.miss or 0, default=NO_HOLDER)
        behind = sorted(store.name for store in stores if store.stale or not store.ready)
        if behind and answer.miss is Miss.NO_HOLDER:
            detail = f"not found, but may be in a cluster that is out of reach: {', '.join(behind)}"
            answer = missed(Miss.CLUSTER_UNREACHABLE, detail)
    if unsearched:
        return answer._replace(unsearched=tuple(sorted(store.name for store in unsearched)))
    return answer
