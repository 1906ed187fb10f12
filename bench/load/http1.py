"""An HTTP/1.1 client that sends whole requests encoded beforehand, one at a time."""

import re

from bench.figures import Failure
from bench.load.link import Link

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


def post(path: str, size: int, headers: dict[str, str]) -> bytes:
    """Returns a request's head."""
    headers = {"Host": "localhost", "Content-Length": str(size), **headers}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def split_message(data: bytes | bytearray) -> tuple[bytes, int] | None:
    """Returns the head of a request or response that has fully arrived, and where its body ends."""
    if (start := data.find(b"\r\n\r\n") + 4) < 4:
        return None
    head = bytes(data[:start])
    if (length := _LENGTH.search(head)) is None:
        raise Failure(f"an HTTP message has no Content-Length: {head!r}")
    end = start + int(length[1])
    return (head, end) if end <= len(data) else None


class Http1(Link):
    """An HTTP/1.1 connection, whose replies come in the order of its requests."""

    def submit(self, tag: object, body: bytes) -> None:
        self._tag = tag
        self.unsent.append(body)

    def _parse(self, data: memoryview, replies: list[tuple[object, bytes]]) -> int:
        response = bytes(data)
        if (whole := split_message(response)) is None:
            return 0
        head, end = whole
        if not head.startswith(b"HTTP/1.1 200"):
            raise Failure(f"an HTTP request failed: {response[:500]!r}")
        replies.append((self._tag, response[len(head) : end]))
        return end
