"""What a store tells its listeners. Everything that is derived from a store follows these events.

Each event's `keys` are the indexed keys that may now answer differently, with any port and for
any time. Events are sent in the middle of a write, so a listener notes the keys and looks them
up later.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from resolver.core.records import Pod, Resource
from resolver.core.time.claims import Claim
from resolver.core.walk import Lineage


class PodChanged(NamedTuple):
    """A pod was added, changed, deleted, or dropped from the history."""

    keys: Sequence[str]
    pod: Pod


class OwnerChanged(NamedTuple):
    """An owner of some pods has changed, or a Service that selects them. The keys are theirs."""

    keys: Sequence[str]
    uid: str


class NodeChanged(NamedTuple):
    """A Node has changed, or what pods' hostIPs imply about it has."""

    keys: Sequence[str]
    name: str
    node: Resource | None = None
    """The object that was written, unless only pods were."""


class ServiceChanged(NamedTuple):
    """A Service has changed or been dropped from the history, or the pods behind it have."""

    keys: Sequence[str]
    service: Resource


class NamespaceChanged(NamedTuple):
    """A Namespace was added, changed or deleted."""

    keys: Sequence[str]
    name: str


class KeysReleased(NamedTuple):
    """A pod has given up these keys. It adds to a `PodChanged`, for those who record claims."""

    uid: str
    claims: Sequence[tuple[str, Claim]]
    keys: Sequence[str] = ()


class FamilyLeft(NamedTuple):
    """A pod's labels or owners have changed. It adds to a `PodChanged`, for those who record."""

    lineage: Lineage
    since: float
    until: float
    """It had that lineage from `since` up to `until`."""
    keys: Sequence[str] = ()


class Forgetting(NamedTuple):
    """The last chance to read a deleted pod, or the ended claims of Nodes and Services on keys."""

    uid: str = ""
    claimed: Sequence[str] = ()
    keys: Sequence[str] = ()


class CoverageChanged(NamedTuple):
    """A watch fell behind or caught up. Any answer about a given time may differ, but no other."""

    keys: Sequence[str] = ()


class Reset(NamedTuple):
    """A cluster came, went, became ready or stale, or recovered. Any answer may differ."""

    keys: Sequence[str] = ()


Event = (
    PodChanged
    | OwnerChanged
    | NodeChanged
    | ServiceChanged
    | NamespaceChanged
    | KeysReleased
    | FamilyLeft
    | Forgetting
    | CoverageChanged
    | Reset
)
Listener = Callable[[Event], None]


class Registration:
    """The handle of one listener, which gets events until this is cancelled."""

    def __init__(self, listeners: "Listeners", listener: Listener) -> None:
        self.listener = listener
        self._listeners = listeners

    def cancel(self) -> None:
        self._listeners.remove(self)


class Listeners:
    """Sends each event to every listener, in the order in which they subscribed."""

    def __init__(self) -> None:
        # A tuple, so that a listener can cancel its registration while it is being called.
        self._registrations: tuple[Registration, ...] = ()

    def __len__(self) -> int:
        return len(self._registrations)

    def subscribe(self, listener: Listener) -> Registration:
        registration = Registration(self, listener)
        self._registrations += (registration,)
        return registration

    def remove(self, registration: Registration) -> None:
        self._registrations = tuple(e for e in self._registrations if e is not registration)

    def send(self, event: Event) -> None:
        for registration in self._registrations:
            registration.listener(event)
