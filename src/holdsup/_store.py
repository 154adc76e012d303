"""The store: one SQLite file of finished work and reports, written by the coordinator only."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from holdsup._errors import HoldsupError
from holdsup._report import Report

DEFAULT_STORE = ".holdsup"
FORMAT = 1

_FILE = "store.sqlite"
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


class Store:
    """Every write is one transaction, so a kill or a full disk loses nothing that was finished.

    SQLite's rollback journal is kept, because its write-ahead log fails on network file systems.
    """

    def __init__(self, folder: str | Path = DEFAULT_STORE) -> None:
        self.folder = Path(folder).absolute()
        with self.explaining_failure():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.folder / _FILE, timeout=60, isolation_level=None)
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
        self._db.close()

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Turn a failed read or write in the store's folder into an error that says what to do."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise HoldsupError(
                f"Cannot use the store {self.folder}: {error}. If the disk is full, free some "
                "space and repeat the command: finished trials are kept. Or name another --store."
            ) from error

    def result(self, key: str) -> str | None:
        with self.explaining_failure():
            row = self._db.execute("SELECT value FROM results WHERE key = ?", (key,)).fetchone()
        return None if row is None else str(row[0])

    def keep_result(self, key: str, value: str) -> str:
        """Keep `value`, unless another command was first. Returns what the store now holds."""
        with self.explaining_failure():
            self._db.execute("INSERT OR IGNORE INTO results VALUES (?, ?)", (key, value))
        return self.result(key) or value

    def keep_report(self, report: Report) -> None:
        """File a study's report as the latest. It replaces only a repeat of the same study."""
        assert report.idea is not None
        with self.explaining_failure():
            self._db.execute(
                "INSERT OR REPLACE INTO reports (name, identity, report) VALUES (?, ?, ?)",
                (report.idea.name, identity(report), report.model_dump_json()),
            )

    def reports(self, name: str | None = None) -> list[Report]:
        """The reports of all ideas, or of the one with this name, oldest first."""
        try:
            return [Report.model_validate_json(text) for text in self.report_texts(name)]
        except ValidationError as error:
            raise HoldsupError(
                f"A report in {self.folder} is damaged, or is from a newer holdsup. "
                "Upgrade holdsup, or name another --store."
            ) from error

    def report_texts(self, name: str | None = None) -> list[str]:
        query = "SELECT report FROM reports WHERE ?1 IS NULL OR name = ?1 ORDER BY id"
        with self.explaining_failure():
            return [text for (text,) in self._db.execute(query, (name,))]


def identity(report: Report) -> str:
    """Sixteen hex digits, the same for every repeat of a study and different for any other."""
    study = {"kind", "idea", "design", "comparisons", "verdict"}
    return sha256(report.model_dump_json(include=study).encode()).hexdigest()[:16]
