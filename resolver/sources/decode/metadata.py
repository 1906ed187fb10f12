"""What the decoders of all kinds have in common."""

from functools import lru_cache
from sys import intern

from google.protobuf.message import DecodeError

from resolver.core.records import (
    Kind,
    Pairs,
    Pod,
    Reference,
    Resource,
    kind_of,
)
from resolver.core.rules import Patterns
from resolver.wire import kubernetes_pb2 as wire
from resolver.wire.encoding import with_valid_text

# The API server does not limit an object's references.
_MAX_REFERENCES = 128

Wire = wire.Pod | wire.Node | wire.CiliumNode | wire.Service | wire.Object


class Decoder:
    """Reads objects of one kind."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.version = ""
        """The resourceVersion of the object that was read last."""
        self.message_type: type[Wire] = wire.Object

    def decode(self, raw: bytes) -> Pod | Resource:
        """Text that is not UTF-8 gets replacement characters, and never costs the object."""
        try:
            return self._decode(raw)
        except DecodeError:
            return self._decode(with_valid_text(raw, self.message_type.DESCRIPTOR))

    def _decode(self, raw: bytes) -> Pod | Resource:
        raise NotImplementedError


def write_time(raw: bytes, change: str) -> int:
    """The second in which an event's object was last written, or 0 if it cannot tell.

    The API server sets all of these times by its own clock.
    """
    meta = wire.Dated.FromString(raw).metadata
    deleting = meta.deletion_timestamp.seconds
    times = managed_writes(meta)
    if deleting:
        times.append(deleting - meta.deletion_grace_period_seconds)
    if change == "ADDED":
        times.append(meta.creation_timestamp.seconds)
    return 0 if change == "DELETED" and not deleting else max(times, default=0)


def managed_writes(meta: wire.Dated.Meta) -> list[int]:
    return [each.time.seconds for each in meta.managed_fields[:]]


def text_of(raw: bytes) -> str:
    return raw.decode("utf-8", "replace")


@lru_cache(8192)
def shared_pair(pair: tuple[str, str]) -> tuple[str, str]:
    return intern(pair[0]), pair[1]


def labels_of(meta: wire.ObjectMeta) -> Pairs:
    labels = meta.labels
    return tuple([shared_pair((key, labels[key])) for key in sorted(labels)])


def annotations_of(meta: wire.ObjectMeta, kept: Patterns) -> Pairs:
    annotations = meta.annotations
    return tuple([(intern(k), text_of(annotations[k])) for k in sorted(annotations) if k in kept])


def references_of(meta: wire.ObjectMeta) -> tuple[Reference, ...]:
    references = [
        _reference(each.api_version, each.kind, each.name, each.uid, each.controller)
        for each in meta.owner_references[:]
    ]
    if len(references) > 1:
        references = sorted(set(references), key=lambda each: (not each.controller, each))
    return tuple(references[:_MAX_REFERENCES])


@lru_cache(256)
def _reference(version: bytes, kind: bytes, name: bytes, uid: bytes, controller: bool) -> Reference:
    # Nothing limits these fields, and answers repeat them. No real one is nearly as long.
    return Reference(
        *_type_of(version[:320], kind[:320]), text_of(name[:512]), text_of(uid[:512]), controller
    )


@lru_cache(256)
def _type_of(api_version: bytes, kind: bytes) -> tuple[str, Kind]:
    return text_of(api_version), kind_of(text_of(api_version), text_of(kind))
