"""Reaches the sockets that grpcio has accepted, since it offers no way to measure or close one.

They are found among the open files of the process, by their two addresses. This needs Linux.
"""

import contextlib
import os
import socket
import struct
from urllib.parse import unquote

from resolver.server.options import Address

# The place of `tcpi_bytes_received` in the kernel's `struct tcp_info`.
_BYTES_RECEIVED = struct.Struct("128xQ")

Peer = tuple[str, int]


def peer_of(text: str) -> Peer:
    """Reads what grpcio gives: `ipv4:10.0.0.5:41000` or `ipv6:%5Bfd00::5%5D:41000`."""
    host, _, port = unquote(text).partition(":")[2].rpartition(":")
    return _plain_host(host.strip("[]")), int(port or 0)


def _plain_host(host: str) -> str:
    """An IPv6 socket adds a prefix to an IPv4 address, and a zone to a link-local one."""
    return host.removeprefix("::ffff:").partition("%")[0]


def discard_unsent_on_close(connection: socket.socket) -> None:
    """Otherwise the kernel keeps megabytes for a peer that does not read, at our expense."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Borrowed(socket.socket):
    """A socket object around a descriptor that gRPC owns, and which it therefore never closes."""

    def __del__(self) -> None:
        self.detach()


class AcceptedSockets:
    """The connections of one listener. It never acts on a socket of any other peer or port."""

    def __init__(self, listener: Address) -> None:
        self._port = listener.port
        self._by_peer: dict[Peer, _Borrowed] = {}
        self._may_search = True

    def allow_search(self) -> None:
        """A search visits every open file, so after each call of this there is at most one."""
        self._may_search = True

    def is_open(self, peer: Peer) -> bool:
        return self._find(peer) is not None

    def bytes_received(self, peer: Peer) -> int | None:
        """Returns the bytes that have come in since the connection began, or None if it is gone."""
        with contextlib.suppress(OSError, struct.error):
            if found := self._find(peer):
                info = found.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
                return int(_BYTES_RECEIVED.unpack(info)[0])
        return None

    def shut_down_all(self, peer_texts: list[str]) -> int:
        """Returns how many of these connections were still open."""
        self.allow_search()
        peers = [peer for peer in map(peer_of, peer_texts) if self.is_open(peer)]
        for peer in peers:
            self.shut_down(peer)
        return len(peers)

    def shut_down(self, peer: Peer) -> None:
        """gRPC then cancels the connection's calls, and closes the descriptor itself."""
        with contextlib.suppress(OSError):
            if found := self._find(peer):
                # gRPC's threads cannot put another socket behind our own copy of the descriptor.
                with socket.socket(fileno=os.dup(found.fileno())) as copy:
                    if self._peer_at(copy) == peer:
                        discard_unsent_on_close(copy)
                        copy.shutdown(socket.SHUT_RDWR)

    def _find(self, peer: Peer) -> _Borrowed | None:
        found = self._by_peer.get(peer)
        # gRPC may have closed the descriptor, and its number may be in use for something else.
        if found is not None and self._peer_at(found) == peer:
            return found
        if not self._may_search:
            return None
        self._may_search = False
        self._search()
        return self._by_peer.get(peer)

    def _search(self) -> None:
        try:
            numbers = [int(name) for name in os.listdir("/proc/self/fd")]
        except OSError:
            return
        known = {each.fileno(): each for each in self._by_peer.values()}
        self._by_peer = {}
        for number in numbers:
            with contextlib.suppress(OSError):
                candidate = known.get(number) or _Borrowed(fileno=number)
                if peer := self._peer_at(candidate):
                    self._by_peer[peer] = candidate

    def _peer_at(self, candidate: socket.socket) -> Peer | None:
        with contextlib.suppress(OSError):
            local, remote = candidate.getsockname(), candidate.getpeername()
            if isinstance(local, tuple) and local[1] == self._port:
                return _plain_host(remote[0]), remote[1]
        return None
