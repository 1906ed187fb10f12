"""Fills a store from what `kubectl get -o yaml` or `-o json` wrote."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from resolver.core.errors import InputError
from resolver.core.kinds import Access, KindStatus
from resolver.core.records import NAMESPACE, NODE, POD, SECRET, Kind, Pod, Resource, kind_of
from resolver.core.rules import Rules
from resolver.core.status import Status
from resolver.core.store.reader import Store
from resolver.core.store.writer import Writer
from resolver.core.time.coverage import Collection
from resolver.core.time.history import HistoryLimits
from resolver.core.time.window import Arrival, Window
from resolver.sources.decode import Decoder, decoder_for
from resolver.sources.files.documents import read_documents
from resolver.sources.transcode import ShapeError, transcode

DEMO = Path(__file__).with_name("demo.yaml")

_SUFFIXES = (".json", ".yaml", ".yml")
_DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")
_LISTED = KindStatus(Access.LISTED)
_CLUSTER_SCOPED = replace(_LISTED, namespaced=False)

log = logging.getLogger(__name__)


def load_snapshot(path: Path, rules: Rules, name: str = "") -> Store:
    """A snapshot does not say when it was taken, so no `at` is too old for it."""
    loader = SnapshotLoader(Writer(name, rules, HistoryLimits(retention=inf), NoMoreOwners()))
    for file in _files(path):
        loader.read(file)
    if not loader.recognised:
        raise InputError(f"{path}: {loader.first_problem or 'no Kubernetes objects in it'}")
    return loader.finish(time.time(), time.monotonic())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )


class NoMoreOwners:
    """The `OwnerSource` of a snapshot, which has all the owners that it will ever have."""

    def want(self, kind: Kind) -> None:
        pass

    def fetch(self, owner: Resource) -> None:
        pass

    def is_current(self, kind: Kind) -> bool:
        return True


class SnapshotLoader:
    """Gathers objects from any number of files, and writes the newest copy of each to a store."""

    def __init__(self, writer: Writer) -> None:
        self.recognised = False
        self.first_problem = ""
        self._writer = writer
        self._decoders: dict[tuple[str, str], Decoder] = {}
        self._records: dict[str, tuple[int, Pod | Resource]] = {}
        self._kinds: dict[Kind, KindStatus] = {
            NODE: _CLUSTER_SCOPED,
            NAMESPACE: _CLUSTER_SCOPED,
            SECRET: KindStatus(Access.NOT_WATCHED),
        }
        self._skipped: list[str] = []

    def read(self, file: Path) -> None:
        for line, value in _objects(file):
            pending = [value]
            while pending:
                try:
                    pending += self.add(pending.pop())
                except ShapeError as error:
                    self.first_problem = self.first_problem or f"line {line}: {error}"
                    self._skipped.append(f"{file}: line {line}: skipped, as {error}")

    def add(self, value: Any) -> list[Any]:
        """Returns the items of a List, which are yet to be added."""
        if not isinstance(value, dict):
            raise ShapeError("is not a mapping")
        api_version, kind = value.get("apiVersion"), value.get("kind")
        if isinstance(items := value.get("items"), list) and "List" in str(kind or "List"):
            self.recognised |= bool(kind)
            return [_typed(item, value) for item in reversed(items)]
        if not (kind and isinstance(kind, str) and api_version and isinstance(api_version, str)):
            raise ShapeError("has no kind and apiVersion")
        if (api_version, kind) not in self._decoders:
            version, name = (each.encode(errors="replace").decode() for each in (api_version, kind))
            decoder = decoder_for(self._writer.store.rules, version, kind_of(version, name))
            self._decoders[api_version, kind] = decoder
        self._add_object(value, self._decoders[api_version, kind])
        self.recognised = True
        return []

    def finish(self, now: float, monotonic: float) -> Store:
        for problem in self._skipped:
            log.warning("%s", problem)
        writer, arrival = self._writer, Arrival(Window(-inf, now, False), monotonic)
        for kind, status in self._kinds.items():
            writer.set_kind_status(kind, status)
        for _, record in self._records.values():
            writer.put(record, arrival)
        writer.add_gap(Collection(POD), -inf, now)
        writer.set_status(Status(ready=True, is_snapshot=True))
        return writer.store

    def _add_object(self, value: dict[str, Any], decoder: Decoder) -> None:
        if decoder.kind == SECRET:
            return
        message = transcode(value, decoder.message_type)
        meta = message.metadata
        if not meta.name:
            raise ShapeError("has no name")
        # A manifest that was written by hand has no UID.
        meta.uid = meta.uid or f"no-uid-{len(self._records)}"
        record = decoder.decode(message.SerializeToString(deterministic=True))
        # Files may overlap, and the newest copy of an object is the true one.
        version = int(decoder.version[:30]) if decoder.version.isdecimal() else 0
        if version >= self._records.get(record.uid, (0,))[0]:
            self._records[record.uid] = (version, record)
        if decoder.kind == _DEFINITION:
            self._define(value)
        elif not meta.namespace and decoder.kind != POD:
            self._kinds.setdefault(decoder.kind, _CLUSTER_SCOPED)

    def _define(self, definition: dict[str, Any]) -> None:
        try:
            spec, names = definition["spec"], definition["spec"]["names"]
            self._kinds[str(spec["group"]), str(names["kind"])] = replace(
                _LISTED, namespaced=spec["scope"] != "Cluster", plural=str(names["plural"])
            )
        except (KeyError, TypeError):
            raise ShapeError("lacks its group, names or scope", "spec") from None


def _objects(file: Path) -> Iterator[tuple[int, Any]]:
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


def _typed(item: Any, parent: dict[str, Any]) -> Any:
    if not isinstance(item, dict):
        return item
    kind = str(parent.get("kind") or "").removesuffix("List")
    return {"apiVersion": parent.get("apiVersion"), "kind": kind} | item
