"""The store: finished trials and reports in one SQLite file, and an idea's history."""

from holdsup._store.database import DEFAULT_STORE, Store, stored_reports

__all__ = ["DEFAULT_STORE", "Store", "stored_reports"]
