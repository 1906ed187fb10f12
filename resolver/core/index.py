"""A map from a key to any number of values."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Index(Generic[T]):
    """Keeps each key's values in the order in which they were added.

    Nearly every key has one value, which is held without a list, as lists would double the size.
    """

    def __init__(self) -> None:
        self._slots: dict[str, T | list[T]] = {}
        self.peek: Callable[[str], object] = self._slots.get
        """Gives the key's only value, a list if it has several, or None. It is the fastest read."""

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: object) -> bool:
        return key in self._slots

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def get(self, key: str) -> Sequence[T]:
        slot = self._slots.get(key)
        if slot is None:
            return ()
        return slot if isinstance(slot, list) else (slot,)

    def add(self, keys: Sequence[str], value: T) -> None:
        slots = self._slots
        for key in keys:
            if key not in slots:
                slots[key] = value
            elif isinstance(slot := slots[key], list):
                slot.append(value)
            else:
                slots[key] = [slot, value]

    def remove(self, keys: Sequence[str], value: T) -> None:
        slots = self._slots
        for key in keys:
            slot = slots[key]
            if not isinstance(slot, list):
                del slots[key]
                continue
            slot.remove(value)
            if len(slot) == 1:
                slots[key] = slot[0]
