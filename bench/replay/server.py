"""Serves lists from files and watches from scripts, in plain HTTP on loopback."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from google.protobuf.message import Message

from bench.figures import Failure
from bench.live import PROTOBUF
from bench.protobuf import field, header
from bench.replay.objects import MAGIC, Factory
from bench.replay.scripts import Events
from resolver.wire import kubernetes_pb2 as wire

_WRITE_BYTES = 256 * 1024
_PATIENCE = 120.0


def serve(pipe: Connection, folder: Path, recorded: Path) -> None:
    """Each message on the pipe names a method of `_Server`, and is answered when that is done."""
    server = _Server(folder, Factory(recorded), pipe)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pipe.send(server.server_port)
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(server, method)(*arguments))


def _event(change: str, message: Message) -> bytes:
    event = field(1, change) + field(2, field(1, MAGIC, field(2, message.SerializeToString())))
    return len(event).to_bytes(4) + event


class _Server(ThreadingHTTPServer):
    def __init__(self, folder: Path, factory: Factory, pipe: Connection) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.version = 1_000_000
        self.watches: dict[str, _Handler] = {}
        """By collection. There is one client at a time."""
        self.turn = threading.Condition()
        self._factory = factory
        self._pipe = pipe
        self._prepared: list[tuple[str, int, bytes]] = []

    def play(self, script: Callable[[Factory], Events]) -> None:
        self._send(self._encode(script(self._factory), _WRITE_BYTES))

    def prepare(self, script: Callable[[Factory], Events]) -> None:
        self._prepared = list(self._encode(script(self._factory), _WRITE_BYTES))

    def play_prepared(self) -> None:
        self._send(self._prepared)

    def trickle(self, script: Callable[[Factory], Events], rate: float) -> None:
        """Plays until the next message comes."""
        for piece in self._encode(script(self._factory), 0):
            self._send([piece])
            if self._pipe.poll(1 / rate):
                break
        self._pipe.recv()

    def expire(self) -> None:
        """Ends every watch with a 410, and waits until all have been opened again."""
        with self.turn:
            collections = self.watches.keys() | {"pods"}
            self._await_watches(collections)
            for collection in collections:
                self.watches.pop(collection).finish_watch(_event("ERROR", wire.Status(code=410)))
            self._await_watches(collections)

    def _await_watches(self, collections: set[str]) -> None:
        if not self.turn.wait_for(lambda: collections <= self.watches.keys(), _PATIENCE):
            raise Failure(f"nothing watches {collections - self.watches.keys()}")

    def _encode(self, events: Events, write_bytes: int) -> Iterator[tuple[str, int, bytes]]:
        """Runs of one collection's events, each with its last version."""
        run, size, last, version = [], 0, "", self.version
        for change, collection, message in events:
            if run and (collection != last or size > write_bytes):
                yield last, version, b"".join(run)
                run, size = [], 0
            version += 1
            message.metadata.resource_version = str(version)
            run.append(_event(change, message))
            size, last = size + len(run[-1]), collection
        yield last, version, b"".join(run)

    def _send(self, pieces: Iterable[tuple[str, int, bytes]]) -> None:
        for collection, version, data in pieces:
            with self.turn:
                self._await_watches({collection})
                self.watches[collection].write_chunk(data)
                self.version = version


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        collection, query = url.path.rpartition("/")[2], parse_qs(url.query)
        if "watch" in query:
            self._watch(collection, int(query["timeoutSeconds"][0]))
        elif not query:
            self.send_error(404)
        elif "fieldSelector" in query:
            self._tell_version()
        else:
            self._list(collection)

    def write_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def finish_watch(self, last_event: bytes) -> None:
        self.write_chunk(last_event)
        self.write_chunk(b"")

    def _list(self, collection: str) -> None:
        """Like the real server's cache, it ignores `limit`."""
        with self.server.turn:
            self.server.watches.pop(collection, None)
        metadata = field(1, field(2, str(self.server.version)))
        path = self.server.folder / collection
        path.touch()
        size = path.stat().st_size
        opening = MAGIC + header(2, len(metadata) + size) + metadata
        self._respond("Content-Length", str(len(opening) + size))
        self.wfile.write(opening)
        with path.open("rb") as items:
            self.connection.sendfile(items)

    def _tell_version(self) -> None:
        """Answers a list that selects no object."""
        body = MAGIC + field(2, field(1, field(2, str(self.server.version))))
        self._respond("Content-Length", str(len(body)))
        self.wfile.write(body)

    def _watch(self, collection: str, seconds: int) -> None:
        server, self.close_connection = self.server, True
        self._respond("Transfer-Encoding", "chunked")
        with server.turn:
            server.watches[collection] = self
            server.turn.notify_all()
        time.sleep(seconds)
        with server.turn:
            if server.watches.get(collection) is self:
                bookmark = wire.Object(metadata={"resource_version": str(server.version)})
                server.watches.pop(collection).finish_watch(_event("BOOKMARK", bookmark))

    def _respond(self, length_header: str, value: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", PROTOBUF)
        self.send_header("Connection", "close")
        self.send_header(length_header, value)
        self.end_headers()
