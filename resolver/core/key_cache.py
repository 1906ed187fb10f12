"""The one way to keep what is derived from keys."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

from resolver.core.index import Index
from resolver.core.short_ids import is_short_form, short_forms

N = TypeVar("N", bound=Hashable)
V = TypeVar("V")

# Callers often go through their keys in turn. If a full cache took in every newcomer, each value
# would be pushed out just before its next use.
_ADMIT_ONE_IN = 8


class KeyCache(dict[N, V]):
    """Keeps values under names, each until one of the keys that it was derived from changes.

    A value whose name is itself an indexed key is assigned as in any dict: the store bounds how
    many of those there are. Callers can invent any number of other names, such as misses and odd
    spellings, so those go through `keep`, which holds their total weight to `capacity`.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._names: Index[N] = Index()
        self._kept: OrderedDict[N, tuple[Sequence[str], int]] = OrderedDict()
        self._weight = 0
        self._offered = 0
        self._has_short_ids = False

    def keep(self, name: N, value: V, keys: Sequence[str], weight: int = 1) -> None:
        """Offers a value that was derived from these indexed keys. A full cache may decline."""
        self._discard(name)
        if self._weight + weight > self.capacity:
            self._offered += 1
            if self._offered % _ADMIT_ONE_IN or weight > self.capacity:
                return
            while self._weight + weight > self.capacity:
                self._discard(next(iter(self._kept)))
        self[name] = value
        self._kept[name] = (keys, weight)
        self._names.add(keys, name)
        self._has_short_ids = self._has_short_ids or any(map(is_short_form, keys))
        self._weight += weight

    def count(self, key: str) -> int:
        """How many of the values from `keep` were derived from this indexed key."""
        return len(self._names.get(key))

    def drop(self, keys: Sequence[Any]) -> None:
        """Forgets everything that was derived from any of these indexed keys."""
        if not self:
            return
        if self._has_short_ids:
            keys = [*keys, *short_forms(keys)]
        has_names = self._names.peek
        for key in keys:
            if self._kept and has_names(key) is not None:
                for name in tuple(self._names.get(key)):
                    self._discard(name)
            if key in self:
                del self[key]

    def clear(self) -> None:
        super().clear()
        self._names = Index()
        self._kept.clear()
        self._weight = 0

    def _discard(self, name: N) -> None:
        if (kept := self._kept.pop(name, None)) is not None:
            keys, weight = kept
            self._names.remove(keys, name)
            self._weight -= weight
            self.pop(name, None)
