"""From rows of cells, as in a CSV file or a sheet, to a table: find the header, keep the rest."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from holdsup._data.tables.numbers import TEXT, Cells, is_number
from holdsup._data.tables.table import Table, refuse_if_large
from holdsup._errors import HoldsupError

HEAD = 100  # rows that decide the layout
_CHUNK = 2_000


def from_grid(source: str, grid: Iterable[list[str]], height: int) -> Table:
    """Read about `height` rows. Below the header, only empty rows are ever left out."""
    rows = ((number, row) for number, row in enumerate(grid, 1) if "".join(row).strip())
    head = [(number, [cell.strip() for cell in row]) for number, row in islice(rows, HEAD)]
    head = [(number, row) for number, row in head if not row[0].startswith("```")]
    if not head:
        raise HoldsupError(f"{source} is empty.")
    start = _header_index([row for _, row in head])
    header, below = head[start][1], head[start + 1 :]
    if _is_data(header, [row for _, row in below]):
        if len(header) > 1:
            raise HoldsupError(
                f"{source} has no header: row {head[start][0]} holds data. "
                "Add a row above it that names the columns."
            )
        header, below = ["score"], head[start:]
    refuse_if_large(source, height - head[start][0], len(header))

    numbers: list[int] = []
    parts: list[list[Cells]] = [[np.array([], dtype=TEXT)] for _ in header]
    body = chain(below, rows)
    while chunk := list(islice(body, _CHUNK)):
        numbers += [number for number, _ in chunk]
        even = [
            row if len(row) == len(header) else _fit(source, n, row, header) for n, row in chunk
        ]
        for part, cells in zip(parts, zip(*even, strict=True), strict=True):
            part.append(np.array(list(map(str.strip, cells)), dtype=TEXT))
    # Popping frees each column's pieces as soon as they are joined.
    columns = ((name, np.concatenate(parts.pop(0))) for name in header)
    return Table(source, columns, np.array(numbers, dtype=np.intp))


def _header_index(rows: list[list[str]]) -> int:
    """The fullest row above the data. Titles and export details are narrower than a header."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    has_number = [any(map(is_number, row)) for row in rows]
    data = next((i for i in range(len(rows)) if has_number[i] and filled[i] >= usual), len(rows))
    best = max(
        range(data), key=lambda i: (not has_number[i] and filled[i] > 1, filled[i]), default=0
    )
    # With only titles above it, the first row with numbers is a header such as "seed, 0.1, 0.01".
    is_title = data < len(rows) and (filled[best] == 1 < filled[data] and rows[best][0] != "")
    return data if is_title and len(set(rows[data])) > 1 else best


def _is_data(header: list[str], below: list[list[str]]) -> bool:
    if len(header) > 1 and [c for c in header if c] == [*map(str, range(sum(map(bool, header))))]:
        return False  # pandas numbers the columns that have no name
    words = [(i, cell) for i, cell in enumerate(header) if cell and not is_number(cell)]
    if len(words) == sum(map(bool, header)):
        return False
    return all(any(row[i : i + 1] == [word] for row in below) for i, word in words)


def _fit(source: str, number: int, row: list[str], header: list[str]) -> list[str]:
    if "".join(row[len(header) :]).strip():
        raise HoldsupError(
            f"{source}, row {number}: there are {len(row)} cells, but the header names "
            f"{len(header)}. Quote any value that holds the separator, or name every column."
        )
    return (row + [""] * len(header))[: len(header)]
