"""The one place that reads users' tables."""

from holdsup._tables.files import read_table
from holdsup._tables.memory import table_of
from holdsup._tables.table import Table

__all__ = ["Table", "read_table", "table_of"]
