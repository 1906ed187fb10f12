"""Tells the kind of an object that was saved without one, as Go's typed clients save them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from resolver.core.records import Pod, Resource
from resolver.sources.files.uids import references_of
from resolver.sources.transcode import ShapeError, transcode
from resolver.wire import kubernetes_pb2 as wire

NO_KIND = "has no kind and apiVersion"


def core_kind_by_fields(value: dict[str, Any]) -> str:
    """Pod, Node or Service where the object has fields that only that kind has, or else ""."""
    spec, status = _mapping(value, "spec"), _mapping(value, "status")
    if "podIP" in status or ("containers" in spec and ("nodeName" in spec or "phase" in status)):
        return "Pod"
    if "nodeInfo" in status:
        return "Node"
    return "Service" if "clusterIP" in spec else ""


def _mapping(value: dict[str, Any], key: str) -> dict[str, Any]:
    field = value.get(key)
    return field if isinstance(field, dict) else {}


class KindlessOwners:
    """Holds objects that have no kind until references to them, in any file, can give them one."""

    def __init__(self) -> None:
        self._held: list[tuple[str, wire.Object]] = []

    def hold(self, value: dict[str, Any], place: str) -> None:
        """Keeps the object's metadata. Raises `ShapeError` if no reference could lead to it."""
        message = transcode({"metadata": _mapping(value, "metadata")}, wire.Object)
        if not (message.metadata.uid and message.metadata.name):
            raise ShapeError(NO_KIND)
        self._held.append((place, message))

    def with_kinds(
        self, records: Iterable[Pod | Resource]
    ) -> Iterator[tuple[str, wire.Object, tuple[str, str] | None]]:
        """Yields each object with its place, and its apiVersion and kind where they are certain."""
        if not self._held:
            return
        metas = [message.metadata for _, message in self._held]
        objects = {(meta.uid, meta.namespace, meta.name) for meta in metas}
        holders = Counter(uid for uid, _, _ in objects)
        types: dict[tuple[str, str], set[tuple[str, str]]] = {}
        for record in records:
            holders[record.uid] += 1
            for each in references_of(record):
                types.setdefault((each.uid, each.name), set()).add((each.api_version, each.kind[1]))
        for meta in metas:
            for raw in meta.owner_references:
                uid, name, api_version, kind = (
                    field.decode(errors="replace")
                    for field in (raw.uid, raw.name, raw.api_version, raw.kind)
                )
                types.setdefault((uid, name), set()).add((api_version, kind))
        for place, message in self._held:
            meta = message.metadata
            named = types.get((meta.uid, meta.name), set())
            is_certain = holders[meta.uid] == 1 and len({kind for _, kind in named}) == 1
            yield place, message, max(named) if is_certain else None
