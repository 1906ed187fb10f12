"""Turns encoded answers into proto JSON, with the proto's field names."""

from collections.abc import Iterator

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from resolver.v1 import resolver_pb2 as pb
from resolver.wire.encoding import read_varint

MAX_KEPT_BYTES = 48 << 20

_ENTRY_OVERHEAD = 200
_OWN_TEXTS = ("name", "uid", "node")
_OWN_TIMES = ("start_time", "end_time")

Pieces = tuple[bytes, bytes]
"""Together they are one answer in JSON. Sibling pods share the first."""


def to_json(message: Message) -> bytes:
    fields = MessageToDict(message, preserving_proto_field_name=True)
    return msgspec.json.encode(fields, order="sorted")


def answers_in(reply: bytes) -> Iterator[bytes]:
    """Splits a ResolveResponse or a BatchResolveResponse, whose one field has a one-byte tag."""
    position = 0
    while position < len(reply):
        size, start = read_varint(reply, position + 1)
        position = start + size
        yield reply[start:position]


class JsonAnswers(dict[bytes, Pieces]):
    """The JSON of any encoded answer. It is a function of those bytes, so it is never out of date.

    protobuf's own conversion is slow, so that is done once for what sibling pods have in common.
    """

    def __init__(self) -> None:
        self._shared: dict[bytes, bytes] = {}
        self._kept_bytes = 0

    def __missing__(self, encoded: bytes) -> Pieces:
        if self._kept_bytes > MAX_KEPT_BYTES:
            self.clear()
            self._shared.clear()
            self._kept_bytes = 0
        answer = pb.Answer.FromString(encoded)
        if answer.pod.name:
            own = _take_own_fields(answer.pod)
            pieces = self._shared_piece(answer), own[1:] + b"}"
        else:
            pieces = b"", to_json(answer)
        self[encoded] = pieces
        self._kept_bytes += len(encoded) + len(pieces[1]) + _ENTRY_OVERHEAD
        return pieces

    def _shared_piece(self, answer: pb.Answer) -> bytes:
        """The answer with its pod last, and left open for the pod's own fields."""
        encoded = answer.SerializeToString(deterministic=True)
        if (piece := self._shared.get(encoded)) is None:
            pod = to_json(answer.pod)
            answer.ClearField("pod")
            piece = self._shared[encoded] = (
                _left_open(to_json(answer)) + b'"pod":' + _left_open(pod)
            )
            self._kept_bytes += len(encoded) + len(piece) + _ENTRY_OVERHEAD
        return piece


def _take_own_fields(pod: pb.Pod) -> bytes:
    """Clears the fields in which siblings differ, and returns them as a JSON object."""
    own: dict[str, object] = {name: text for name in _OWN_TEXTS if (text := getattr(pod, name))}
    if addresses := pod.addresses[:]:
        own["addresses"] = addresses
    for name in _OWN_TIMES:
        if pod.HasField(name):  # type: ignore[arg-type]
            own[name] = getattr(pod, name).ToJsonString()
    for name in own:
        pod.ClearField(name)  # type: ignore[arg-type]
    return msgspec.json.encode(own)


def _left_open(json_object: bytes) -> bytes:
    return b"{" if json_object == b"{}" else json_object[:-1] + b","
