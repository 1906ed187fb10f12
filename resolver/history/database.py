"""The history's tables, and every statement on them. Each call blocks."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import MsgspecError, msgpack

from resolver.history import format as stored
from resolver.history.connection import BusyError, Connection, HistoryError, UnusableError
from resolver.history.format import ADDRESS_MARK, FOREVER, RECORD_BITS, VERSION, seconds_down
from resolver.history.location import Location
from resolver.history.sqlite import Sqlite

T = TypeVar("T")

_SCHEMA = (
    "CREATE TABLE resolver_history (version INTEGER NOT NULL, expired_until BIGINT NOT NULL)",
    f"INSERT INTO resolver_history VALUES ({VERSION}, 0)",
    "CREATE TABLE resolver_runs (id BIGINT PRIMARY KEY, batch BIGINT NOT NULL,"
    " written BIGINT NOT NULL, data {bytes} NOT NULL)",
    "CREATE TABLE resolver_records (id {row_id} PRIMARY KEY, ended BIGINT NOT NULL,"
    " data {bytes} NOT NULL)",
    f"CREATE INDEX resolver_expiry ON resolver_records (ended) WHERE ended < {FOREVER}",
    "CREATE TABLE resolver_keys (key {bytes}, record BIGINT, since BIGINT NOT NULL,"
    " until BIGINT NOT NULL, PRIMARY KEY (key, record)) {option}",
)
# Both databases take at least 32,766 parameters in a statement.
_ROWS_PER_STATEMENT = 2000
_EXPIRED_PER_STEP = 500
_EXPIRED_BATCH = -2
"""The batch number of a run that is being deleted, so that its writer cannot go on with it."""

_RECORDS = msgpack.Decoder(list[stored.Holding | stored.Lineage])
_HOLDINGS = msgpack.Decoder(list[stored.Holding])
_LINEAGES = msgpack.Decoder(list[stored.Lineage])
_RUNS = msgpack.Decoder(list[stored.Run])


class RunLostError(HistoryError):
    """The database does not have all that this run wrote, as after expiry or a restore."""


class Batch(NamedTuple):
    """One transaction's writes. Writing it twice does no harm."""

    number: int
    """Counts a run's batches from 0."""
    run: stored.Run
    time: float
    records: Sequence[tuple[int, int, bytes]]
    """Each one's ID, the second in which it ended, and its data."""
    keys: Sequence[tuple[bytes, int, int, int]]
    """An index key, a record's ID, and the seconds between which they go together."""
    dropped_keys: Sequence[tuple[bytes, int]]


class Database:
    """One thread's access to a history. It connects when first used, and again after a failure."""

    def __init__(self, location: Location, *, writable: bool) -> None:
        self._location = location
        self._writable = writable
        self._connection: Connection | None = None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def check(self, *, anew: bool = False) -> None:
        """Connects, and makes the tables if this is a writer and there are none."""
        if anew and (old := self._connection):
            self._connection = None
            old.abandon()
        with self._connected():
            pass

    def write(self, batch: Batch) -> None:
        run = (batch.number, seconds_down(batch.time), msgpack.encode(batch.run), batch.run.id)
        with self._connected() as db, db.transaction():
            _read_header(db)
            if batch.number == 0:
                made = "INSERT INTO resolver_runs (batch, written, data, id) VALUES (?, ?, ?, ?)"
                db.execute(f"{made} ON CONFLICT DO NOTHING", run)
            if not db.execute(
                "UPDATE resolver_runs SET batch = ?, written = ?, data = ?"
                " WHERE id = ? AND batch IN (?, ?) RETURNING id",
                (*run, batch.number - 1, batch.number),
            ):
                raise RunLostError("it has lost writes that it had accepted")
            _drop_keys(db, batch.dropped_keys)
            for values, parameters in _as_values(batch.records):
                db.execute(
                    f"INSERT INTO resolver_records {values} ON CONFLICT (id)"
                    " DO UPDATE SET ended = excluded.ended, data = excluded.data",
                    parameters,
                )
            for values, parameters in _as_values(batch.keys):
                db.execute(
                    f"INSERT INTO resolver_keys AS kept {values} ON CONFLICT (key, record)"
                    " DO UPDATE SET since = excluded.since, until = excluded.until"
                    " WHERE kept.since != excluded.since OR kept.until != excluded.until",
                    parameters,
                )

    def announce_expiry(self, until: float, now: float) -> None:
        """Tells readers that the time before `until` is about to be deleted."""
        with self._connected() as db:
            # A time in the future was left by a replica whose clock was wrong.
            db.execute(
                "UPDATE resolver_history SET expired_until = ?"
                " WHERE expired_until < ? OR expired_until > ?",
                (seconds_down(until), seconds_down(until), seconds_down(now)),
            )

    def expire(self, until: float) -> bool:
        """Deletes some of what ended before that time. Returns whether there may be more."""
        before, limit = seconds_down(until), f"LIMIT {_EXPIRED_PER_STEP}"
        select = "SELECT data FROM resolver_records WHERE"
        with self._connected() as db, db.transaction(exclusive=True):
            ended = f"{select} ended < {FOREVER} AND ended < ? ORDER BY ended {limit}"
            if records := _decode(_RECORDS, db.joined(ended, (before,))):
                _drop_records(db, records)
                return len(records) == _EXPIRED_PER_STEP
            # What was still open when its run ended goes with the run.
            for (run,) in db.execute(
                "UPDATE resolver_runs SET batch = ? WHERE written < ? RETURNING id",
                (_EXPIRED_BATCH, before),
            ):
                ids = (run << RECORD_BITS, (run + 1) << RECORD_BITS)
                left = _decode(_RECORDS, db.joined(f"{select} id >= ? AND id < ? {limit}", ids))
                _drop_records(db, left)
                if not left:
                    db.execute("DELETE FROM resolver_runs WHERE id = ?", (run,))
                return True
        return False

    def runs(self) -> tuple[list[stored.Run], float]:
        """Every run, and the time before which records may have been deleted."""
        with self._connected() as db:
            runs = _decode(_RUNS, db.joined("SELECT data FROM resolver_runs"))
            return runs, _read_header(db)

    def holdings(self, wanted: Sequence[tuple[bytes, int, int]]) -> list[stored.Holding]:
        """Those that may have had each index key at some time between its two seconds."""
        found: dict[int, stored.Holding] = {}
        with self._connected() as db:
            for values, parameters in _as_values(wanted):
                query = (
                    f"SELECT data FROM resolver_records WHERE id IN (SELECT record FROM ({values})"
                    " AS wanted CROSS JOIN resolver_keys"
                    " WHERE key = column1 AND until >= column2 AND since <= column3)"
                )
                holdings = _decode(_HOLDINGS, db.joined(query, parameters))
                found.update({each.id: each for each in holdings})
        return list(found.values())

    def lineages(self, ids: Sequence[int]) -> list[stored.Lineage]:
        with self._connected() as db:
            query = f"SELECT data FROM resolver_records WHERE id IN ({_listed(ids)})"
            return _decode(_LINEAGES, db.joined(query))

    def addresses(self, after: str, limit: int) -> list[str]:
        """The next addresses that anything has claimed, in the order of their text."""
        with self._connected() as db:
            rows = db.execute(
                "SELECT DISTINCT key FROM resolver_keys WHERE key > ? ORDER BY key LIMIT ?",
                (ADDRESS_MARK + after.encode(), limit),
            )
        return [key.removeprefix(ADDRESS_MARK).decode() for (key,) in rows]

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Connection]:
        db = self._connection
        try:
            if db is None:
                db = self._connect()
                self._open(db)
                self._connection = db
            yield db
        except Exception as error:
            # A new connection checks the whole file, which is too much for each retry of a lock.
            if db and not (self._connection and isinstance(error, BusyError)):
                self._connection = None
                db.abandon()
            raise

    def _connect(self) -> Connection:
        if not self._location.is_postgresql:
            return Sqlite(Path(self._location.text), writable=self._writable)
        # The import takes a tenth of a second.
        from resolver.history.postgresql import Postgresql

        return Postgresql(self._location.text)

    def _open(self, db: Connection) -> None:
        if exists := db.has_history():
            _read_header(db)
        elif not self._writable:
            raise HistoryError("no history has been written there")
        if self._writable:
            db.prepare_to_write()
        if not exists:
            types = {"bytes": db.bytes_type, "row_id": db.row_id_type, "option": db.table_option}
            with db.transaction(exclusive=True):
                for statement in () if db.has_history() else _SCHEMA:
                    db.execute(statement.format_map(types))


def _read_header(db: Connection) -> float:
    """Checks the format, and returns the time up to which the history has expired."""
    db.check_still_there()
    rows = db.execute("SELECT * FROM resolver_history")
    if len(rows) != 1:
        raise UnusableError("it is corrupt: its format is not recorded")
    if rows[0][0] != VERSION:
        raise UnusableError(f"it has format {rows[0][0]}, and this release knows only {VERSION}")
    return float(rows[0][1])


def _decode(decoder: "msgpack.Decoder[list[T]]", joined: tuple[int, bytes]) -> list[T]:
    count, data = joined
    try:
        # This is MessagePack's header for an array of that many values.
        return decoder.decode(b"\xdd" + count.to_bytes(4) + data)
    except (MsgspecError, UnicodeError):
        raise UnusableError("it is corrupt: a record cannot be read") from None


def _drop_records(db: Connection, records: Sequence[stored.Holding | stored.Lineage]) -> None:
    holdings = [each for each in records if isinstance(each, stored.Holding)]
    _drop_keys(db, [(key, each.id) for each in holdings for key in each.index_entries()])
    if records:
        db.execute(f"DELETE FROM resolver_records WHERE id IN ({_listed([e.id for e in records])})")


def _drop_keys(db: Connection, keys: Sequence[tuple[bytes, int]]) -> None:
    for values, parameters in _as_values(keys):
        listed = f"SELECT column1, column2 FROM ({values}) AS dropped"
        db.execute(f"DELETE FROM resolver_keys WHERE (key, record) IN ({listed})", parameters)


def _as_values(rows: Sequence[Sequence[object]]) -> Iterator[tuple[str, list[object]]]:
    """A `VALUES` clause and its parameters, for as many rows at a time as a statement takes."""
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        part = rows[start : start + _ROWS_PER_STATEMENT]
        row = f"({','.join('?' * len(part[0]))})"
        yield f"VALUES {','.join([row] * len(part))}", [each for row in part for each in row]


def _listed(ids: Sequence[int]) -> str:
    return ",".join(map(str, ids))
