"""Histories in CSV or JSON: Lightning's, timm's, Ray Tune's, and those that users write."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from holdsup._data import names
from holdsup._data.curves import told_apart
from holdsup._data.logs import charts
from holdsup._data.logs.labels import OWN, own_run
from holdsup._data.logs.log import MOST_RUNS, Curves, Format, Log, NotOneRunError
from holdsup._data.runs import Curve, Indices, count, joint, split, varies_within
from holdsup._data.tables import Table, read_table
from holdsup._data.tables.files import read_json
from holdsup._data.tables.memory import flat, from_records
from holdsup._files import reading

_LABELS = names.SEEDS | names.ARMS | names.TASKS | names.PHASES | names.RUN_NAMES


def curves_of(table: Table, rows: Indices | None = None, *, is_history: bool = True) -> Curves:
    """Each column as a curve. That needs a column of steps, unless `is_history` is set."""
    numeric = [name for name in table.names if table.is_numeric(name)]
    axes = names.step_columns(numeric)

    def curve(name: str) -> Curve:
        every = np.arange(len(table)) if rows is None else rows
        filled = every[~table.blank(name)[every]]
        if len(filled) > 1 and not (axes or is_history):
            raise NotOneRunError(
                f"{table.source} is not the history of one run: it has no column of steps. To "
                "compare it as a table, name it in place of its folder."
            )
        values, *given = (table.scores(column) for column in (name, *axes))
        found = Curve.of(values[filled], *(axis[filled] for axis in given))
        used = [axis for axis in given if np.array_equal(axis[filled], found.steps)][:1]
        return found._replace(
            broke_before=max((np.fmax.reduce(axis[every]) for axis in used), default=0)
        )

    return {name: partial(curve, name) for name in numeric}


def _logs_of(table: Table, metric: str | None, file: Path, is_history: bool) -> list[Log]:
    """A log for each seed, arm, task or split in the table. Most tables hold just one."""
    judged = [name for name in table.names if names.key(name) == names.key(metric or "")]
    rows = np.flatnonzero(~table.blank(judged[0])) if judged else np.arange(0)
    rows = rows if len(rows) else np.arange(len(table))
    steps, run = names.step_columns(table.names), 0 * rows
    labels = [name for name in table.names if names.kind(name) in _LABELS or names.is_setting(name)]
    # If no step comes twice, a label that changes names a stage or a checkpoint of one run.
    if labels and not any(count(table.codes(name)[rows]) == len(rows) for name in steps):
        run = joint(run, *(table.codes(n)[rows] for n in labels if names.kind(n) in _LABELS))
        run = joint(told_apart(table, rows, run, steps) if steps or run.any() else run)
    if run.max() >= MOST_RUNS:
        raise NotOneRunError(f"{file} holds too many runs. Name it in place of its folder.")
    others = table.names if run.any() else labels
    fixed = [n for n in others if n not in judged and not varies_within(table.codes(n)[rows], run)]
    keys = {
        name: name.removeprefix("config.") if name in labels else f"{OWN}{name}" for name in fixed
    }
    return [
        Log(
            curves_of(table, rows[each] if run.any() else None, is_history=is_history),
            {key: table.cells(name)[rows[each[0]]] for name, key in keys.items()},
            name=f"run_{number}" if run.any() else "",
            file=file,
        )
        for number, each in enumerate(split(run))
    ]


def curves_in(data: Any, file: Path) -> Curves:
    """The curves in parsed JSON: a list of records or scores, or a dictionary of such lists."""
    if _are_records(data):
        return curves_of(from_records(str(file), data))
    values = dict(flat(data)) if isinstance(data, Mapping) else {"score": data}
    lists = {name: x if isinstance(x, list) else [x] for name, x in values.items()}
    numbers = {name: each for name, each in lists.items() if _are_numbers(each)}
    axes = [numbers[name] for name in names.step_columns(list(numbers))]
    labels = [name for name in lists if names.kind(name) in names.SEEDS | names.RUN_NAMES]

    def curve(name: str) -> Curve:
        if clash := [label for label in labels if len(lists[label]) == len(numbers[name]) > 1]:
            raise NotOneRunError(
                f"{file} is not the history of one run: it lists several {clash[0]!r}. To compare "
                "it as a table, name it in place of its folder."
            )
        is_written = np.array([score is not None for score in numbers[name]])
        return Curve.of(numbers[name], *axes).take(is_written)

    curves: dict[str, Callable[[], Curve]] = {name: partial(curve, name) for name in numbers}
    tables = {name: each for name, each in lists.items() if _are_records(each)}
    inner = {key: curves_in(records, file) for key, records in tables.items()}
    counts = Counter(name for each in inner.values() for name in each)
    for key, each in inner.items():  # "train" and "val" may both have a loss
        curves |= {f"{key}.{name}" if counts[name] > 1 else name: each[name] for name in each}
    return curves


def _are_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(x, Mapping) for x in data)


def _are_numbers(items: list[Any]) -> bool:
    return {type(item) for item in items} - {type(None)} in ({int}, {float}, {int, float})


def _config(data: Any) -> Iterator[tuple[str, object]]:
    """A history's own description of its run: its seed, its arm and its settings."""
    for name, value in flat(data) if isinstance(data, Mapping) else ():
        if names.is_parameter(name) or names.kind(name) in _LABELS | names.SETTINGS:
            yield name.removeprefix("config."), value


def _read_json(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    logs = []
    for file in files:
        if _are_records(data := read_json(file)):
            logs += _logs_of(from_records(str(file), data), metric, file, is_history=True)
        else:
            logs.append(Log(curves_in(data, file), dict(_config(data)), file=file))
    return logs


def _read_tables(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    logs = []
    for file in files:
        table, is_history = read_table(file), bool(names.split_seed(run.name)[1])
        logs += charts.logs(table) or _logs_of(table, metric, file, is_history)
    return logs


def _read_ray(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    documents = ((read_json(file), file) for file in files)
    return [
        Log(curves_in(data, file), state="failed" if _ray_failed(run, data) else "")
        for data, file in documents
    ]


def _ray_failed(run: Path, results: Any) -> bool:
    """Whether a Ray Tune trial failed.

    A trial that recovered keeps its error.txt, but has a result dated after the last error.
    """
    if not (errors := run / "error.txt").exists():
        return False
    with reading(errors):
        failures = re.findall(r"occurred at ([\d_-]+)\)", errors.read_text(errors="replace"))
    last = results[-1] if isinstance(results, list) and results else results
    reported = str(last.get("date", "")) if isinstance(last, Mapping) else ""
    return not failures or reported <= max(failures)


def named(*file_names: str) -> Callable[[Path], Path | None]:
    return lambda file: file.parent if file.name.lower() in file_names else None


def _ray_trial(file: Path) -> Path | None:
    is_trial = file.name == "result.json" and file.with_name("params.json").exists()
    return file.parent if is_trial else None


RAY = Format("Ray Tune's results", _ray_trial, _read_ray)
LIGHTNING = Format("metrics.csv files", named("metrics.csv"), _read_tables)
TIMM = Format("summary.csv files", named("summary.csv"), _read_tables)
JSON = Format("JSON histories", own_run(".json", ".jsonl", ".ndjson"), _read_json, False)
CSV = Format("CSV histories", own_run(".csv", ".tsv"), _read_tables, False)
