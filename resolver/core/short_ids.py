"""Finds container IDs by their first digits."""

from collections.abc import Callable, Collection, Iterable

from resolver.core.index import Index
from resolver.core.keys import SHORT_ID, WHOLE_ID

_MIN_ROOM = 10_000


def short_forms(keys: Iterable[str]) -> list[str]:
    """The first digits of those keys that are container IDs."""
    return [key[:SHORT_ID] for key in keys if len(key) == WHOLE_ID and key.isalnum()]


def is_short_form(key: str) -> bool:
    return len(key) == SHORT_ID and key.isalnum()


class ShortIds:
    """Is built by the first search, so that those who never ask by a short ID pay nothing.

    `is_known` has the last word, so a key that has gone need not be reported.
    """

    def __init__(
        self, all_keys: Callable[[], Collection[str]], is_known: Callable[[str], bool]
    ) -> None:
        self._all_keys = all_keys
        self._is_known = is_known
        self._index: Index[str] | None = None
        self._room = 0
        """How many more IDs may be added before it is rebuilt without those that have gone."""

    def find(self, start: str) -> list[str]:
        if self._index is None:
            self._index, keys = Index(), self._all_keys()
            for key in keys:
                if len(key) == WHOLE_ID:
                    self._index.add(short_forms([key]), key)
            self._room = len(keys) + _MIN_ROOM
        found = self._index.get(start[:SHORT_ID])
        return sorted(key for key in found if key.startswith(start) and self._is_known(key))

    def add(self, keys: Iterable[str]) -> None:
        """Call it with any keys that may be new."""
        if (index := self._index) is not None:
            for key in keys:
                if (short := short_forms([key])) and key not in index.get(short[0]):
                    index.add(short, key)
                    self._room -= 1
            if self._room < 0:
                self._index = None
