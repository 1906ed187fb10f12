"""The deleted pods and released keys that still answer, in the order in which they expire."""

from collections import deque

from resolver.core.records import Pod
from resolver.core.time.claims import Claim, Entry

# Editing one pod's network annotation must not push every other pod out of the history.
_MAX_RELEASED_PER_POD = 64

Record = tuple[float, str, Entry | Claim]
"""When we learned of it; then a UID and its deleted pod, or a key and its released claim."""


class History:
    def __init__(self) -> None:
        self._records: deque[Record] = deque()
        self.released: dict[Entry, list[str]] = {}
        """The keys that still lead to a pod though it has given them up."""

    def __len__(self) -> int:
        return len(self._records)

    def reaches_back_to(self, time: float) -> bool:
        return bool(self._records) and self._records[0][0] <= time

    def add(self, now: float, key: str, past: Entry | Claim) -> None:
        self._records.append((now, key, past))
        if isinstance(past, Claim):
            self.released.setdefault(past.entry, []).append(key)

    def pop_oldest(self) -> Record:
        _, key, past = record = self._records.popleft()
        if isinstance(past, Claim):
            self.released[past.entry].remove(key)
            if not self.released[past.entry]:
                del self.released[past.entry]
        return record

    def claims_given_up(self, entry: Entry, pod: Pod, until: float) -> list[tuple[str, Claim]]:
        """What to keep of the entry's present claims when it becomes this pod."""
        old = entry.pod
        claims = [
            (each, entry.container_claim(each))
            for each in old.container_ids
            if each not in pod.container_ids
        ]
        if old.own_addresses != pod.own_addresses:
            ran_on = bool(pod.ips) or not pod.finished
            for address in old.own_addresses:
                claim = entry.address_claim(address)
                end = min(claim.until, until)
                claims.append((address, claim._replace(until=end, released=True, past_only=ran_on)))
        return claims[: _MAX_RELEASED_PER_POD - len(self.released.get(entry, ()))]
