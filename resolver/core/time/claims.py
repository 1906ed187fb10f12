"""A claim is an object's hold on a key over an interval."""

from enum import IntEnum
from math import inf
from typing import NamedTuple

from resolver.core.records import Pod, Resource
from resolver.core.time.window import Window


class State(IntEnum):
    """Where a holder is in its life. An earlier state has the better claim."""

    LIVE = 1
    TERMINATING = 2
    FINISHED = 3
    DELETED = 4


class Basis(IntEnum):
    """The evidence for a claim, which decides how it ranks against others."""

    UNIQUE_ID = 1
    """A UID or container ID. No other pod can ever have it, so the claim never ends."""
    POD_NAME = 2
    POD_ADDRESS = 3
    ANNOTATED_ADDRESS = 4
    """An address that is only in a pod's annotation."""
    HOST_PORT = 5
    NODE_ADDRESS = 6
    INFERRED_NODE_ADDRESS = 7
    """A node address inferred from the hostIPs of pods."""
    SERVICE = 8
    """A Service's ClusterIP, DNS name or node port."""
    OTHER_NODE_ADDRESS = 9
    """A tunnel or gateway that a node has on the pods' network."""
    EXTERNAL_ADDRESS = 10
    """A Service's load balancer, or one of its externalIPs."""
    POD_DNS_NAME = 11


NODE_BASES = (Basis.NODE_ADDRESS, Basis.INFERRED_NODE_ADDRESS, Basis.OTHER_NODE_ADDRESS)


class Claim(NamedTuple):
    """One holder's hold on one key.

    It is certain from `start.by` up to `end.after`, and possible within the two windows.
    """

    holder: Pod | Resource
    basis: Basis
    start: Window
    end: Window
    state: State = State.LIVE
    """The holder's state now, whatever time is asked about."""
    terminating_since: float = inf
    stopped: float = inf
    """The last time at which a pod that has ended is known to have run."""
    container: str = ""
    """The container that the key belongs to, if it belongs to one."""
    released: bool = False
    """The holder no longer reports this key."""
    past_only: bool = False
    """Only a lookup with `at` may match it, because the holder went on without the key."""

    def is_certain(self, time: float) -> bool:
        return self.start.by <= time < self.end.after

    def is_possible(self, time: float) -> bool:
        return self.start.after <= time < self.end.by

    def is_likely(self, time: float) -> bool:
        """Whether a possible claim falls short of certain only by rounding or reporting lag."""
        return (self.start.by <= time or self.start.observed) and (
            time < self.end.after or self.end.observed
        )

    def edges(self) -> tuple[float, ...]:
        """The times at which its rank can change."""
        return self.start.after, self.start.by, self.end.after, self.end.by, self.terminating_since

    def cut_off(self, time: float) -> "Claim":
        """The claim as far as we know it, if we have had no events since `time`."""
        if time == inf or self.end.after != inf or self.basis is Basis.UNIQUE_ID:
            return self
        return self._replace(end=Window(time, inf, False))
