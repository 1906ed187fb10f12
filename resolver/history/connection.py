"""What the history needs of a database, which SQLite and PostgreSQL both give."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from resolver.core.errors import NotReadyError


class HistoryError(NotReadyError):
    """The database cannot be used just now. The text says why, and holds no password."""


class BusyError(HistoryError):
    """The database is locked or full, and the connection is still good."""


class UnusableError(HistoryError):
    """The database is corrupt or of another format, and must not be written to."""


class Connection(Protocol):
    """One thread's connection. Every failure of the database is raised as a `HistoryError`."""

    bytes_type: str
    row_id_type: str
    table_option: str
    """What follows the definition of a table whose primary key has several columns."""

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Parameters are written `?`. Returns the rows."""

    def joined(self, query: str, parameters: Sequence[object] = ()) -> tuple[int, bytes]:
        """How many rows a query gives, and its column `data` as one string of bytes.

        Each row that Python fetches by itself would have to wait for the interpreter's lock.
        """

    def transaction(self, *, exclusive: bool = False) -> AbstractContextManager[None]:
        """With `exclusive`, no other such transaction runs at the same time."""

    def has_history(self) -> bool:
        """Whether the history's tables exist."""

    def check_still_there(self) -> None:
        """Raises if the location no longer leads to the database that was opened."""

    def prepare_to_write(self) -> None:
        """Is called once the format is known to be ours, or the database to be empty."""

    def close(self) -> None: ...

    def abandon(self) -> None:
        """Closes after a failure, and writes nothing in doing so."""
