"""How long watches last, and how soon their failures are retried and reported."""

from dataclasses import dataclass

from resolver.core.records import CILIUM_NODE, NODE, POD, SERVICE, Kind

ADDRESS_KINDS = (POD, NODE, SERVICE, CILIUM_NODE)
"""The answer for any address may rest on these."""


@dataclass(frozen=True)
class Timing:
    """All in seconds. Tests shorten them."""

    pod_watch: tuple[int, int] = (13, 15)
    """The shortest and longest watch. Silence is normal, so only the end of a watch shows whether
    it still works, and pods need that shown often."""
    address_watch: tuple[int, int] = (45, 55)
    """For Nodes, CiliumNodes and Services, whose addresses change hands far more seldom."""
    owner_watch: tuple[int, int] = (300, 600)
    """For every other kind, as in client-go."""
    watch_overrun: float = 5.0
    """How late the end of a silent watch may be before the connection is taken for dead."""
    catch_up: int = 1
    """A watch is this short at first while we are not sure to be current."""
    first_retry: float = 0.2
    max_retry: float = 8.0
    recheck: float = 8.0
    """Between attempts at what was forbidden or not served."""
    give_up_after: float = 10.0
    """How long a kind must fail before we do without it. A starting API server, for one, refuses
    everything until it has read its RBAC rules."""
    stale_after: float = 30.0

    def watch_for(self, kind: Kind) -> tuple[int, int]:
        if kind == POD:
            return self.pod_watch
        return self.address_watch if kind in ADDRESS_KINDS else self.owner_watch
