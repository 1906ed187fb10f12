"""A history in a SQLite file."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from resolver.history.connection import HistoryError, UnusableError

_LOCK_WAIT = 2.0
_PRIVATE = 0o600
_MAX_LOG_BYTES = 64 * 1024 * 1024
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Sqlite:
    """A `Connection` to a file. With write-ahead logging, readers and the writer never wait."""

    bytes_type = "BLOB"
    # Spelled this way, a primary key is SQLite's own row ID, which needs no index.
    row_id_type = "INTEGER"
    table_option = "WITHOUT ROWID"

    def __init__(self, path: Path, *, writable: bool) -> None:
        self._path = path
        with _translated():
            if not writable:
                # SQLite's own error would not say why a file cannot be opened.
                path.stat()
            elif not path.exists():
                path.touch(_PRIVATE)
            # Batches make long statements of many lengths, which would only fill a cache.
            uri = f"{path.absolute().as_uri()}?mode={'rw' if writable else 'ro'}"
            self._db = sqlite3.connect(
                uri, timeout=_LOCK_WAIT, isolation_level=None, uri=True, cached_statements=0
            )

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        with _translated():
            return self._db.execute(statement, parameters).fetchall()

    def joined(self, query: str, parameters: Sequence[object] = ()) -> tuple[int, bytes]:
        outer = f"SELECT count(*), group_concat(hex(data), '') FROM ({query})"
        [(count, digits)] = self.execute(outer, parameters)
        return count, bytes.fromhex(digits or "")

    @contextlib.contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[None]:
        with _translated(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def has_history(self) -> bool:
        tables = {name for (name,) in self.execute("SELECT name FROM sqlite_master")}
        if tables and "resolver_history" not in tables:
            raise UnusableError("it is a database of some other program")
        return bool(tables)

    def prepare_to_write(self) -> None:
        if self.execute("PRAGMA quick_check(1)") != [("ok",)]:
            raise UnusableError("the file is corrupt")
        # The owner of a mounted file may be another user. SQLite gives its log the file's mode.
        with contextlib.suppress(PermissionError):
            os.chmod(self._path, _PRIVATE)
        self.execute("PRAGMA journal_mode = WAL")
        # A power cut can then lose the latest transactions, but never part of one.
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute(f"PRAGMA journal_size_limit = {_MAX_LOG_BYTES}")

    def close(self) -> None:
        self._db.close()


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HistoryError(str(error.strerror).lower()) from None
    except sqlite3.Error as error:
        # The low byte of an extended code is the primary one.
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED
        raise (UnusableError if damaged else HistoryError)(str(error)) from None
