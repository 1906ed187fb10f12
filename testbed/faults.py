"""What the fault proxy knows about a request, and what it can do to one."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self


@dataclass(eq=False)
class Request:
    """A request as the client sent it. The last four fields change as the reply goes out."""

    method: str
    path: str
    query: dict[str, str]
    headers: Mapping[str, str]
    time: float  # On time.monotonic's clock.
    status: int | None = None
    content_type: str | None = None
    bytes_sent: int = 0
    open: bool = True

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch", "").lower() in ("1", "true")


Predicate = Callable[[Request], bool]


def anything(request: Request) -> bool:
    return True


def lists(resource: str) -> Predicate:
    """Match lists of a resource, such as `pods`, in any namespace."""
    return lambda request: _reads(request, resource) and not (request.is_watch or is_probe(request))


def is_probe(request: Request) -> bool:
    """Match the lists that select no object, and only ask for the server's version."""
    return "fieldSelector" in request.query


def watches(resource: str) -> Predicate:
    return lambda request: _reads(request, resource) and request.is_watch


def _reads(request: Request, resource: str) -> bool:
    return request.method == "GET" and request.path.endswith(f"/{resource}")


@dataclass(frozen=True)
class Reply:
    """An answer to give in place of the API server's."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def failure(cls, code: int, reason: str = "", headers: Mapping[str, str] | None = None) -> Self:
        """Fail with a Status in JSON."""
        body = json.dumps(_status(code, reason)).encode()
        return cls(code, body, {"Content-Type": "application/json", **(headers or {})})

    @classmethod
    def watch_error(cls, code: int, reason: str = "") -> Self:
        """Accept a watch, then end it with an ERROR event in JSON."""
        line = json.dumps({"type": "ERROR", "object": _status(code, reason)}) + "\n"
        return cls(200, line.encode(), {"Content-Type": "application/json"})


def _status(code: int, reason: str) -> dict[str, object]:
    envelope = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"}
    return {**envelope, "code": code, "reason": reason, "message": reason}


def json_only(accept: str) -> str:
    """Rewrite Accept as for a server without protobuf. A request for metadata stays one."""
    kept = [media_type for media_type in accept.split(",") if "protobuf" not in media_type]
    return ",".join(kept) or "application/json"


@dataclass(kw_only=True, eq=False)
class Fault:
    """What happens to matching requests. Fields combine; byte counts are of the reply's body."""

    times: int | None = None  # Applies to this many requests, or to all.
    delay: float = 0  # Seconds before the request is passed on.
    accept: str | Callable[[str], str] | None = None
    query: Mapping[str, str | None] = field(default_factory=dict)  # None removes a parameter.
    reply: Reply | None = None
    rewrite: Callable[[bytes], bytes] | None = None  # Changes each chunk of the body.
    drop: bool = False  # Close the connection without a reply.
    cut_after: int | None = None  # Close the connection in mid-reply.
    stall_after: int | None = None  # Go silent, and leave the connection open.
    piece_size: int | None = None
    piece_delay: float = 0  # Seconds between pieces.
    hits: int = 0

    def remove(self) -> None:
        """Spare later requests. Those already under way keep the fault."""
        self.times = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


@dataclass(eq=False)
class Hold:
    """Keeps replies back until released, or until the end of a `with` block."""

    matches: Predicate
    released: bool = False

    def release(self) -> None:
        self.released = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
