"""Answers a caller's key from any number of clusters."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import TypeVar

from resolver.core.answer import Answer, Miss, Outcome, ambiguous, missed
from resolver.core.claim_reader import ClaimReader
from resolver.core.errors import NotReadyError
from resolver.core.events import Event, Listener, Listeners, Registration, Reset
from resolver.core.keys import Form, InvalidKeyError, Key, parse_key
from resolver.core.lookup import look_up, name_namespaces
from resolver.core.rules import Rules
from resolver.core.store.reader import Store
from resolver.core.time.window import When
from resolver.core.walk import ChainOwners, nearest_owner

R = TypeVar("R", bound=ClaimReader)


class Resolver:
    """Looks keys up in every cluster's store, and passes their events on to its own listeners.

    It gives no answer before the first sync, and never lets one cluster speak for another.
    """

    def __init__(self, rules: Rules, stores: Iterable[Store] = (), *, is_open: bool = True) -> None:
        self.rules = rules
        self.declared_name = ""
        """The operator's name for the only cluster. A context's may be known nowhere else."""
        self._stores: dict[str, Store] = {}
        self._registrations: dict[str, Registration] = {}
        self._listeners = Listeners()
        self._open = is_open
        self._ready = False
        self._only: Store | None = None
        for store in stores:
            self.add(store)

    @property
    def stores(self) -> Mapping[str, Store]:
        return self._stores

    @property
    def ready(self) -> bool:
        return self._ready

    @property
    def retention(self) -> float:
        """The shortest of the stores' retentions."""
        return min((store.retention for store in self._stores.values()), default=inf)

    def subscribe(self, listener: Listener) -> Registration:
        return self._listeners.subscribe(listener)

    def add(self, store: Store) -> None:
        self._stores[store.name] = store
        self._registrations[store.name] = store.subscribe(self._pass_on)
        self._pass_on(Reset())

    def remove(self, name: str) -> None:
        del self._stores[name]
        self._registrations.pop(name).cancel()
        self._pass_on(Reset())

    def open(self) -> None:
        """Starts to answer, once every cluster has had its chance to sync."""
        if not self._open:
            self._open = True
            self._pass_on(Reset())

    def synced(self, cluster: str = "") -> list[Store]:
        """The stores that can answer: that cluster's, or all."""
        stores = self._stores.values()
        return [each for each in stores if each.status.ready and cluster in ("", each.name)]

    def require_ready(self, cluster: str = "") -> None:
        if not self._ready:
            raise NotReadyError("the first sync with the cluster has not finished")
        if cluster in self._stores and not self._stores[cluster].status.ready:
            raise NotReadyError(f"the first sync with cluster {cluster} has not finished")

    def has_key(self, key: str) -> bool:
        """Whether anything claims or has claimed this key, in exactly this spelling."""
        if self._only is not None:
            return self._only.has_key(key)
        return any(store.has_key(key) for store in self._stores.values())

    def parse(self, raw: str) -> Key:
        """Raises `InvalidKeyError`."""
        return parse_key(raw, self.has_key, self.rules.cluster_domains)

    def resolve(self, raw: str, when: When | None = None, cluster: str = "") -> Answer:
        """Raises `NotReadyError` before the first sync, and nothing else."""
        only = self._only
        if only and when is None and not cluster and (answer := only.uncontested_answer(raw)):
            return answer
        self.require_ready(cluster)
        try:
            key = self.parse(raw)
        except InvalidKeyError as error:
            return Answer(Outcome.INVALID, detail=str(error))
        return self.resolve_key(key, when, cluster)

    def resolve_key(self, key: Key, when: When | None = None, cluster: str = "") -> Answer:
        """For a key that has been parsed, once the resolver is ready."""
        if not cluster:
            return across(list(self._stores.values()), key, when)
        if cluster not in self._stores:
            return Answer(Outcome.INVALID, detail="no cluster has that name")
        return across([self._stores[cluster]], key, when)

    def with_owner(self, answer: Answer, kind: str) -> Answer:
        """Adds the nearest owner of a kind to an answer that has just been given."""
        if not kind or answer.lineage is None:
            return answer
        owners = ChainOwners(answer.lineage, self._stores[answer.cluster].owners)
        owner = nearest_owner(owners, answer.lineage, kind)
        return answer._replace(owner_sought=True, owner=owner)

    def _pass_on(self, event: Event) -> None:
        if type(event) is Reset:
            stores = list(self._stores.values())
            self._ready = self._open and any(store.status.ready for store in stores)
            self._only = stores[0] if self._ready and len(stores) == 1 else None
        self._listeners.send(event)


def across(
    stores: list[R],
    key: Key,
    when: When | None,
    look_up: Callable[[R, Key, When | None], Answer] = look_up,
) -> Answer:
    """Makes one answer of those that each cluster gives."""
    answers = {store: look_up(store, key, when) for store in stores if store.status.ready}
    found = [answer for answer in answers.values() if answer.outcome is not Outcome.UNKNOWN]
    if found and len(stores) == 1:
        return found[0]
    unsearched = [store for store in stores if not store.status.ready]
    if len(found) > 1:
        candidates = [each for answer in found for each in answer.candidates or (answer,)]
        answer = ambiguous(candidates, "several clusters have this key; name one")
    elif found:
        unsure = (Miss.NOT_OBSERVED, Miss.BEFORE_RETENTION)
        unobserved = [store for store, each in answers.items() if each.miss in unsure]
        # A cluster that has had the key at some time may well have had it then.
        rivals = [answers[store] for store in unobserved if store.has_key(key.text)]
        answer = (rivals or found)[0]
        unsearched += unobserved
    else:
        answer = max(answers.values(), key=lambda each: each.miss or 0)
        # For a given time, coverage has already said whether a stale watch matters.
        stale = [store for store in answers if when is None and _may_lack(store, key)]
        if answer.miss is Miss.NO_HOLDER and (unsearched or stale):
            answer = _out_of_reach([*unsearched, *stale])
    return answer._replace(
        unsearched=tuple(sorted(store.name for store in unsearched)),
        since=max(each.since for each in answers.values()),
        until=min(each.until for each in answers.values()),
    )


def _may_lack(store: ClaimReader, key: Key) -> bool:
    """Whether a stale watch could have brought the key. Only a name says in which namespace."""
    if key.form is Form.NAME:
        return store.status.is_stale_in(key.text.partition("/")[0])
    return bool(store.status.stale)


def _out_of_reach(stores: list[R]) -> Answer:
    names = []
    for store in sorted(stores, key=lambda each: each.name):
        stale = store.status.stale
        if store.status.ready and "" not in stale:
            names.append(f"{store.name} ({name_namespaces(tuple(sorted(stale)))})".strip())
        else:
            names.append(store.name)
    detail = f"not found, but may be in a cluster that is out of reach: {', '.join(names)}"
    return missed(Miss.CLUSTER_UNREACHABLE, detail)
