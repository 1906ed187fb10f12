"""Waiting for a condition, and finding a port to listen on."""

import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_ports_handed_out: set[int] = set()


def eventually(
    check: Callable[[], T],
    timeout: float = 10,
    *,
    interval: float = 0.02,
    ignoring: tuple[type[Exception], ...] = (),
) -> T:
    """Call `check` until it returns something true, and return that.

    A failed `assert` or an exception in `ignoring` means "not yet". None is false, so a check made
    of asserts must end with `return True`.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
        except (AssertionError, *ignoring) as error:
            if time.monotonic() >= deadline:
                raise AssertionError(f"still failing after {timeout} s: {error}") from error
        else:
            if result:
                return result
            if time.monotonic() >= deadline:
                raise AssertionError(f"still {result!r} after {timeout} s")
        time.sleep(interval)


def free_port() -> int:
    """Return a loopback port that nothing listens on, and that no earlier call returned.

    The port is left in TIME_WAIT. For a minute the kernel then gives it to no other process, such
    as a parallel test, yet a server that asks for it by number with SO_REUSEADDR gets it.
    """
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port: int = listener.getsockname()[1]
            with socket.create_connection(("127.0.0.1", port)):
                # The end that closes first is the one that stays in TIME_WAIT.
                listener.accept()[0].close()
        if port not in _ports_handed_out:
            _ports_handed_out.add(port)
            return port
