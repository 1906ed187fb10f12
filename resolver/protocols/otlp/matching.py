"""Which pod a resource is about, if its attributes leave no doubt."""

from math import inf
from typing import TYPE_CHECKING

from resolver.core.answer import Answer, Miss, Outcome
from resolver.core.keys import is_opaque_id, parse_address
from resolver.core.records import Container, Pod
from resolver.core.resolver import Resolver
from resolver.core.time.window import When
from resolver.protocols.otlp.awaited import Awaited, awaited_holder, is_awaited
from resolver.protocols.otlp.contradictions import checked
from resolver.protocols.otlp.forwarders import Forwarders
from resolver.protocols.otlp.holders import holder_during
from resolver.protocols.otlp.results import Match, contradicted, unknown
from resolver.protocols.otlp.sent import OPAQUE, Sent, SentKeys
from resolver.protocols.otlp.times import TimeRange
from resolver.runtime.waiting import MAX_WAIT, Lookup, lacks_owner

if TYPE_CHECKING:
    from resolver.history.recollection import Recollection

_INVALID = Answer(Outcome.INVALID)
_UNKNOWN = Answer(Outcome.UNKNOWN)


class Search:
    """One resource's lookups. The strongest key decides, and the others may only object.

    An address or a reusable name means the pod that held it throughout `made`. With `past`, which
    has read the `SentKeys` around that time, the same rules apply to the history's records.
    """

    def __init__(
        self,
        resolver: Resolver,
        sent: Sent,
        made: TimeRange,
        now: float,
        forwarders: Forwarders,
        past: "Recollection | None" = None,
    ) -> None:
        self._resolver = resolver
        self._forwarders = forwarders
        self._past = past
        self._source = past or resolver
        self._sent = sent
        self._made = made
        self._now = now
        named = sent.get("k8s.cluster.name", "")
        self._cluster = named if len(resolver.stores) > 1 and named in resolver.stores else ""
        self.keys: list[str] = []
        """The indexed keys that the match depends on, beginning with the one that decided."""
        self.awaited: list[Awaited] = []
        self.container_missed = False
        """Whether a `container.id` that no known pod has gave way to a weaker key."""
        self.timed = False
        """Whether the match depends on when the records were made."""
        self.since, self.until = -inf, inf
        """It holds for any records from `since` up to `until`."""

    def match(self, peer: str) -> Match:
        keys = SentKeys.of(self._sent, self._resolver.rules.telemetry)
        if keys.uid:
            match = self._by_uid(keys.uid, keys.container_id)
        elif keys.container_id:
            match = self._by_container(keys, peer)
        else:
            match = self._by_name_or_address(keys, peer)
        if match.result in ("uid", "container", "name") and match.answer and not self._past:
            self._forwarders.note(match.answer, keys.address or peer)
        return match

    def _by_uid(self, uid: str, container_id: str) -> Match:
        answer = self._look_up(uid if is_opaque_id(uid) else None)
        if answer.container:
            return contradicted("k8s.pod.uid", answer)
        if answer.pod is None or not container_id:
            return self._checked("uid", answer)
        other = self._look_up_container(container_id)
        if other.pod not in (None, answer.pod):
            return contradicted("container.id", answer)
        self._expect_no_more_containers(answer.pod, container_id)
        return self._checked("uid", answer, other.container)

    def _by_container(self, keys: SentKeys, peer: str) -> Match:
        answer = self._look_up_container(keys.container_id)
        if answer.container:
            return self._checked("container", answer, answer.container)
        if answer.pod or answer.candidates or keys.container_id == OPAQUE:
            return unknown("container", answer)
        # SDKs often report the sandbox's ID, which no pod status has, so a weaker key decides.
        self.container_missed = True
        for_container, self.awaited = self.awaited, []
        container_keys, self.keys = self.keys, []
        match = self._by_name_or_address(keys, peer)
        self.keys += container_keys
        if match.found and match.answer and match.answer.pod:
            if not self._sent.get("k8s.pod.name") and match.answer.pod in self._forwarders:
                # The ID is more likely that of a new pod, whose data this one passes on.
                self.awaited = for_container
                return unknown("container", answer)
            self.awaited += for_container
            self._expect_no_more_containers(match.answer.pod, keys.container_id)
            return match
        # A sandbox's ID never arrives, and would hold the batch after the weaker key had.
        self.awaited = self.awaited or for_container
        return unknown("container", answer) if match.result == "unnamed" else match

    def _by_name_or_address(self, keys: SentKeys, peer: str) -> Match:
        if keys.name:
            return self._by_reusable_key("name", keys.name)
        if keys.address:
            return self._by_reusable_key("address", parse_address(keys.address.strip()))
        if peer:
            return self._by_reusable_key("peer", parse_address(peer))
        return Match("unnamed", reason="it has no attribute that identifies a pod")

    def _by_reusable_key(self, result: str, key: str | None) -> Match:
        present = self._look_up(key)
        if key is None or present.outcome is Outcome.INVALID or present is _UNKNOWN:
            return unknown(result, present)
        # A key that nobody has claimed, or that only one pod ever can, needs no times.
        if not self._source.has_key(self.keys[-1]) or self._is_never_reused(key, present):
            return self._checked(result, present)
        self.timed = True
        holder = holder_during(
            self._resolver, key, self._cluster, self._made, self._now, self._past
        )
        answer, self.since, self.until = holder.answer, holder.since, holder.until
        # The connection is open now, so its address must also be that pod's now.
        left = result == "peer" and (present.ended or present.pod != answer.pod)
        self.awaited = []
        if lacks_owner(answer) and not left:
            self.awaited = [Awaited(Lookup(key, max(answer.since, self._made[0]), self._cluster))]
        elif (answer.miss or holder.outside or left) and self._made[1] > self._now - MAX_WAIT:
            lookup = Lookup(key, self._made[1], self._cluster)
            self.awaited = awaited_holder(self._resolver, lookup, present, answer, self._now)
        if answer.key_stale:
            return unknown(result, _UNKNOWN._replace(miss=Miss.CLUSTER_UNREACHABLE))
        if left:
            return unknown(result, _UNKNOWN)
        return self._checked(result, answer)

    def _is_never_reused(self, key: str, answer: Answer) -> bool:
        pod = answer.pod
        if pod is None or key != pod.key or not pod.has_random_name:
            return False
        if self._past:
            holders = self._past.holders(key, answer.cluster)
            return all(claim.holder.uid == pod.uid for _, claim in holders)
        return self._resolver.stores[answer.cluster].sole_claimant(key) is not None

    def _expect_no_more_containers(self, pod: Pod, container_id: str) -> None:
        """Once every container has an ID, one that misses is taken to be the sandbox's."""
        if len(set(pod.container_names)) >= len(pod.template.containers):
            self.awaited = [e for e in self.awaited if not container_id.endswith(e.lookup.key)]

    def _look_up_container(self, container_id: str) -> Answer:
        bare = container_id.rpartition("://")[2]
        return self._look_up(bare if is_opaque_id(bare) else None)

    def _look_up(self, key: str | None) -> Answer:
        """The key's present answer or, from the history, that at the last record's time."""
        if key is None:
            return _INVALID
        if self._cluster and not self._resolver.stores[self._cluster].status.ready:
            # One cluster that is out of reach must not hold up a batch from many.
            return _UNKNOWN
        if self._past:
            answer = self._past.resolve(key, When(self._made[1], self._now), self._cluster)
        else:
            answer = self._resolver.resolve(key, None, self._cluster)
        invalid = answer.outcome is Outcome.INVALID
        self.keys += (key,) if invalid else self._source.parse(key).dependencies
        if is_awaited(lookup := Lookup(key, None, self._cluster), answer):
            self.awaited.append(Awaited(lookup))
        return answer

    def _checked(self, result: str, answer: Answer, container: Container | None = None) -> Match:
        return checked(self._resolver, self._sent, Match(result, answer, container), self.keys)
