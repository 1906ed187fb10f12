"""Turns encoded answers into proto JSON, with the proto's field names."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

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


def time_text(time: Timestamp) -> str:
    """RFC 3339 in UTC, or nothing for a time that is unset."""
    return _time_text(time.seconds, time.nanos) if time.seconds or time.nanos else ""


@lru_cache(maxsize=1024)
def _time_text(seconds: int, nanos: int) -> str:
    return Timestamp(seconds=seconds, nanos=nanos).ToJsonString()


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

    def __init__(self, max_bytes: int = MAX_KEPT_BYTES) -> None:
        self._max_bytes = max_bytes
        self._shared: dict[bytes, bytes] = {}
        self._kept_bytes = 0

    def __missing__(self, encoded: bytes) -> Pieces:
        pieces = self[encoded] = self.convert(pb.Answer.FromString(encoded))
        self._kept_bytes += len(encoded) + len(pieces[1]) + _ENTRY_OVERHEAD
        return pieces

    def convert(self, answer: pb.Answer) -> Pieces:
        """For an answer that will not come again. It takes the message apart."""
        if self._kept_bytes > self._max_bytes:
            self.clear()
            self._shared.clear()
            self._kept_bytes = 0
        if not answer.pod.name:
            return b"", to_json(answer)
        own = _take_own_fields(answer.pod)
        return self._shared_piece(answer), own[1:] + b"}"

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
            own[name] = time_text(getattr(pod, name))
    for name in own:
        pod.ClearField(name)  # type: ignore[arg-type]
    return msgspec.json.encode(own)


def _left_open(json_object: bytes) -> bytes:
    return b"{" if json_object == b"{}" else json_object[:-1] + b","
