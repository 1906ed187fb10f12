"""Says which answers are right, and which are owed, without reading the replica's store."""

from itertools import pairwise
from math import inf

from resolver.core.records import POD, SERVICE
from tests.model.world import POD_ADDRESSES, SERVICE_ADDRESSES

ROUNDING = 1.1
"""Timestamps are rounded down, and an event that is on time may take a moment more."""
REPORT_LAG = 5 + ROUNDING
"""For how long before reporting its first address a pod may be taken to have had it."""
SKEW = 2
"""How far a sender's clock may be off."""


class Oracle:
    """Judges one replica by the world's true history. An answer is a UID, or None for nobody."""

    def __init__(self, world, replica):
        self._world, self._replica, self._clock = world, replica, world.clock

    def last_reported(self, key):
        """The hold that is open according to the events that the replica has had."""
        version = self._replica.version
        holds = self._world.holds[key]
        return next((e for e in holds if e.start_version < version <= e.end_version), None)

    def right_answers(self, key, time):
        """What may be said about that time. To say "not observed" is never wrong."""
        hold = self._world.holder(key, time)
        right = {hold.uid if hold else None}
        if self._is_unaware(key) and time >= self._replica.current_at:
            reported = self.last_reported(key)
            right.add(reported.uid if reported else None)
        if hold is None or hold.start_version >= self._replica.version:
            # An object may be named just outside its time, but never in a known rival's.
            right |= {e.uid for e in self._world.holds[key] if self._is_near(e, time)}
        if hold and hold.start_version >= self._replica.version and self._is_unaware(key):
            # The pod had not reported the address by the last event that arrived.
            right.add(None)
        return right

    def right_backends(self, service_uid, time):
        """The pods that a Service may be said to have had behind it, as its only workload."""
        replica, pods = self._replica, self._world.selected_by(service_uid)
        is_blind = time >= replica.current_at and not replica.is_behind(POD)
        moments = [time, replica.current_at] if is_blind else [time]
        return {
            pod.uid
            for moment in moments
            for pod in pods
            if pod.start - ROUNDING <= moment < self._learned_of_end(pod) + ROUNDING
            and not any(
                e.start + ROUNDING <= moment < e.end - ROUNDING and e.name != pod.name for e in pods
            )
        }

    def right_senders(self, hold, first, last):
        """Whose records these may be said to be, if they are that holder's by its own clock."""
        right = {hold.uid}
        for time in (first, last):
            right |= self.right_answers(hold.key, time)
        holds, reach = self._world.holds[hold.key], SKEW + ROUNDING
        if self.is_unheard_of(hold):
            # Nothing tells a pod that we have not heard of from the skewed clock of the last one.
            right |= {each.uid for each in holds if first < each.end + reach}
        if hold.end <= self._replica.gaps[0][1] <= first:
            # The same goes for a pod that ended just before the replica started, and the next one.
            right |= {each.uid for each in holds if first < each.start < first + reach + REPORT_LAG}
        return right

    def is_unheard_of(self, hold):
        """Whether a delay that nothing shows hides the hold from the replica."""
        version = self._replica.version
        is_hidden = version < len(self._world.events) and version <= hold.start_version
        return is_hidden and self._is_unaware(hold.key)

    def is_provable(self, key, time):
        """Whether the replica has had all that it takes to give the true answer."""
        if hold := self._world.holder(key, time):
            since, until = self.proved_part(hold)
            if since <= time < until:
                return True
        return self._is_covered(time) and not any(
            self._is_at_an_edge(each, time) for each in self._world.holds[key]
        )

    def proved_part(self, hold):
        """The part of a hold that the object's own timestamps and the replica's watch prove."""
        replica = self._replica
        if hold.start_version >= replica.version or hold.end <= self._forgotten_until():
            return inf, -inf
        since = self._certain_from(hold)
        if hold.start_version not in replica.arrivals:
            reported = self._world.events[hold.start_version].time
            listed = min(end for _, end in replica.gaps if end >= reported)
            if hold.end <= listed:
                return inf, -inf
            since = max(since, listed) if hold.moved else since
        if hold.end_version >= replica.version:
            is_behind = replica.is_behind(hold.kind)
            return since, replica.proofs[hold.kind][-1] if is_behind else replica.current_at
        if hold.end_version not in replica.arrivals:
            return since, min(start for start, end in replica.gaps if end >= hold.end)
        return since, self._certain_until(hold)

    def _certain_from(self, hold):
        """A late move cannot be dated by a timestamp that may be that of an earlier write."""
        replica, version = self._replica, hold.start_version
        earlier = [each.time for each in self._world.events[:version]] + replica.proofs[POD]
        if hold.moved and any(int(hold.start) <= each < hold.start for each in earlier):
            return max(hold.start + ROUNDING, replica.arrivals.get(version, -inf))
        return hold.start + ROUNDING

    def _certain_until(self, hold):
        if hold.kind == POD:
            return hold.end - ROUNDING
        # Nothing in a deleted Service says when it was deleted, so only the last proof counts.
        proofs = self._replica.proofs[SERVICE]
        return max((each for each in proofs if each < hold.end), default=-inf)

    def _is_unaware(self, key):
        """Whether nothing tells the replica that it lacks events, if it does."""
        replica, kind = self._replica, SERVICE if key in SERVICE_ADDRESSES else POD
        return not replica.is_behind(kind)

    def _is_near(self, hold, time):
        early = REPORT_LAG if hold.key in POD_ADDRESSES and not hold.moved else ROUNDING
        end = self._learned_of_end(hold) if self._passes_for_on_time(hold) else hold.end
        return hold.start - early <= time < end + ROUNDING

    def _passes_for_on_time(self, hold):
        """Whether a Service's deletion came with no later write that shows it to be late."""
        arrivals = self._replica.arrivals
        if hold.kind != SERVICE or hold.end_version not in arrivals:
            return False
        arrived, events = arrivals[hold.end_version], self._world.events
        return not any(
            earlier.time < int(event.time) < arrived - 2 * ROUNDING and event.is_stamped
            for earlier, event in pairwise(events[hold.end_version : self._replica.version])
        )

    def _is_at_an_edge(self, hold, time):
        if hold.start_version == inf:
            return time >= hold.start
        reported = self._world.events[hold.start_version].time
        return (
            hold.start - REPORT_LAG <= time < max(reported + ROUNDING, self._certain_from(hold))
            or self._certain_until(hold) <= time < self._learned_of_end(hold) + ROUNDING
        )

    def _learned_of_end(self, hold):
        return self._replica.arrivals.get(hold.end_version, hold.end)

    def _is_covered(self, time):
        replica = self._replica
        proofs = [times[-1] for kind, times in replica.proofs.items() if replica.is_behind(kind)]
        return self._forgotten_until() < time < min([replica.current_at, *proofs]) and not any(
            start - ROUNDING <= time < end + ROUNDING
            for start, end in replica.gaps + replica.doubts
        )

    def _forgotten_until(self):
        retention, records = self._replica.limits
        evicted = self._replica.endings[:-records]
        return max([self._clock.time - retention, *evicted[-1:]])
