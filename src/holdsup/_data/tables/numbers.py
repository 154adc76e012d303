"""Numbers as people, spreadsheets and experiment trackers write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[Any]
TEXT = "T"  # NumPy's strings of any length: a quarter of the memory of Python's

_BLANKS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "–", "—", "?")
_SAMPLE = 200
# MLflow guards a minus sign with an apostrophe; the Swiss and the French group digits so.
_PLAIN = str.maketrans({"−": "-", "'": None, "’": None, "\xa0": " ", "\u202f": " "})


def _style(point: str, group: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+"
    digits = rf"(?=[{point}]?\d)(?:{whole})(?:[{point}]\d*)?(?:e[+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{digits}|nan|inf|infinity) ?%?", re.IGNORECASE)


_POINT, _COMMA = _style(".", ","), _style(",", ".")


class BadNumberError(Exception):
    def __init__(self, index: int, reason: str) -> None:
        self.index, self.reason = index, reason


def is_number(cell: str) -> bool:
    plain = cell.translate(_PLAIN)
    return bool(_POINT.fullmatch(plain) or _COMMA.fullmatch(plain))


def is_blank(cells: Cells) -> NDArray[np.bool_]:
    blank: NDArray[np.bool_] = cells == ""
    # Only short cells can be a word for nothing, and most numbers are longer.
    short = np.flatnonzero((np.strings.str_len(cells) <= 4) & ~blank)
    blank[short] = [cell.lower() in _BLANKS for cell in cells[short].tolist()]
    return blank


def _sample(cells: Cells) -> list[str]:
    filled = np.flatnonzero(cells != "")
    sample = cells[filled[:: len(filled) // _SAMPLE + 1]]
    return list(sample[~is_blank(sample)])


def looks_numeric(cells: Cells) -> bool:
    sample = _sample(cells)
    return 2 * sum(map(is_number, sample)) > len(sample)


def refuse_dotted_thousands(cells: Cells, columns: Iterable[Cells]) -> None:
    """Beside a column with decimal commas, 1.234 may well be a thousand and more."""

    def fits(column: Cells, *styles: re.Pattern[str]) -> bool:
        return all(style.fullmatch(cell) for cell in _sample(column) for style in styles)

    if not fits(cells, _POINT, _COMMA):
        return
    dotted = np.flatnonzero(np.strings.find(cells, ".") >= 0)
    if len(dotted) and any(fits(other, _COMMA) and not fits(other, _POINT) for other in columns):
        raise BadNumberError(
            int(dotted[0]),
            "is ambiguous, as other columns have decimal commas. "
            "Save the numbers with a decimal point and no thousands separator.",
        )


def parse(cells: Cells) -> NDArray[np.float64] | None:
    """The numbers of a column, NaN where it is blank; None unless it is mostly numbers."""
    filled = np.flatnonzero(~is_blank(cells))
    written = cells if len(filled) == len(cells) else cells[filled]
    if len(written) and not looks_numeric(written):
        return None
    values = np.full(len(cells), np.nan)
    with suppress(ValueError):
        values[filled] = written.astype(np.float64)
        return values
    try:
        values[filled] = _local([cell.translate(_PLAIN) for cell in written.tolist()])
    except BadNumberError as error:
        raise BadNumberError(int(filled[error.index]), error.reason) from None
    return values


def _local(cells: list[str]) -> list[float]:
    """Numbers with decimal commas, grouped digits or percent signs, in one style throughout."""
    not_point, not_comma = (
        next((i for i, cell in enumerate(cells) if not style.fullmatch(cell)), None)
        for style in (_POINT, _COMMA)
    )
    if not_point is not None and not_comma is not None:
        if (word := next((i for i, c in enumerate(cells) if not is_number(c)), None)) is not None:
            raise BadNumberError(word, "is not a number. Correct it, or leave the cell empty.")
        raise BadNumberError(
            max(not_point, not_comma),
            "has another decimal mark than the cells above it. Use one throughout.",
        )
    if not_point is None and not_comma is None:
        for index, cell in enumerate(cells):
            if "," in cell:
                raise BadNumberError(
                    index,
                    "is ambiguous: its comma may mark decimals or thousands. "
                    "Save the numbers with a decimal point and no thousands separator.",
                )
    finite = [(i, cell.endswith("%")) for i, cell in enumerate(cells) if "n" not in cell.lower()]
    for index, percent in finite:
        if percent != finite[0][1]:
            raise BadNumberError(index, "mixes percentages with plain numbers. Use one of the two.")
    marks = {",": None} if not_point is None else {",": ".", ".": None}
    bare = str.maketrans({**marks, " ": None, "%": None})
    return [float(cell.translate(bare)) for cell in cells]
