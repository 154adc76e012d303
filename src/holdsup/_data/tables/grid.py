"""From rows of cells, as in a CSV file or a sheet, to a table: find the header, keep the rest."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

import numpy as np

from holdsup._data import names
from holdsup._data.tables.numbers import TEXT, Cells, is_number
from holdsup._data.tables.table import NoRowsError, Table, refuse_if_large
from holdsup._errors import HoldsupError

HEAD = 100  # the header is looked for in this many first rows
_CHUNK = 2_000
_WITH_SPREAD = re.compile(r"[+−-]?\d*[.,]\d+%? ?[(±]")


def from_grid(source: str, grid: Iterable[list[str]], height: int) -> Table:
    """Read about `height` rows. Below the header, only empty rows and its repeats are left out."""
    rows = ((number, row) for number, row in enumerate(grid, 1) if "".join(row).strip())
    head = [(number, [cell.strip() for cell in row]) for number, row in islice(rows, HEAD)]
    head = [(number, row) for number, row in head if not row[0].startswith("```")]
    if not head:
        raise NoRowsError(f"{source} is empty.")
    start = _header_index([row for _, row in head])
    header, below = head[start][1], head[start + 1 :]
    stand_in = _stand_in(source, head[start][0], header, [row for _, row in below])
    if stand_in:
        header, below = stand_in, head[start:]
    refuse_if_large(source, height - head[start][0], len(header))

    numbers: list[int] = []
    parts: list[list[Cells]] = [[np.array([], dtype=TEXT)] for _ in header]
    body: Iterable[tuple[int, list[str]]] = chain(below, rows)
    if not stand_in:  # A program that resumes may write its header again.
        body = (each for each in body if each[1] != header)
    while chunk := list(islice(body, _CHUNK)):
        numbers += [number for number, _ in chunk]
        even = [
            row if len(row) == len(header) else _fit(source, n, row, header) for n, row in chunk
        ]
        for part, cells in zip(parts, zip(*even, strict=True), strict=True):
            part.append(np.array(list(map(str.strip, cells)), dtype=TEXT))
    # Popping frees each column's pieces as soon as they are joined.
    columns = ((name, np.concatenate(parts.pop(0))) for name in header)
    is_matrix = bool(stand_in) and stand_in[0] == "col 1"
    return Table(source, columns, np.array(numbers, dtype=np.intp), has_header=not is_matrix)


def _stand_in(source: str, number: int, first: list[str], below: list[list[str]]) -> list[str]:
    """Made-up column names if the first row holds data, or an empty list if it is a header."""
    label, *cells = first[: max(i for i, cell in enumerate(first) if cell) + 1]
    labels = [label, *(row[0] for row in below)]
    are_scores = len(cells) > 1 and all(is_number(c) and not c.isdigit() for c in cells)
    is_arm = label and names.kind(label) not in names.ARMS and len(set(labels)) == len(labels)
    if are_scores and is_arm and names.likely_baselines(labels):
        return ["arm", *(f"run {i}" for i in range(1, max(map(len, (first, *below)))))]
    if not _is_data(first, below):
        return []
    if not all(is_number(cell) for cell in first if cell):
        raise HoldsupError(
            f"{source} has no header: row {number} holds data. "
            "Add a row above it that names the columns."
        )
    width = max(i for row in (first, *below) for i, cell in enumerate(row, 1) if cell)
    return ["score"] if width == 1 else [f"col {i}" for i in range(1, width + 1)]


def _header_index(rows: list[list[str]]) -> int:
    """The index of the header: the fullest row above the data, since titles have fewer cells."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    has_number = [any(is_number(x) or _WITH_SPREAD.match(x) for x in row) for row in rows]
    data = next((i for i in range(len(rows)) if has_number[i] and filled[i] >= usual), len(rows))
    best = max(
        range(data), key=lambda i: (not has_number[i] and filled[i] > 1, filled[i]), default=0
    )
    # With only titles above it, the first row with numbers is a header such as "seed, 0.1, 0.01".
    is_title = data < len(rows) and (filled[best] == 1 < filled[data] and rows[best][0] != "")
    return data if is_title and len(set(rows[data])) > 1 else best


def _is_data(header: list[str], below: list[list[str]]) -> bool:
    if len(header) > 1 and [c for c in header if c] == [*map(str, range(sum(map(bool, header))))]:
        return False  # a header of 0, 1, 2 is what pandas writes for unnamed columns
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
