"""What a source knows about each kind of owner, and what the store may ask of the source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

from resolver.core.records import Kind, Resource


class Access(Enum):
    """How far we have got with reading a kind."""

    PENDING = "pending"
    LISTED = "listed"
    FORBIDDEN = "forbidden"
    NO_SUCH_KIND = "no such kind"
    UNREADABLE = "unreadable"
    NOT_WATCHED = "not watched"


@dataclass(frozen=True)
class KindStatus:
    """Tells the walk why an owner of this kind may be missing, and whether to trust the rest."""

    access: Access = Access.PENDING
    by_namespace: Mapping[str, Access] = field(default_factory=dict)
    """Overrides `access` where namespaces are watched one by one."""
    namespaced: bool = True
    plural: str = ""
    stale: frozenset[str] = frozenset()
    """The namespaces whose watch is stale. "" stands for all of them."""

    def access_in(self, namespace: str) -> Access:
        return self.by_namespace.get(namespace, self.access)

    def is_stale_in(self, namespace: str) -> bool:
        return "" in self.stale or namespace in self.stale


class OwnerSource(Protocol):
    """Where a store's owners come from. No method blocks, or writes an object to the store."""

    def want(self, kind: Kind) -> None:
        """A reference names this kind, so its objects should be listed."""

    def fetch(self, owner: Resource) -> None:
        """A lookup is waiting for this owner, so find out soon whether it exists."""

    def is_current(self, kind: Kind) -> bool:
        """Whether an object of this kind that has not been delivered can be taken not to exist."""
