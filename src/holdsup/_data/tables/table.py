"""A table as its author wrote it. Cells stay text until a column is read as numbers or labels."""

import re
import unicodedata
from collections.abc import Iterable, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from holdsup._data.tables.numbers import (
    TEXT,
    BadNumberError,
    Cells,
    is_blank,
    looks_numeric,
    parse,
    refuse_dotted_thousands,
)
from holdsup._errors import HoldsupError, unknown
from holdsup._text import listed

MOST_ROWS = 2_000_000
MOST_CELLS = 20_000_000

# ANSI colour codes, left in names that were copied from a terminal.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def refuse_if_large(source: str, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise HoldsupError(
            f"{source} is too large: a table may have {MOST_ROWS:,} rows and {MOST_CELLS:,} cells. "
            "Keep only the rows and columns that you need."
        )


def tidy(text: str) -> str:
    """Remove colour codes and invisible differences, so that texts which look equal are equal."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _COLOUR.sub("", text)).replace("\xa0", " ").strip("\0")
    return text.strip()


class NoRowsError(HoldsupError):
    pass


class Table:
    """Named columns of equal length.

    Error messages identify a row by its number in `rows`, or by its cell in the column `named_by`
    if that is given.
    """

    def __init__(
        self,
        source: str,
        columns: Iterable[tuple[str, Cells]],
        rows: NDArray[np.intp] | None = None,
        *,
        named_by: str | None = None,
        has_header: bool = True,
    ) -> None:
        self.source, self.has_header, self._named_by = source, has_header, named_by
        self._cells: dict[str, Cells] = {}
        for position, (written, cells) in enumerate(columns, 1):
            if not tidy(written) and (cells == "").all():
                continue
            name = tidy(written) or f"column {position}"
            if name in self._cells and not np.array_equal(self._cells[name], cells):
                if not {"run id", "source type"} & set(map(str.lower, self._cells)):
                    raise HoldsupError(f"{source} has two columns named {name!r}. Rename one.")
                # MLflow exports parameters before metrics, so the earlier column is the parameter.
                self._cells[f"params.{name}"] = self._cells.pop(name)
            self._cells[name] = cells
        self.names = list(self._cells)
        length = max(map(len, self._cells.values()), default=0)
        if not length:
            raise NoRowsError(f"{source} has no rows of data.")
        self._rows = np.arange(1, length + 1) if rows is None else rows
        self._parts: Sequence[Table] = ()
        self.copies = 1
        """How many rows each of the file's rows became when the table was reshaped."""

    @classmethod
    def stacked(cls, tables: Sequence["Table"], **constants: Sequence[str]) -> "Table":
        """One table below another. Each keyword adds a column, with one text for each table."""
        lengths = [len(table) for table in tables]
        spelling: dict[str, str] = {}
        columns: dict[str, dict[int, Cells]] = {}
        for index, table in enumerate(tables):
            for name, cells in table._cells.items():
                known = spelling.setdefault(name.casefold(), name)
                # One table has both "Loss" and "loss", so keep them apart.
                has_both = index in columns.get(known, ())
                columns.setdefault(name if has_both else known, {})[index] = cells
        refuse_if_large("The data", sum(lengths), len(columns))
        blanks = [np.broadcast_to(np.array("", dtype=TEXT), length) for length in lengths]
        joined = {
            name: np.concatenate([parts.get(index, blank) for index, blank in enumerate(blanks)])
            for name, parts in columns.items()
        }
        for name, texts in constants.items():
            joined[name] = np.repeat(np.array(texts, dtype=TEXT), lengths)
        whole = cls("the data", joined.items())
        whole._parts = tables
        return whole

    def remade(self, columns: Iterable[tuple[str, Cells]], times: int = 1) -> "Table":
        """A table of new columns that keeps these row numbers, repeated `times` times."""
        table = Table(self.source, columns, np.tile(self._rows, times))
        table.copies = self.copies * times
        return table

    def add(self, name: str, cells: Cells) -> None:
        self._cells[name] = cells
        self.names.append(name)

    def without(self, rows: Sequence[int]) -> "Table":
        columns = ((name, np.delete(cells, rows)) for name, cells in self._cells.items())
        return Table(self.source, columns, np.delete(self._rows, rows))

    def cells(self, name: str) -> Cells:
        return self._cells[name]

    def __len__(self) -> int:
        return len(self._rows)

    def find(
        self, name: str, prefixes: Sequence[str] = ("config.", "params.", "params_", "log.")
    ) -> str:
        """The column that a user means by `name`, in any letter case, and perhaps with a prefix."""
        typed = tidy(name)
        if typed in self._cells:
            return typed
        for prefix in ("", *prefixes):
            if alike := [n for n in self.names if n.casefold() == (prefix + typed).casefold()]:
                break
        if len(alike) != 1:
            raise unknown(f"column of {self.source} named", name, alike or self.names)
        return alike[0]

    def where(self, index: int) -> str:
        """Describe a row for an error message, such as "runs.csv, row 7"."""
        if self._named_by:
            return str(self._cells[self._named_by][index])
        for part in self._parts:
            if index < len(part):
                return part.where(index)
            index -= len(part)
        return f"{self.source}, row {self._rows[index]}"

    def is_numeric(self, name: str) -> bool:
        """Whether a column has numbers, and mostly numbers. It may still hold a stray word."""
        return looks_numeric(self._cells[name])

    def numbers(self, name: str) -> NDArray[np.float64] | None:
        """A column's numbers, with NaN for a blank cell. None for a column of text."""
        try:
            refuse_dotted_thousands(self._cells[name], self._cells.values())
            return parse(self._cells[name])
        except BadNumberError as error:
            cell = self._cells[name][error.index]
            raise HoldsupError(
                f"{self.where(error.index)}: {cell[:60]!r} in column {name!r} {error.reason}"
            ) from None

    def scores(self, name: str) -> NDArray[np.float64]:
        """As `numbers`, for a column that must hold numbers which can be averaged."""
        if (scores := self.numbers(name)) is None:
            labels = [label for label in self.labels(name)[0] if label]
            raise HoldsupError(
                f"Column {name!r} of {self.source} holds text ({listed(labels, 3)}), not scores. "
                "Give one plain number for each run."
            )
        if len(huge := np.flatnonzero(np.isfinite(scores) & (np.abs(scores) > 1e300))):
            raise HoldsupError(
                f"{self.where(huge[0])}: {scores[huge[0]]:g} is too large to average. "
                "If that run diverged, write inf or NaN."
            )
        return scores

    def blank(self, name: str) -> NDArray[np.bool_]:
        """Which cells hold no number (nothing, NA, null), as opposed to a written NaN."""
        return is_blank(self._cells[name])

    def labels(self, name: str) -> tuple[list[str], NDArray[np.intp]]:
        """A column's distinct texts in order of appearance, and each row's index into them."""
        cells = self._cells[name].tolist()
        labels: dict[str, int] = {}
        code = {cell: labels.setdefault(tidy(cell), len(labels)) for cell in dict.fromkeys(cells)}
        return list(labels), np.fromiter(map(code.get, cells), dtype=np.intp, count=len(cells))

    def codes(self, name: str) -> NDArray[np.intp]:
        return self.labels(name)[1]

    def among(self, name: str, words: Set[str]) -> NDArray[np.bool_]:
        """Which cells are one of these lower-case words, in any letter case."""
        return np.array([cell.lower().rstrip(":.") in words for cell in self._cells[name].tolist()])
