"""A history in PostgreSQL, which replicas share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from resolver.history.connection import HistoryError

# Without these, libpq waits for ever on a server that has gone silent. The URL overrides them.
_DEFAULTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "fallback_application_name": "workload-resolver",
}
_ADVISORY_LOCK = 0x7265736F6C766572
# A replica that hangs or is cut off in a transaction must not keep its locks from the others.
_LIMIT_TRANSACTION = (
    "SELECT set_config('idle_in_transaction_session_timeout', '10s', true),"
    " set_config('lock_timeout', '2s', true)"
)


class Postgresql:
    """A `Connection` that keeps no state on the server, so it also works through PgBouncer."""

    bytes_type = "BYTEA"
    row_id_type = "BIGINT"
    table_option = ""

    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            # libpq quotes the part that it cannot read, which may be the password.
            problem = "the URL has an unknown option or is malformed; write % as %25"
            raise HistoryError(problem) from None
        with _translated():
            self._db = psycopg.connect(autocommit=True, prepare_threshold=None, **options)

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        first, *rest = statement.split("?")
        numbered = first + "".join([f"${number}{text}" for number, text in enumerate(rest, 1)])
        with _translated(), psycopg.RawCursor(self._db) as cursor:
            cursor.execute(numbered.encode(), parameters, binary=True)
            return cursor.fetchall() if cursor.description else []

    def joined(self, query: str, parameters: Sequence[object] = ()) -> tuple[int, bytes]:
        outer = f"SELECT count(*), string_agg(data, ''::bytea) FROM ({query}) AS found"
        [(count, data)] = self.execute(outer, parameters)
        return count, data or b""

    @contextlib.contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[None]:
        with _translated(), self._db.transaction():
            self.execute(_LIMIT_TRANSACTION)
            if exclusive:
                self.execute(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
            yield

    def has_history(self) -> bool:
        # Unlike to_regclass, a query sees a table that was made while we waited for the lock.
        return bool(
            self.execute(
                "SELECT 1 FROM pg_tables WHERE tablename = 'resolver_history'"
                " AND schemaname = ANY (current_schemas(false))"
            )
        )

    def check_still_there(self) -> None:
        """The server ends the connections to a database that it drops."""

    def prepare_to_write(self) -> None:
        """The server looks after its own files."""

    def close(self) -> None:
        self._db.close()

    def abandon(self) -> None:
        self._db.close()


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, UnicodeError) as error:
        raise HistoryError(str(error).partition("\n")[0]) from None
