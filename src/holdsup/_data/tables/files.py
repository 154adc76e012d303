"""Table files, by their extension."""

import csv
import glob
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from holdsup._data.tables.grid import HEAD, from_grid
from holdsup._data.tables.memory import from_records, table_of
from holdsup._data.tables.numbers import TEXT, Cells, is_number
from holdsup._data.tables.table import NoRowsError, Table, refuse_if_large
from holdsup._errors import HoldsupError, import_extra
from holdsup._files import reading

MOST_BYTES = 250_000_000
MOST_JSON_BYTES = 100_000_000  # a JSON document is parsed whole, into several times its size

_RULE = re.compile(r"[|: ]*-[-|: ]*")
_SEPARATORS = "\t;,|"  # a tie goes to the earlier: commas are also found in numbers and titles


def read_table(path: Path) -> Table:
    """Read Markdown, JSON, JSON Lines, Parquet or xlsx. Any other extension is separated text."""
    with reading(path, " (in Excel: CSV UTF-8), or give it its format's extension, as .xlsx"):
        _refuse_bytes(path, path.stat().st_size, MOST_BYTES)
        return _READERS.get(path.suffix.lower(), _separated)(path)


def read_text(path: Path, most: int = MOST_BYTES) -> str:
    with reading(path):
        _refuse_bytes(path, path.stat().st_size, most)
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    """A document, or the list of a file's documents if it has one on each line."""
    if not (text := read_text(path, MOST_JSON_BYTES)).strip():
        raise NoRowsError(f"{path} is empty.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return list(_records(path))
        raise _not_json(path, error.lineno, error) from error
    except RecursionError as error:
        raise HoldsupError(f"{path} is nested too deeply to be a table.") from error


def _refuse_bytes(path: Path, size: int, most: int) -> None:
    if size > most:
        raise HoldsupError(
            f"{path} is too large: it holds {size / 1e6:,.0f} MB, and the limit for its format is "
            f"{most / 1e6:,.0f} MB. Keep only the rows and columns that you need."
        )


def _count_lines(path: Path) -> int:
    with path.open(encoding="utf-8-sig") as file:
        return sum(block.count("\n") for block in iter(lambda: file.read(1 << 20), ""))


def _separated(path: Path) -> Table:
    # DuckDB's sniffer is not used here: it takes the rows above a ragged one for a title.
    if not path.is_file() and not path.is_dir():
        raise HoldsupError(f"{path} is a pipe or a device. Save the table to a file first.")
    height = _count_lines(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, HEAD))
        separator = max(_SEPARATORS, key=lambda candidate: _even_rows(head, candidate))
        if separator == "|" and any(_RULE.fullmatch(line.strip()) for line in head):
            return _markdown(path)
        if not _even_rows(head, separator) and _is_matrix(head):
            separator = " "
        file.seek(0)
        # A monitor of Stable-Baselines3 opens with a comment in JSON.
        lines = chain((re.sub(r"^#\{.*", "", line) for line in islice(file, HEAD)), file)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return from_grid(str(path), rows, height)
        except csv.Error as error:
            raise HoldsupError(
                f"{path}, line {rows.line_num}: {error}. Look for a stray quotation mark there "
                "or above it."
            ) from error


def _markdown(path: Path) -> Table:
    """The one table in a page. Prose and emphasis are left out."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    rules = [n for n, line in enumerate(lines) if n and "|" in line and _RULE.fullmatch(line)]
    if len(rules) != 1:
        raise HoldsupError(f"{path} holds {len(rules)} Markdown tables. Give a file with one.")
    rows = [lines[rules[0] - 1], "", *takewhile(lambda line: "|" in line, lines[rules[0] + 1 :])]
    bare = (re.sub(r"\*\*|`", "", row).removeprefix("|").removesuffix("|") for row in rows)
    grid = ([cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)] for row in bare)
    return from_grid(str(path), chain([[]] * (rules[0] - 1), grid), len(lines))


def _even_rows(lines: list[str], separator: str) -> int:
    """How many lines a separator splits into the same number of cells."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _is_matrix(lines: list[str]) -> bool:
    """As numpy.savetxt writes it."""
    return all("." in cell and is_number(cell) for line in lines for cell in line.split())


def _json(path: Path) -> Table:
    return table_of(read_json(path), str(path))


def _json_lines(path: Path) -> Table:
    refuse_if_large(str(path), _count_lines(path), 1)
    return from_records(str(path), _records(path))


def _records(path: Path) -> Iterator[Any]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield json.loads(line)
            except json.JSONDecodeError as error:
                raise _not_json(path, number, error) from error


def _not_json(path: Path, line: int, error: json.JSONDecodeError) -> HoldsupError:
    return HoldsupError(f"{path}, line {line}, column {error.colno}: not valid JSON ({error.msg}).")


def _parquet(path: Path) -> Table:
    duckdb = import_extra("duckdb", "parquet")
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    try:
        with duckdb.connect(config={**offline}) as database:
            # An absolute path is never a URL, and an escaped one never a pattern.
            data = database.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
            refuse_if_large(str(path), *data.shape)

            def cells(position: int) -> Cells:
                column = data.project(f"coalesce(trim(#{position}::VARCHAR), '') AS cell")
                return np.asarray(column.fetchnumpy()["cell"]).astype(TEXT)

            return Table(str(path), ((name, cells(i)) for i, name in enumerate(data.columns, 1)))
    except duckdb.Error as error:
        raise HoldsupError(f"Cannot read {path} as Parquet: {error}") from error


def _workbook(path: Path) -> Table:
    calamine = import_extra("python_calamine", "xlsx")
    try:
        with ZipFile(path) as archive:
            _refuse_bytes(path, sum(entry.file_size for entry in archive.infolist()), MOST_BYTES)
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = [s for s in map(book.get_sheet_by_name, book.sheet_names) if s.height]
    except (BadZipFile, calamine.CalamineError) as error:
        raise HoldsupError(f"Cannot read {path} as a workbook: {error}.") from error
    if len(sheets) > 1:  # a sheet of notes beside the data is no rival to it
        sheets = [sheet for sheet in sheets if _has_numbers(sheet)] or sheets
    if len(sheets) > 1:
        raise HoldsupError(
            f"{path} has data on several sheets ({', '.join(sheet.name for sheet in sheets)}). "
            "Save the one that you mean as a file of its own."
        )
    rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
    grid = (
        [str(c).removesuffix(".0") if isinstance(c, float) else str(c) for c in r] for r in rows
    )
    return from_grid(str(path), grid, len(rows))


def _has_numbers(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=HEAD)
    return sum(any(is_number(str(cell)) for cell in row) for row in rows) > 1


_READERS = {
    ".md": _markdown,
    ".json": _json,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".xlsx": _workbook,
    ".xlsm": _workbook,
}
