"""One channel for each target, used in turn."""

import contextlib
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import Any

import grpc

from resolver.client.errors import ResolverError
from resolver.client.tls import Pems, Tls
from resolver.v1.resolver_pb2_grpc import ResolverStub

_FILE_CHECK_INTERVAL = 1.0
_AVOID_FOR = 1.0
_ONE_ADDRESS = re.compile(r"([\d.]+|\[.*\]|localhost):\d+|unix:.*")
_OPTIONS = (
    # Spreads calls over every address of a name, such as a headless Service's.
    ("grpc.lb_policy_name", "round_robin"),
    # The defaults, 30 s and up to 120 s, would outlast a rolling restart.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A new client must not inherit another's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    # Finds a replica that vanished without closing its connection.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
)


@dataclass
class Link:
    """The channel to one target."""

    target: str
    channel: Any
    stub: Any
    avoid_until: float = 0

    def avoid(self) -> None:
        """Has the pool prefer the other targets for a short while."""
        self.avoid_until = monotonic() + _AVOID_FOR


class Pool:
    """Hands out the targets' channels in turn, and replaces them when the TLS files change.

    `api` is `grpc` or `grpc.aio`, and `discard` closes one of its channels.
    """

    def __init__(
        self,
        targets: str | Sequence[str],
        tls: Tls | None,
        api: Any,
        discard: Callable[[Any], None],
    ) -> None:
        self.targets = [targets] if isinstance(targets, str) else list(targets)
        if not (self.targets and all(self.targets)):
            raise ResolverError("a target is needed, such as 127.0.0.1:50051")
        self.may_have_replicas = len(self.targets) > 1 or not _ONE_ADDRESS.fullmatch(
            self.targets[0]
        )
        """Whether a second try could reach another server than the first."""
        self.reached = False
        """Whether any call has been answered."""
        self.tls, self._api, self._discard = tls, api, discard
        self._lock = threading.Lock()
        self._turns = count()
        self._closed = False
        self._links: list[Link] = []
        self._retired: list[Link] = []
        self._pems: Pems = tls.read() if tls else ()
        self._credentials = tls.credentials(self._pems) if tls else None
        self._checked = monotonic()

    def pick(self) -> Link:
        """The next target that has not failed lately, or else the one that failed longest ago."""
        with self._lock:
            if self._closed:
                raise ResolverError("the client is closed")
            now = monotonic()
            if self.tls and now > self._checked + _FILE_CHECK_INTERVAL:
                self._checked = now
                # Half-written files leave the last good ones in use.
                with contextlib.suppress(ResolverError):
                    self._rotate(self.tls)
            # Opened late, because an asyncio channel belongs to the loop that is running.
            self._links = self._links or [self._open(target) for target in self.targets]
            if healthy := [link for link in self._links if link.avoid_until <= now]:
                return healthy[next(self._turns) % len(healthy)]
            return min(self._links, key=lambda link: link.avoid_until)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for link in (*self._retired, *self._links):
                self._discard(link.channel)
            self._retired, self._links = [], []

    def _rotate(self, tls: Tls) -> None:
        if (pems := tls.read()) != self._pems:
            self._credentials, self._pems = tls.credentials(pems), pems
            self._retire()

    def _retire(self) -> None:
        """Channels stay open for one more rotation, so that their calls can finish."""
        for link in self._retired:
            self._discard(link.channel)
        self._retired, self._links = self._links, []

    def _open(self, target: str) -> Link:
        options: list[tuple[str, object]] = [*_OPTIONS]
        if self.tls is None:
            channel = self._api.insecure_channel(target, options)
        else:
            if self.tls.server_name:
                options.append(("grpc.ssl_target_name_override", self.tls.server_name))
            channel = self._api.secure_channel(target, self._credentials, options)
        return Link(target, channel, ResolverStub(channel))


def blocking_pool(targets: str | Sequence[str], tls: Tls | None) -> Pool:
    return Pool(targets, tls, grpc, lambda channel: channel.close())
