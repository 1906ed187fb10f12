"""How far one cluster's answers can be trusted."""

from typing import NamedTuple


class Status(NamedTuple):
    """What a source says about a whole store. Any answer may change when this does."""

    ready: bool = False
    """The first sync has finished."""
    stale: frozenset[str] = frozenset()
    """The namespaces whose pods or Services are out of date. "" stands for all of them."""
    namespaces: tuple[str, ...] = ()
    """The only namespaces that are watched, if not all are."""
    unlisted: tuple[str, ...] = ()
    """Of "nodes" and "services", those that cannot be listed."""
    is_snapshot: bool = False
    """The store holds what someone saved, so a kind may be absent for having been left out."""

    def is_stale_in(self, namespace: str) -> bool:
        return "" in self.stale or namespace in self.stale
