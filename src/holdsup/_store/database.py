"""The store: one SQLite file of finished work and reports, written by the coordinator only."""

import math
import secrets
import shlex
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from holdsup._errors import HoldsupError
from holdsup._files import DEFAULT_STORE, FORBIDDEN, FULL, explained
from holdsup._report import Report
from holdsup._store.identity import identity

FORMAT = 1

_FILE = "store.sqlite"
_PATIENCE = 60  # seconds to wait for another command's write
# A write waits for the disk, which takes longer than a quick run. So results are held back until
# they stand for this many seconds of work, which is the most that a kill can lose.
_WORTH_A_WRITE = 0.25
_LOCKS = (
    "Another program holds it locked, or its file system has no locks, as some network drives do "
    "not. End that program, or name a --store on a local disk."
)
_DAMAGED = f"{_FILE} is damaged. Restore it from a backup, or name another --store."
# The advice for each failure, keyed by how SQLite's name for the error begins.
_CURES = {
    ("SQLITE_FULL",): FULL,
    ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM"): FORBIDDEN,
    ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK", "SQLITE_IOERR_UNLOCK"): _LOCKS,
    ("SQLITE_CORRUPT", "SQLITE_NOTADB"): _DAMAGED,
}
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS reports (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    identity TEXT NOT NULL UNIQUE,
    report TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS reports_by_name ON reports (name);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Earlier releases ignore this table, so it is created on first use and needs no new format.
_NOTES = "CREATE TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT NOT NULL)"


class Store:
    """Every write is one transaction, so a kill or a full disk damages nothing.

    SQLite's rollback journal is kept, because its write-ahead log fails on network file systems.
    """

    def __init__(self, folder: str | Path = DEFAULT_STORE) -> None:
        self.folder = Path(folder).absolute()
        self.visit = secrets.token_hex(8)
        """A random token for this opening of the store, which tells one command from another."""
        self._held: dict[str, str] = {}
        self._seconds_held = 0.0
        with self.explaining_failure():
            # The .gitignore keeps the store safe from an agent's loop of `git add` and `git reset`.
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / ".gitignore").write_bytes(b"*\n")
            self._db = sqlite3.connect(self.folder / _FILE, timeout=_PATIENCE, isolation_level=None)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                self._db.close()
                raise HoldsupError(
                    f"The store {self.folder} was written by a newer holdsup (format {version}; "
                    f"this one reads up to {FORMAT}). Upgrade holdsup, or name another --store."
                )
            if version < FORMAT:
                self._db.executescript(_SCHEMA)

    @staticmethod
    def exists(folder: str | Path) -> bool:
        return (Path(folder) / _FILE).is_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._db):
            self._write_results()

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Turn a failed read or write in the store's folder into an error that says what to do."""
        try:
            yield
        except OSError as error:
            raise HoldsupError(f"Cannot use the store {self.folder}: {explained(error)}") from error
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            cure = "".join(f" {text}" for names, text in _CURES.items() if name.startswith(names))
            raise HoldsupError(f"Cannot use the store {self.folder}: {error}.{cure}") from error

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self.explaining_failure():
            return self._db.execute(sql, values).fetchall()

    def result(self, key: str) -> bytes | None:
        rows = self._query("SELECT CAST(value AS BLOB) FROM results WHERE key = ?", key)
        return rows[0][0] if rows else self._held[key].encode() if key in self._held else None

    def keep_result(self, key: str, value: str, seconds: float = math.inf) -> None:
        """Store `value`, which took `seconds` to make, unless `key` already has a result."""
        self._held.setdefault(key, value)
        self._seconds_held += seconds
        if self._seconds_held >= _WORTH_A_WRITE:
            self._write_results()

    def _write_results(self) -> None:
        rows, self._held, self._seconds_held = list(self._held.items()), {}, 0.0
        if rows:
            self._write("INSERT OR IGNORE INTO results VALUES (?, ?)", rows)

    def _write(self, sql: str, rows: Sequence[tuple[str, ...]]) -> None:
        with self.explaining_failure(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany(sql, rows)

    def drop_result(self, key: str) -> None:
        self._held.pop(key, None)
        self._query("DELETE FROM results WHERE key = ?", key)

    def notes(self, prefix: str) -> dict[str, str]:
        """What was noted about stored results, under the keys that begin with `prefix`."""
        if not self._query("SELECT 1 FROM sqlite_master WHERE name = 'notes'"):
            return {}
        sql = "SELECT key, value FROM notes WHERE key >= ?1 AND key < ?1 || char(128)"
        return {key.removeprefix(prefix): value for key, value in self._query(sql, prefix)}

    def keep_notes(self, prefix: str, notes: Mapping[str, str]) -> None:
        """Store each note under `prefix` and its key. `notes` finds only keys that are ASCII."""
        rows = [(prefix + key, value) for key, value in notes.items()]
        self._query(_NOTES)
        self._write("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)

    def drop_notes(self, keys: Sequence[str]) -> None:
        self._query(_NOTES)
        self._write("DELETE FROM notes WHERE key = ?", [(key,) for key in keys])

    def keep_report(self, report: Report) -> None:
        """Keep a study's report as the latest. It replaces only a repeat of the same study."""
        assert report.idea is not None
        sql = "INSERT OR REPLACE INTO reports (name, identity, report) VALUES (?, ?, ?)"
        self._query(sql, report.idea.name, identity(report), report.model_dump_json())

    def reports(self, name: str | None = None) -> list[Report]:
        """The reports of all ideas, or of the one with this name, oldest first."""
        return [self._parsed(*row) for row in self.report_rows(name)]

    def report_rows(self, name: str | None = None) -> list[tuple[int, str, bytes]]:
        sql = "SELECT id, name, CAST(report AS BLOB) FROM reports WHERE ?1 IS NULL OR name = ?1"
        return self._query(f"{sql} ORDER BY id", name)

    def _parsed(self, number: int, name: str, text: bytes) -> Report:
        try:
            return Report.model_validate_json(text)
        except ValidationError as error:
            # Skipping a damaged report in silence could hide a failure, or an earlier attempt.
            sql = f"DELETE FROM reports WHERE id = {number}"
            raise HoldsupError(
                f"Report {number}, on {name!r}, is damaged or from a newer holdsup. Upgrade "
                f"holdsup, or remove it: {shlex.join(['sqlite3', str(self.folder / _FILE), sql])}"
            ) from error


def stored_reports(folder: str | Path, name: str | None = None) -> list[Report]:
    """As `Store.reports`, but it creates no store."""
    if not Store.exists(folder):
        return []
    with Store(folder) as store:
        return store.reports(name)
