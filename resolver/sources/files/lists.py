"""Opens Lists, and gives each item the kind that its List implies."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from resolver.sources.files.documents import read_documents


def values_in(file: Path) -> Iterator[tuple[int, Any]]:
    """Yields each document, and each item of a List, with its line."""
    # The items of a PodList have no kind, and the list's own may come after them.
    untyped: list[tuple[int, bytes]] = []
    for value, line, is_item in read_documents(file):
        if is_item and isinstance(value, dict) and not value.keys() >= {"kind", "apiVersion"}:
            try:
                untyped.append((line, msgspec.json.encode(value)))
                continue
            except (UnicodeEncodeError, RecursionError):
                pass
        if not is_item:
            yield from ((at, _typed(msgspec.json.decode(item), value)) for at, item in untyped)
            untyped.clear()
        if value is not None:
            yield line, value


def items_of(value: dict[str, Any]) -> list[Any] | None:
    """The items of a List, or None if the value is not one."""
    items, kind = value.get("items"), str(value.get("kind") or "List")
    if isinstance(items, list) and "List" in kind:
        return [_typed(item, value) for item in items]
    # Go writes an empty list as null.
    return [] if items is None and "items" in value and kind.endswith("List") else None


def _typed(item: Any, parent: dict[str, Any]) -> Any:
    if not isinstance(item, dict):
        return item
    kind = str(parent.get("kind") or "").removesuffix("List")
    return {"apiVersion": parent.get("apiVersion"), "kind": kind} | item
