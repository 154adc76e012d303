"""Loading any input of `compare` (files, folders of logs, data frames, arrays) as one table."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from holdsup._data import names
from holdsup._data.hints import Hints
from holdsup._data.logs import charts
from holdsup._data.logs.finding import Run, find_runs, format_of
from holdsup._data.logs.histories import CSV, JSON, LIGHTNING, TIMM
from holdsup._data.logs.log import Format, Log, NotOneRunError
from holdsup._data.logs.plain import PLAIN
from holdsup._data.logs.reading import REPEATED
from holdsup._data.logs.tabling import tabled
from holdsup._data.reshaping import reshaped
from holdsup._data.source import Source
from holdsup._data.tables import Table, read_table, table_of
from holdsup._data.tables.numbers import is_number
from holdsup._errors import HoldsupError
from holdsup._files import reading
from holdsup._report import ReportWarning


def load(results: Sequence[Any], hints: Hints, warnings: list[ReportWarning]) -> Source:
    source = _source(results, hints, warnings)
    table, by = source.table, source.hints.task or ""
    if "," not in by or by in table.names:
        return source
    # Each combination of the columns in "--by dataset,lr" is a task.
    first, *others = (table.cells(table.find(name)) for name in by.split(","))
    table.add(by, sum((", " + cells for cells in others), first))
    return source


def _source(results: Sequence[Any], hints: Hints, warnings: list[ReportWarning]) -> Source:
    if not results:
        raise HoldsupError("Give the results to compare: a table, or one for each arm.")
    paths = [Path(item) for item in results if isinstance(item, str | os.PathLike)]
    if paths and len(paths) < len(results):
        raise HoldsupError("Give either files or values in memory, not some of each.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise HoldsupError("The same file is given twice. Its runs would count double.")
    if folders := [path for path in paths if path.is_dir()]:
        if len(folders) < len(paths):
            raise HoldsupError(f"{folders[0]} is a folder. Give either folders of logs or files.")
        if not (runs := find_runs(folders, warnings, has_ranks=hints.rows != "runs")):
            raise HoldsupError(f"{folders[0]} is a folder without logs that holdsup can read.")
        if hints.rows != "runs":
            return tabled(runs, hints, warnings)
        if source := _unless_tables(runs, hints, warnings):
            return source
        paths = [file for run in runs for files in run.files.values() for file in files]
    elif len(paths) > 1 and all(map(_is_log, paths)):
        runs = find_runs(paths, warnings, has_ranks=hints.rows != "runs")
        if source := _unless_tables(runs, hints, warnings):
            return source
    if paths:
        return _tables(list(map(read_table, paths)), _short_names(paths), hints, warnings)
    ideas = ["idea"] if len(results) == 2 else [f"idea {i}" for i in range(1, len(results))]
    arms = ["baseline", *ideas] if ideas else ["the data"]
    tables = [table_of(*pair) for pair in zip(results, arms, strict=True)]
    return _tables(tables, arms, hints, warnings)


def _unless_tables(
    runs: Sequence[Run], hints: Hints, warnings: list[ReportWarning]
) -> Source | None:
    """Read the files as logs, or return None if they are better read as tables of runs.

    They are tables if each arm has one file, and its steps restart or --rows runs was given.
    """
    found: list[ReportWarning] = []
    kinds = [kind for run in runs for kind, files in run.files.items() for _ in files]
    are_alone = len(kinds) == len({run.path.name for run in runs})
    may_be_tables = are_alone and set(kinds) <= {LIGHTNING, TIMM, JSON, CSV}
    try:
        source = tabled(runs, hints, found)
        arms = source.table.labels(source.table.find(source.hints.arm or "arm"))[0]
    except HoldsupError as error:
        if may_be_tables or isinstance(error, NotOneRunError):
            return None
        raise
    go_back = not hints.expect_steps and any(each.code == REPEATED.code for each in found)
    are_rows = go_back or (hints.rows == "runs" and any(len(c.steps) > 1 for c in source.curves))
    if may_be_tables and are_rows and len(arms) == len(runs):
        return None
    warnings += found
    return source


def _is_log(file: Path) -> bool:
    """Whether a file named on the command line is certainly a log, and not a table."""
    if not (file.is_file() and (known := format_of(file))):
        return False
    if known[0] is not PLAIN:
        return known[0].is_framework
    with reading(file), file.open(encoding="utf-8-sig") as text:
        lines = text.read(1 << 16).split("\n")[:20]
    return 3 * sum(map(_is_row, lines)) < len([line for line in lines if line.strip()])


def _is_row(line: str) -> bool:
    """Whether a line has a cell that is only a number, as a table's rows do."""
    cells = [
        cell.strip()
        for cell in re.split("[,;\t]" if "=" in line or ":" in line else "[,;\t|]", line)
    ]
    return any(map(is_number, cells)) or (bool(line.strip()) and all(map(is_number, line.split())))


def _tables(
    tables: Sequence[Table], labels: Sequence[str], hints: Hints, warnings: list[ReportWarning]
) -> Source:
    if all(lines := [charts.logs(table) for table in tables]):
        return tabled(_charted(lines, labels), hints, warnings)
    shaped = [reshaped(table, hints, is_alone=len(tables) == 1) for table in tables]
    if len(tables) == 1:
        return Source(shaped[0], hints)
    if hints.rows == "runs" and not (hints.task or any(table.has_header for table in tables)):
        # `reshaped` has turned each run's row into one row for each step.
        hints = replace(hints, rows="steps")
    taken = {names.kind(name) for table in shaped for name in table.names}
    origin = "input_file" if "file" in taken else "file"
    added = {origin: labels}
    rests, seeds = zip(*map(names.split_seed, labels), strict=True)
    if all(seeds):  # every file's name has a seed, so each file is one run
        added = {origin: rests} if taken & names.SEEDS else {origin: rests, "seed": seeds}
    return Source(Table.stacked(shaped, **added), hints, origin)


def _charted(lines: Sequence[list[Log]], labels: Sequence[str]) -> list[Run]:
    logs = dict(zip(map(Path, labels), lines, strict=True))
    chart = Format("a W&B chart", lambda _: None, lambda run, *_: logs[run])
    return [Run(path, {chart: []}) for path in logs]


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Each path without the folders and the file name that all of them share."""
    full = [path.absolute() for path in paths]
    root = os.path.commonpath([path.parent for path in full])
    inner = [path.relative_to(root) for path in full]
    if len({path.name for path in inner}) == 1:
        return [path.parent.as_posix() for path in inner]
    bare = [path.with_suffix("").as_posix() for path in inner]
    return bare if len(set(bare)) == len(bare) else [path.as_posix() for path in inner]
