"""A small JSON request as SDKs and Collectors write it, which takes only one pass to split."""

from collections.abc import Sequence

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder, encode

from resolver.protocols.otlp import json_parts
from resolver.protocols.otlp.pacing import ExportPacer
from resolver.protocols.otlp.requests import Edit
from resolver.protocols.otlp.signals import Signal

_ABSENT = Raw()
_PER_STEP = 1000


class _Resource(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    attributes: Raw
    droppedAttributesCount: Raw = _ABSENT
    entityRefs: Raw = _ABSENT


class UsualBatch(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True):
    """One resource and its records. It encodes to JSON with every member that it was read from."""

    resource: _Resource
    scopeSpans: Raw = _ABSENT
    scopeMetrics: Raw = _ABSENT
    scopeLogs: Raw = _ABSENT
    schemaUrl: Raw = _ABSENT


_LISTS = Decoder(dict[str, list[UsualBatch]])


def usual_batches(signal: Signal, raw: bytes) -> list[UsualBatch] | None:
    """Returns None for a request that is large, malformed or has any other member."""
    if len(raw) > json_parts.MAX_WHOLE_BYTES:
        return None
    try:
        lists = _LISTS.decode(raw)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return lists.get(signal.batch_keys[0]) if len(lists) == 1 else None


async def edit_usual(
    signal: Signal,
    batches: list[UsualBatch],
    resources: list[bytes],
    edits: Sequence[Edit],
    pacer: ExportPacer,
) -> bytes:
    for index, (batch, sent, edit) in enumerate(zip(batches, resources, edits, strict=True), 1):
        if edit.own or edit.shared:
            batch.resource.attributes = Raw(edited_attributes(sent, edit))
        if not index % _PER_STEP:
            await pacer.pause()
    return encode({signal.batch_keys[0]: batches})


def edited_attributes(sent: bytes, edit: Edit) -> bytes:
    """Returns a resource's list of attributes, after an edit that adds some."""
    if kept := (edit.kept or sent)[1:-1].strip():
        return b"".join((b"[", kept, edit.own, edit.shared, b"]"))
    return b"[%b]" % (edit.own + edit.shared)[1:]
