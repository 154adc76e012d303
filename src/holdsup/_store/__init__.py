"""The store: finished trials and reports in one SQLite file, and an idea's history."""

from holdsup._store.database import Store, stored_reports

__all__ = ["Store", "stored_reports"]
