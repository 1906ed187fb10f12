"""Helpers in processes of their own, so that none shares the load generator's interpreter."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, Self

from bench.figures import Failure

_PATIENCE = 300.0


class Worker:
    """Runs `function(pipe, *arguments)` for the length of a `with` block."""

    def __init__(self, function: Callable[..., None], *arguments: object) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=_run, args=(function, theirs, *arguments), daemon=True
        )
        self._process.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def has_spoken(self) -> bool:
        return self._pipe.poll()

    def receive(self) -> Any:
        if not self._pipe.poll(_PATIENCE):
            raise Failure(f"{self._name} said nothing for {_PATIENCE:g} s")
        message = self._pipe.recv()
        if isinstance(message, Failure):
            raise message
        return message

    def ask(self, message: object = None) -> Any:
        self.send(message)
        return self.receive()


def _run(function: Callable[..., None], pipe: Connection, *arguments: object) -> None:
    try:
        function(pipe, *arguments)
    except KeyboardInterrupt:
        pass
    except Exception as error:
        traceback.print_exc()
        pipe.send(Failure(f"{function.__name__}: {error}"))
