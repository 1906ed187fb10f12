"""Cuts the API server's protobuf lists and watches into objects as the bytes arrive."""

from resolver.wire import kubernetes_pb2 as wire
from resolver.wire.encoding import read_varint

MAGIC = b"k8s\0"
# client-go's limit. etcd stores nothing over 1.5 MiB by default.
MAX_OBJECT_BYTES = 16 * 1024 * 1024

_FIRST, _SECOND = 0x0A, 0x12
_LENGTH_DELIMITED = 2


class FramingError(Exception):
    """The reply is cut short, or is not what it says it is."""


def unwrap(body: bytes) -> bytes:
    if not body.startswith(MAGIC):
        raise FramingError("the reply is not Kubernetes protobuf")
    return wire.Envelope.FromString(body[4:]).raw


class _Splitter:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._missing = 0

    @property
    def has_partial(self) -> bool:
        """Whether an object has begun to arrive and is not whole yet."""
        return bool(self._pieces)

    def _join(self, chunk: bytes) -> bytes:
        """All that is unread, or nothing while the next object is known to be incomplete."""
        self._pieces.append(chunk)
        self._missing -= len(chunk)
        if self._missing > 0:
            return b""
        data = b"".join(self._pieces)
        self._pieces.clear()
        return data

    def _keep(self, data: bytes, position: int, end: int) -> None:
        if end - position > MAX_OBJECT_BYTES:
            raise FramingError(f"the reply has an object of over {MAX_OBJECT_BYTES} bytes")
        if position < len(data):
            self._pieces.append(data[position:])
            self._missing = end - len(data)


class ListSplitter(_Splitter):
    """A list is the magic, then an envelope whose second field holds metadata and items."""

    def __init__(self) -> None:
        super().__init__()
        self.metadata = wire.ListMeta()
        self._magic_seen = False
        self._unread: int | None = None
        """Bytes of the list itself, once the envelope has said how many there are."""

    def feed(self, chunk: bytes) -> list[bytes]:
        data, position, end = self._join(chunk), 0, 0
        items = []
        if not self._magic_seen and len(data) >= len(MAGIC):
            if not data.startswith(MAGIC):
                raise FramingError("the reply is not Kubernetes protobuf")
            self._magic_seen, position = True, len(MAGIC)
        while self._magic_seen and self._unread != 0:
            try:
                tag = data[position]
                length, start = read_varint(data, position + 1)
            except IndexError:
                break
            if tag & 0x87 != _LENGTH_DELIMITED:
                raise FramingError("the list has an unexpected field")
            if self._unread is None and tag == _SECOND:
                self._unread, position = length, start
                continue
            if (end := start + length) > len(data):
                break
            if self._unread is not None:
                self._unread -= end - position
                if tag == _SECOND:
                    items.append(data[start:end])
                elif tag == _FIRST:
                    self.metadata.ParseFromString(data[start:end])
            position = end
        if self._unread != 0:
            self._keep(data, position, end)
        return items

    def finish(self) -> None:
        if self._unread != 0:
            raise FramingError("the list was cut short")


class FrameSplitter(_Splitter):
    """A watch is a run of events, each after its length in four bytes."""

    def feed(self, chunk: bytes) -> list[bytes]:
        data, position, end = self._join(chunk), 0, 0
        frames = []
        while (start := position + 4) <= len(data):
            if (end := start + int.from_bytes(data[position:start])) > len(data):
                break
            frames.append(data[start:end])
            position = end
        self._keep(data, position, end)
        return frames

    def finish(self) -> None:
        if self.has_partial:
            raise FramingError("the watch ended in the middle of an event")


class LineSplitter(FrameSplitter):
    """A JSON watch has one event on each line."""

    def feed(self, chunk: bytes) -> list[bytes]:
        head, newline, tail = chunk.rpartition(b"\n")
        lines = []
        if newline:
            lines = b"".join([*self._pieces, head]).split(b"\n")
            self._pieces.clear()
        if tail:
            self._pieces.append(tail)
            if sum(map(len, self._pieces)) > MAX_OBJECT_BYTES:
                raise FramingError(f"the watch has an event of over {MAX_OBJECT_BYTES} bytes")
        return [line for line in lines if line.strip()]
