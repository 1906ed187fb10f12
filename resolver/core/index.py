"""A map from a key to everything that claims it."""

from collections.abc import Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Index(Generic[T]):
    """Nearly every key has one claimant, which is held bare: a list each would double the size."""

    def __init__(self) -> None:
        self.slots: dict[str, T | list[T]] = {}

    def __len__(self) -> int:
        return len(self.slots)

    def get(self, key: str) -> Sequence[T]:
        slot = self.slots.get(key)
        if slot is None:
            return ()
        return slot if isinstance(slot, list) else (slot,)

    def add(self, keys: Sequence[str], claimant: T) -> None:
        slots = self.slots
        for key in keys:
            if key not in slots:
                slots[key] = claimant
            elif isinstance(slot := slots[key], list):
                slot.append(claimant)
            else:
                slots[key] = [slot, claimant]

    def remove(self, keys: Sequence[str], claimant: T) -> None:
        slots = self.slots
        for key in keys:
            slot = slots[key]
            if not isinstance(slot, list):
                del slots[key]
                continue
            slot.remove(claimant)
            if len(slot) == 1:
                slots[key] = slot[0]
