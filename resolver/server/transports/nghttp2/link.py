"""One accepted socket: its TLS, and when it is read."""

import asyncio
import contextlib
import ssl
from typing import TYPE_CHECKING, cast

from resolver.server.transports.sockets import discard_unsent_on_close

if TYPE_CHECKING:
    from resolver.server.transports.nghttp2.listener import Listener

# Each read is used up before the next begins, so all links can share one buffer.
_READ_BUFFER = memoryview(bytearray(64 * 1024))
_LARGE_READ = 8 * 1024
_TLS_RECORD = 16 * 1024
_PLAIN_BYTES = 28 * 1024
_TLS_BYTES = 96 * 1024


class Link(asyncio.BufferedProtocol):
    """Carries plain bytes both ways. A peer that floods it, or does not read, is made to wait.

    It drives TLS itself, as the event loop's TLS keeps up to half a megabyte for each connection.
    """

    def __init__(self, listener: "Listener") -> None:
        self.listener = listener
        self.is_open = True
        self.is_blocked = False
        """Whether some of what was written is still waiting for the peer to read."""
        self._turn: asyncio.Task[None] | None = None
        self._tls: ssl.SSLObject | None = None
        self.held_bytes = _TLS_BYTES if listener.certificates else _PLAIN_BYTES
        """About what the connection costs while it has no call."""
        if listener.certificates:
            self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            context = listener.certificates.http2_context()
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def receive(self, data: bytes | memoryview) -> None:
        """Takes the peer's next bytes, which are valid only until it returns."""
        raise NotImplementedError

    def drain(self, patience: float) -> None:
        """Closes the link once its calls have ended."""
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(0)

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self.listener.forget(self)

    def get_buffer(self, size_hint: int) -> memoryview:
        return _READ_BUFFER

    def buffer_updated(self, size: int) -> None:
        if not self.is_open:
            return
        must_wait = size > _LARGE_READ and self.listener.pacer.is_due()
        if self._tls is None:
            self.receive(_READ_BUFFER[:size])
        elif plain := self._decrypt(self._tls, _READ_BUFFER[:size]):
            self.receive(plain)
        if must_wait or (size > _LARGE_READ and self.listener.pacer.is_due()):
            self._turn = asyncio.create_task(self._await_turn())
        if self._turn or self.is_blocked:
            self.transport.pause_reading()

    def pause_writing(self) -> None:
        self.is_blocked = True

    def resume_writing(self) -> None:
        self.is_blocked = False
        self.listener.note_unsent(self, 0)
        if not self._turn:
            self.transport.resume_reading()

    def write(self, data: bytes) -> None:
        if self._tls and self.is_open:
            data = b"".join([self._encrypt(self._tls, each) for each in _records(data)])
        self._write(data)

    def end_output(self) -> None:
        """Closing at once could make the kernel drop replies that it has not yet delivered."""
        if self.is_open and not self.transport.is_closing():
            with contextlib.suppress(OSError):
                self.transport.write_eof()
        self.is_open = False

    def abort(self) -> None:
        """Closes the socket at once, and drops all that the peer has not read."""
        self.is_open = False
        if not self.transport.is_closing():
            with contextlib.suppress(OSError):
                discard_unsent_on_close(self.transport.get_extra_info("socket"))
        self.transport.abort()

    async def _await_turn(self) -> None:
        await self.listener.pacer.next_round()
        self._turn = None
        if not self.is_blocked:
            self.transport.resume_reading()

    def _write(self, data: bytes) -> None:
        if self.is_open and not self.transport.is_closing():
            self.transport.write(data)
            if self.is_blocked:
                self.listener.note_unsent(self, self.transport.get_write_buffer_size())

    def _encrypt(self, tls: ssl.SSLObject, plain: bytes | memoryview) -> bytes:
        tls.write(plain)
        return self._outgoing.read()

    def _decrypt(self, tls: ssl.SSLObject, data: memoryview) -> bytes:
        """The first reads also carry out the handshake."""
        pieces, has_ended = [], False
        for each in _records(data):
            self._incoming.write(each)
            try:
                while self._incoming.pending and not has_ended:
                    pieces.append(piece := tls.read(_TLS_RECORD))
                    has_ended = not piece
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLError:
                has_ended = True
        if self._outgoing.pending:
            self._write(self._outgoing.read())
        if has_ended:
            self.end_output()
            return b""
        return b"".join(pieces)


def _records(data: bytes | memoryview) -> list[bytes | memoryview]:
    """OpenSSL's buffers never shrink, so they are given no more than a record at a time."""
    if len(data) <= _TLS_RECORD:
        return [data]
    view = memoryview(data)
    return [view[start : start + _TLS_RECORD] for start in range(0, len(view), _TLS_RECORD)]
