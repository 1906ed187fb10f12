"""Fills a store from files of Kubernetes objects, as kubectl and support tools write them."""

import time
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from resolver.core.errors import InputError
from resolver.core.kinds import Access, KindStatus
from resolver.core.records import NAMESPACE, NODE, POD, SECRET, Kind, Resource, kind_of
from resolver.core.rules import Rules
from resolver.core.status import Status
from resolver.core.store.reader import Store
from resolver.core.store.writer import Writer
from resolver.core.time.coverage import Collection
from resolver.core.time.history import HistoryLimits
from resolver.core.time.window import Arrival, in_snapshot
from resolver.sources.decode import Decoder, Wire, decoder_for
from resolver.sources.files.folders import files_in, is_named_for_pods, shows_pods
from resolver.sources.files.kindless import NO_KIND, KindlessOwners, core_kind_by_fields
from resolver.sources.files.lists import items_of, values_in
from resolver.sources.files.newest import NewestCopies
from resolver.sources.files.skipped import Loss, Skipped
from resolver.sources.files.uids import with_own_uids
from resolver.sources.transcode import ShapeError, transcode

DEMO = Path(__file__).with_name("demo.yaml")

# Events own nothing, and an OpenShift Project is a second view of a Namespace, with the same UID.
_UNREAD = (SECRET, ("", "Event"), ("events.k8s.io", "Event"), ("project.openshift.io", "Project"))
_DEFINITION = ("apiextensions.k8s.io", "CustomResourceDefinition")
_LISTED = KindStatus(Access.LISTED)
_CLUSTER_SCOPED = replace(_LISTED, namespaced=False)


def load_snapshot(path: Path, rules: Rules, name: str = "") -> Store:
    """A snapshot does not say when it was taken, so no `at` is too old for it."""
    loader = SnapshotLoader(Writer(name, rules, HistoryLimits(retention=inf), NoMoreOwners()))
    if path.is_dir():
        for file in files_in(path):
            loader.read_from_folder(file)
    else:
        loader.read(path)
    if not loader.recognised:
        raise InputError(loader.first_problem or f"{path}: no Kubernetes objects in it")
    return loader.finish(time.time(), time.monotonic())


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
        self._copies = NewestCopies()
        self._kindless = KindlessOwners()
        self._kinds: dict[Kind, KindStatus] = {
            NODE: _CLUSTER_SCOPED,
            NAMESPACE: _CLUSTER_SCOPED,
            SECRET: KindStatus(Access.NOT_WATCHED),
        }
        self._skipped = Skipped()

    def read(self, file: Path) -> None:
        """Skips the objects that it cannot read. Raises `InputError` if the file is broken."""
        for line, document in values_in(file):
            pending, place = [document], f"{file}: line {line}"
            while pending:
                value = pending.pop()
                try:
                    pending += self.add(value, place)
                except ShapeError as error:
                    self.first_problem = self.first_problem or f"{place}: {error}"
                    loss = Loss.PODS if _is_like_pod(value) else Loss.OTHER
                    self._skipped.add(loss, f"{place}: skipped, as {error}")

    def read_from_folder(self, file: Path) -> None:
        """Goes on past a broken file, unless pods would be lost with it."""
        try:
            self.read(file)
        except InputError as error:
            if shows_pods(file):
                # Without a running pod, its address could be answered with a finished one.
                raise InputError(f"{error}; it holds pods, so repair or remove it") from None
            self.first_problem = self.first_problem or str(error)
            if is_named_for_pods(file):
                self._skipped.add(Loss.PODS, f"{error}; skipped, though it may have held pods")
            else:
                self._skipped.add(Loss.FILE, f"{error}; skipped the rest of the file")
        else:
            if is_named_for_pods(file) and not file.stat().st_size:
                self._skipped.add(Loss.PODS, f"{file}: empty, though it may have held pods")

    def add(self, value: Any, place: str = "") -> list[Any]:
        """Returns the items of a List, which are yet to be added."""
        if not isinstance(value, dict):
            raise ShapeError("is not a mapping")
        api_version, kind = value.get("apiVersion"), value.get("kind")
        if (items := items_of(value)) is not None:
            self.recognised |= bool(kind)
            return items[::-1]
        if "api_version" in value:
            # Read as it is, such a pod would lose its owners and be named as a bare pod.
            raise ShapeError("has Python's field names, such as api_version, not the API's")
        if not (kind and api_version):
            by_fields = core_kind_by_fields(value)
            if by_fields and (kind or by_fields) == by_fields and (api_version or "v1") == "v1":
                api_version, kind = "v1", by_fields
            else:
                self._kindless.hold(value, place)
                self.first_problem = self.first_problem or f"{place}: the object {NO_KIND}"
                return []
        if not (isinstance(kind, str) and isinstance(api_version, str)):
            raise ShapeError(NO_KIND)
        decoder = self._decoder(api_version, kind)
        if decoder.kind not in _UNREAD:
            self._add_message(transcode(value, decoder.message_type), decoder)
        if decoder.kind == _DEFINITION:
            self._define(value)
        self.recognised = True
        return []

    def finish(self, now: float, monotonic: float, *, trust_uids: bool = False) -> Store:
        """Warns of what was skipped, and fills the store. A watch would have `trust_uids`."""
        for place, message, owner_type in self._kindless.with_kinds(self._copies.records()):
            if owner_type is None:
                self._skipped.add(Loss.OTHER, f"{place}: skipped, as the object {NO_KIND}")
            elif (decoder := self._decoder(*owner_type)).kind not in _UNREAD:
                self._add_message(message, decoder)
        self._skipped.warn()
        writer, arrival = self._writer, Arrival(in_snapshot(now), monotonic)
        for kind, status in self._kinds.items():
            writer.set_kind_status(kind, status)
        writer.set_status(Status(is_snapshot=True))
        records = self._copies.records()
        for record in records if trust_uids else with_own_uids(records):
            writer.put(record, arrival)
        writer.add_gap(Collection(POD), -inf, now)
        writer.set_status(Status(ready=True, is_snapshot=True))
        return writer.store

    def _decoder(self, api_version: str, kind: str) -> Decoder:
        if (api_version, kind) not in self._decoders:
            version, name = (each.encode(errors="replace").decode() for each in (api_version, kind))
            decoder = decoder_for(self._writer.store.rules, version, kind_of(version, name))
            self._decoders[api_version, kind] = decoder
        return self._decoders[api_version, kind]

    def _add_message(self, message: Wire, decoder: Decoder) -> None:
        meta = message.metadata
        if not meta.name:
            raise ShapeError("has no name")
        record = decoder.decode(message.SerializeToString(deterministic=True))
        self._copies.add(record, meta.creation_timestamp.seconds, decoder.version)
        if not meta.namespace and decoder.kind != POD:
            self._kinds.setdefault(decoder.kind, _CLUSTER_SCOPED)

    def _define(self, definition: dict[str, Any]) -> None:
        try:
            spec, names = definition["spec"], definition["spec"]["names"]
            self._kinds[str(spec["group"]), str(names["kind"])] = replace(
                _LISTED, namespaced=spec["scope"] != "Cluster", plural=str(names["plural"])
            )
        except (KeyError, TypeError):
            raise ShapeError("lacks its group, names or scope", "spec") from None


def _is_like_pod(value: Any) -> bool:
    return isinstance(value, dict) and "Pod" in (value.get("kind"), core_kind_by_fields(value))
