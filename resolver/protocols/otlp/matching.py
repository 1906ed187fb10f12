"""Which pod a resource is about, if its attributes leave no doubt."""

from collections.abc import Mapping
from typing import NamedTuple

from resolver.core.answer import Answer, Outcome
from resolver.core.keys import Form, form_of, is_opaque_id, parse_address
from resolver.core.records import REPLICA_SET, Container, Pod
from resolver.core.resolver import Resolver
from resolver.core.store import DEFAULT_RETENTION
from resolver.runtime.waiting import lacks_owner, may_improve

Sent = Mapping[str, str]
"""A resource's attributes as they came."""

OPAQUE = "\0"
"""Stands for a value that is not one string. It is not empty, and names nothing."""

RESULTS = ("uid", "container", "name", "address", "peer", "unknown", "contradicted", "unnamed")

OWNER_KEYS = {
    kind: (f"k8s.{kind[1].lower()}.name", f"k8s.{kind[1].lower()}.uid")
    for kind in (
        REPLICA_SET,
        ("apps", "Deployment"),
        ("apps", "StatefulSet"),
        ("apps", "DaemonSet"),
        ("batch", "Job"),
        ("batch", "CronJob"),
        ("", "ReplicationController"),
    )
}
"""The attributes for the name and UID of each built-in owner."""

# These give each pod a random name, which no later pod will have.
_RANDOM_NAMERS = (
    REPLICA_SET,
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("", "ReplicationController"),
)
UNDECLARED = Container("", "")
"""The sender names a container that the pod does not have."""
_INVALID = Answer(Outcome.INVALID)


class Match(NamedTuple):
    result: str
    """The key that found the pod, or why none did."""
    answer: Answer | None = None
    container: Container | None = None

    @property
    def found(self) -> bool:
        return self.result not in ("unknown", "contradicted", "unnamed")


class Search:
    """One resource's lookups. The strongest key decides, and the others may only object."""

    def __init__(self, resolver: Resolver, sent: Sent) -> None:
        self._resolver = resolver
        self._sent = sent
        named = sent.get("k8s.cluster.name", "")
        self.cluster = named if len(resolver.stores) > 1 and named in resolver.stores else ""
        self.keys: list[str] = []
        """All that the match depends on."""
        self.awaited: list[str] = []
        """Those whose answer may soon be better."""

    def match(self, peer: str) -> Match:
        get = self._sent.get
        name, namespace = get("k8s.pod.name"), get("k8s.namespace.name")
        name_key = f"{namespace}/{name}" if name and namespace else None
        container_id = get("container.id", "")
        if uid := get("k8s.pod.uid"):
            return self._by_uid(uid, container_id)
        if container_id:
            return self._by_container(container_id, name_key)
        if name_key:
            return self._checked("name", self._look_up(name_key))
        if address := get("k8s.pod.ip"):
            return self._checked("address", self._look_up(parse_address(address.strip())))
        if peer and not name:
            return self._checked("peer", self._look_up(parse_address(peer)))
        return Match("unnamed")

    def _by_uid(self, uid: str, container_id: str) -> Match:
        answer = self._look_up(uid if is_opaque_id(uid) else None)
        if answer.container:
            return Match("contradicted", answer)
        if answer.entry is None or not container_id:
            return self._checked("uid", answer)
        other = self._look_up_container(container_id)
        if other.entry not in (None, answer.entry):
            return Match("contradicted", answer)
        self._expect_no_more_containers(answer.entry.pod, container_id)
        return self._checked("uid", answer, other.container)

    def _by_container(self, container_id: str, name_key: str | None) -> Match:
        answer = self._look_up_container(container_id)
        if answer.container:
            return self._checked("container", answer, answer.container)
        # SDKs often report the sandbox's ID, which no pod status has. But the ID may as well be
        # of a pod that is long gone, so only a name that is never used twice can stand in.
        if name_key and answer.entry is None:
            named = self._look_up(name_key)
            chain = named.lineage.chain if named.lineage else ()
            if named.entry and chain and chain[0].kind in _RANDOM_NAMERS:
                self._expect_no_more_containers(named.entry.pod, container_id)
                return self._checked("name", named)
        return Match("unknown", answer)

    def _expect_no_more_containers(self, pod: Pod, container_id: str) -> None:
        """Once every container has an ID, one that misses is taken to be the sandbox's."""
        if len(set(pod.container_names)) >= len(pod.template.containers):
            self.awaited = [key for key in self.awaited if not container_id.endswith(key)]

    def _look_up_container(self, container_id: str) -> Answer:
        bare = container_id.rpartition("://")[2]
        return self._look_up(bare if is_opaque_id(bare) else None)

    def _look_up(self, key: str | None) -> Answer:
        if key is None:
            return _INVALID
        self.keys.append(key)
        if self.cluster and not self._resolver.stores[self.cluster].ready:
            # One cluster that is out of reach must not hold up a batch from many.
            return Answer(Outcome.UNKNOWN)
        answer = self._resolver.resolve(key, None, self.cluster)
        if is_awaited(key, answer):
            self.awaited.append(key)
        return answer

    def _checked(self, result: str, answer: Answer, container: Container | None = None) -> Match:
        reusable = result not in ("uid", "container")
        if answer.entry is None or (reusable and answer.unsearched):
            return Match("unknown", answer)
        pod = answer.entry.pod
        if result in ("address", "peer"):
            if _ended_too_long_ago(answer, 0 if result == "peer" else DEFAULT_RETENTION):
                return Match("unknown", answer)
            if self._is_from_elsewhere(answer):
                return Match("contradicted", answer)
        if self._contradicts(pod, reusable):
            return Match("contradicted", answer)
        if container is None and (name := self._sent.get("k8s.container.name")):
            declared = (each for each in pod.template.containers if each.name == name)
            container = next(declared, UNDECLARED)
        return Match(result, answer, container)

    def _contradicts(self, pod: Pod, reusable: bool) -> bool:
        """`k8s.pod.ip` has no say: forwarders fill it in with whatever address they saw."""
        facts = [("k8s.namespace.name", pod.template.namespace), ("k8s.pod.name", pod.name)]
        if reusable and pod.placement.node:
            facts.append(("k8s.node.name", pod.placement.node))
        return any((self._sent.get(key) or fact) != fact for key, fact in facts)

    def _is_from_elsewhere(self, answer: Answer) -> bool:
        """Addresses repeat between clusters and over time, so any disagreement counts."""
        chain = answer.lineage.chain if answer.lineage else ()
        facts = {OWNER_KEYS[link.kind][0]: link.name for link in chain if link.kind in OWNER_KEYS}
        if answer.lineage and answer.lineage.unread is None:
            facts = {keys[0]: "" for keys in OWNER_KEYS.values()} | facts
        if self._resolver.declared_name:
            facts["k8s.cluster.name"] = self._resolver.declared_name
        return any((self._sent.get(key) or fact) != fact for key, fact in facts.items())


def _ended_too_long_ago(answer: Answer, seconds: float) -> bool:
    """A finished pod keeps its address in its status for as long as it exists."""
    store, entry = answer.store, answer.entry
    if store is None or entry is None or not entry.ended:
        return False
    return store.clock() - entry.times.running_until >= seconds


def is_awaited(key: str, answer: Answer) -> bool:
    """An ended pod may pass its name and address on to a new pod, but never an ID."""
    if answer.entry is not None and form_of(key) is Form.UNIQUE_ID:
        return lacks_owner(answer)
    return may_improve(answer)
