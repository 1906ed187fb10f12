"""A history in a SQLite file."""

import contextlib
import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from resolver.history.connection import BusyError, HistoryError, UnusableError

_LOCK_WAIT = 2.0
_PRIVATE = 0o600
_MAX_LOG_BYTES = 64 * 1024 * 1024
_ERRORS: dict[int, type[HistoryError]] = {
    sqlite3.SQLITE_CORRUPT: UnusableError,
    sqlite3.SQLITE_NOTADB: UnusableError,
    sqlite3.SQLITE_BUSY: BusyError,
    sqlite3.SQLITE_FULL: BusyError,
}


class Sqlite:
    """A `Connection` to a file. With write-ahead logging, readers and the writer never wait.

    It only reads until `prepare_to_write`, so a file that is refused keeps every byte.
    """

    bytes_type = "BLOB"
    # Spelled this way, a primary key is SQLite's own row ID, which needs no index.
    row_id_type = "INTEGER"
    table_option = "WITHOUT ROWID"

    def __init__(self, path: Path, *, writable: bool) -> None:
        with _translated():
            # SQLite keeps its log beside the file that a link leads to.
            self._path = path = Path(os.path.realpath(path))
            self._log_files = [Path(f"{path}-wal"), Path(f"{path}-shm")]
            if writable:
                self._create_if_missing()
            self._opened = path.stat()
            self._check_access(writable)
            self._db = self._read_only = self._connect("ro")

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

    def check_still_there(self) -> None:
        # SQLite would go on using a file that has no name any more.
        with _translated(), contextlib.suppress(FileNotFoundError):
            now = self._path.stat()
            if os.path.samestat(now, self._opened) and now.st_size:
                return
        raise HistoryError("the file was deleted, emptied or replaced")

    def prepare_to_write(self) -> None:
        if self.execute("PRAGMA quick_check(1)") != [("ok",)]:
            raise UnusableError("the file is corrupt")
        with _translated():
            for each in (self._path, *self._log_files):
                # The owner of a mounted file may be another user. A new log gets the file's mode.
                with contextlib.suppress(PermissionError, FileNotFoundError):
                    each.chmod(_PRIVATE)
            self._db = self._connect("rw")
            self.execute("PRAGMA journal_mode = WAL")
            # A power cut can then lose the latest transactions, but never part of one.
            self.execute("PRAGMA synchronous = NORMAL")
            self.execute(f"PRAGMA journal_size_limit = {_MAX_LOG_BYTES}")
            # Only a connection that has read counts as open, which `abandon` relies on.
            self._read_only.execute("SELECT count(*) FROM sqlite_master").fetchall()

    def close(self) -> None:
        """Moves the log into the file, so that a copy of the file alone is whole."""
        self._read_only.close()
        if self._db is not self._read_only:
            with contextlib.closing(self._db):
                self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def abandon(self) -> None:
        # The last connection to close moves the log into the file, unless it is read-only.
        self._db.close()
        self._read_only.close()

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={mode}"
        # Batches make long statements of many lengths, which would only fill a cache.
        return sqlite3.connect(
            uri, timeout=_LOCK_WAIT, isolation_level=None, uri=True, cached_statements=0
        )

    def _create_if_missing(self) -> None:
        path = self._path
        if not path.parent.is_dir():
            raise HistoryError("its folder does not exist")
        has_log = any(each.exists() for each in self._log_files)
        if has_log and not (path.exists() and path.stat().st_size):
            # The log is that of a deleted or emptied file, which a reader may still have open.
            for each in (*self._log_files, path):
                each.unlink(missing_ok=True)
        if not path.exists():
            path.touch(_PRIVATE)

    def _check_access(self, writable: bool) -> None:
        """SQLite's own error would not say why a file cannot be opened."""
        if not stat.S_ISREG(self._opened.st_mode):
            raise HistoryError("it is not a regular file")
        if not os.access(self._path, os.R_OK | os.W_OK if writable else os.R_OK):
            raise HistoryError("permission denied")
        has_log = all(each.exists() for each in self._log_files)
        if not (has_log or os.access(self._path.parent, os.W_OK)):
            raise HistoryError("its folder is not writable, and SQLite keeps a log there")


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HistoryError(str(error.strerror).lower()) from None
    except UnicodeError:
        raise UnusableError("the file is corrupt") from None
    except sqlite3.Error as error:
        # The low byte of an extended code is the primary one.
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        raise _ERRORS.get(code, HistoryError)(str(error)) from None
