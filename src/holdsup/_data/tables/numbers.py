"""Numbers as people, spreadsheets and experiment trackers write them."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[Any]
TEXT = "T"  # NumPy's strings of any length: a quarter of the memory of Python's

_BLANKS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "–", "—", "?")
_SAMPLE = 200
_USE_POINTS = "Save the numbers with a decimal point and no thousands separator."
# MLflow puts an apostrophe before a minus sign. Swiss and French numbers group their digits with
# apostrophes and non-breaking spaces.
_PLAIN = str.maketrans({"−": "-", "'": None, "’": None, "\xa0": " ", "\u202f": " "})
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹] ?| ?[$€£¥₹]$")


def _plain(cell: str) -> str:
    return _CURRENCY.sub(r"\1", cell.translate(_PLAIN), count=1)


def _style(point: str, group: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+"
    digits = rf"(?=[{point}]?\d)(?:{whole})(?:[{point}]\d*)?(?:e[+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{digits}|nan|inf|infinity) ?%?", re.IGNORECASE)


_POINT, _COMMA = _style(".", ","), _style(",", ".")


class BadNumberError(Exception):
    def __init__(self, index: int, reason: str) -> None:
        self.index, self.reason = index, reason


@lru_cache(maxsize=16 * _SAMPLE)  # Several readers look at the same sample of each column.
def is_number(cell: str) -> bool:
    plain = _plain(cell)
    return bool(_POINT.fullmatch(plain) or _COMMA.fullmatch(plain))


def is_blank(cells: Cells) -> NDArray[np.bool_]:
    blank: NDArray[np.bool_] = cells == ""
    # Test only short cells for words such as "n/a", which saves time as most numbers are longer.
    short = np.flatnonzero((np.strings.str_len(cells) <= 4) & ~blank & ~np.strings.isdigit(cells))
    blank[short] = [cell.lower() in _BLANKS for cell in cells[short].tolist()]
    return blank


def sample(cells: Cells) -> list[str]:
    filled = np.flatnonzero(cells != "")
    some = cells[filled[:: len(filled) // _SAMPLE + 1]]
    return list(some[~is_blank(some)])


def looks_numeric(cells: Cells) -> bool:
    some = sample(cells)
    return 2 * sum(map(is_number, some)) > len(some)


def refuse_dotted_thousands(cells: Cells, columns: Iterable[Cells]) -> None:
    """Refuse 1.234 if another column has decimal commas, since it may then mean 1234."""

    def fits(column: Cells, *styles: re.Pattern[str]) -> bool:
        return all(style.fullmatch(cell) for cell in sample(column) for style in styles)

    if not fits(cells, _POINT, _COMMA):
        return
    dotted = np.flatnonzero(np.strings.find(cells, ".") >= 0)
    if len(dotted) and any(fits(other, _COMMA) and not fits(other, _POINT) for other in columns):
        reason = f"is ambiguous, as other columns have decimal commas. {_USE_POINTS}"
        raise BadNumberError(int(dotted[0]), reason)


def parse(cells: Cells) -> NDArray[np.float64] | None:
    """The numbers of a column, NaN where it is blank; None unless it is mostly numbers."""
    filled = np.flatnonzero(~is_blank(cells))
    written = cells if len(filled) == len(cells) else cells[filled]
    if len(written) and not looks_numeric(written):
        return None
    values = np.full(len(cells), np.nan)
    try:
        values[filled] = written.astype(np.float64)
    except ValueError:
        texts, rows = written.tolist(), filled.tolist()
        values[filled] = _local([*map(_plain, texts)], rows, _currency(texts, rows))
    return values


def _currency(cells: list[str], rows: list[int]) -> str | None:
    signs = {
        found[0].strip("+- "): row
        for row, cell in zip(rows, cells, strict=True)
        if (found := _CURRENCY.search(cell))
    }
    if len(signs) > 1:
        reason = f"is one of several currencies ({', '.join(signs)}). Convert them to one."
        raise BadNumberError(min(signs.values()), reason)
    return next(iter(signs), None)


def _local(cells: list[str], rows: list[int], currency: str | None) -> list[float]:
    """Parse numbers with decimal commas, grouped digits or percent signs.

    All must share a style.
    """

    def first(test: Callable[[str], object]) -> int | None:
        return next((row for row, cell in zip(rows, cells, strict=True) if test(cell)), None)

    not_point = first(lambda cell: not _POINT.fullmatch(cell))
    not_comma = first(lambda cell: not _COMMA.fullmatch(cell))
    if not_point is not None and not_comma is not None:
        if (word := first(lambda cell: not is_number(cell))) is not None:
            raise BadNumberError(word, "is not a number. Correct it, or leave the cell empty.")
        reason = "has another decimal mark than the cells above it. Use one throughout."
        raise BadNumberError(max(not_point, not_comma), reason)
    fits_both = not_point is None and not_comma is None
    # In $1,234 the comma groups thousands. With euros, either mark may be the decimal one.
    unclear = {None: {",": "comma"}, "€": {",": "comma", ".": "point"}}.get(currency, {})
    for mark, name in unclear.items() if fits_both else ():
        if (row := first(re.compile(re.escape(mark)).search)) is not None:
            reason = f"is ambiguous: its {name} may mark decimals or thousands. {_USE_POINTS}"
            raise BadNumberError(row, reason)
    percent = first(lambda cell: "n" not in cell.lower() and cell.endswith("%"))
    plain = first(lambda cell: "n" not in cell.lower() and not cell.endswith("%"))
    if percent is not None and plain is not None:
        reason = "mixes percentages with plain numbers. Use one of the two."
        raise BadNumberError(max(percent, plain), reason)
    marks = {",": None} if not_point is None else {",": ".", ".": None}
    bare = str.maketrans({**marks, " ": None, "%": None})
    return [float(cell.translate(bare)) for cell in cells]
