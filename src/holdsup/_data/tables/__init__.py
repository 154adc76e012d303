"""The one place that reads users' tables."""

from holdsup._data.tables.files import read_table
from holdsup._data.tables.memory import table_of
from holdsup._data.tables.table import Table

__all__ = ["Table", "read_table", "table_of"]
