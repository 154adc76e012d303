"""Turning tables laid out for people, such as a column for each seed, into one row a score."""

import re
from collections.abc import Mapping

import numpy as np

from holdsup._data import names
from holdsup._data.columns import FEWEST_TASKS, arms_in_rows, named, spreads
from holdsup._data.hints import Hints
from holdsup._data.tables import Table
from holdsup._data.tables.numbers import TEXT, Cells, is_number, sample
from holdsup._data.tables.table import refuse_if_large
from holdsup._errors import HoldsupError
from holdsup._text import listed

_NUMBERED = re.compile(
    r"(run|trial|rep|repeat|fold|step|epoch|iter|ckpt|checkpoint|)[\W_]{0,2}(\d+k?)", re.IGNORECASE
)
_LEGEND = re.compile(r"[\s(\[,]*(?:(?:mean|avg|average)\s*)?(?:±|\+/?-|\().*", re.IGNORECASE)
_SPREADS = names.DEVIATIONS | names.STANDARD_ERRORS
# Matches malformed numbers too, so that they are reported and not skipped.
_SCORE = re.compile(r"[$*+−-]*\d|.*\d[.,]\d")
# "0.52 (0.01)" is a mean and its spread. "0.52(1)" is another notation, and does not match.
_SPREAD = re.compile(
    r"[$*]*(.+?)[$*\s]*(?:(?:±|\+/?-|\\pm)\s*(.+?)|\((?:±\s*)?(.*[.,].*)\)|\s\((.+)\))[$*]*"
)


def reshaped(table: Table, hints: Hints, *, is_alone: bool) -> Table:
    """Reshape a table if its layout needs it. `is_alone` is False if each arm has its own table."""
    if not table.has_header:
        return _arms_of_matrix(table, hints) if is_alone else _runs_of_matrix(table, hints)
    turned = _by_seed(table, hints) or _by_number(table, hints, is_alone) or _by_task(table, hints)
    return _with_spreads(turned or _by_statistic(table, hints) or table)


def _by_statistic(table: Table, hints: Hints) -> Table | None:
    """Transpose a table that has a column for each arm, and rows such as mean, std and n."""
    if len(table) > len(names.STATISTICS) or not hints.has_baseline(table.names[1:]):
        return None
    rows = [cell.lower().rstrip(":.") for cell in table.cells(table.names[0]).tolist()]
    if hints.rows is None and 2 * sum(map(names.is_metric, set(rows))) > len(rows) > 1:
        raise HoldsupError(
            f"The rows of {table.source} are metrics ({listed(rows, 5)}), and no runs. Give each "
            "run's score on one of them, or --rows tasks if each row is a task."
        )
    if not (set(rows) <= names.STATISTICS and set(rows) & names.MEANS and set(rows) & _SPREADS):
        return None
    cells = np.column_stack([table.cells(name) for name in table.names[1:]])
    used = names.MEANS | _SPREADS | names.COUNTS
    kept = [(row, each) for row, each in zip(rows, cells, strict=True) if row in used]
    return Table(table.source, [("arm", np.array(table.names[1:], dtype=TEXT)), *kept])


def _by_seed(table: Table, hints: Hints) -> Table | None:
    """Reshape a table with columns such as seed_0 and seed_1, or ema_seed0 and baseline_seed0."""
    split = {name: parts for name in table.names if (parts := names.split_seed(name))[1]}
    if len({seed for _, seed in split.values()}) < 2 or named(table, names.SEEDS):
        return None
    places = {name: (rest or _score(table, hints), seed) for name, (rest, seed) in split.items()}
    return _melted(table, "seed", places)


def _by_number(table: Table, hints: Hints, is_alone: bool) -> Table | None:
    """Reshape a table with columns such as "run 1" and "run 2", or "epoch 1" and "epoch 2"."""
    found = {name: match for name in table.names if (match := _NUMBERED.fullmatch(name))}
    kinds = {match[1].lower() for match in found.values()}
    if len(found) < 2 or len(kinds) > 1:
        return None
    if not (arms_in_rows(table, hints) or (all(kinds) and not is_alone)):
        return None
    label, numbers = kinds.pop(), {name: match[2].lower() for name, match in found.items()}
    if label in ("ckpt", "checkpoint") or (not label and hints.expect_steps):
        label = "step"
    counts = ([str(first + i) for i in range(len(found))] for first in (0, 1))
    if not (label or hints.rows or [*numbers.values()] in counts):
        raise HoldsupError(
            f"The columns {listed([*found], 5)} of {table.source} may be steps, runs or tasks. "
            "Say which with --rows steps, --rows runs or --rows tasks."
        )
    if label:
        numbers = {name: number.replace("k", "000") for name, number in numbers.items()}
    label = label or ("task" if hints.rows == "tasks" else "index")
    return _melted(table, label, {name: (_score(table, hints), n) for name, n in numbers.items()})


def _by_task(table: Table, hints: Hints) -> Table | None:
    """Reshape a table of arms (rows) by tasks (columns), if the options imply that layout."""
    # Skip a first column of text: it names the arms, which can look like scores, as llama-3.1 does.
    rest = table.names[0 if table.is_numeric(table.names[0]) else 1 :]
    columns = [name for name in rest if any(map(_SCORE.match, sample(table.cells(name))))]
    of_spreads = set(spreads(table))
    tasks = [name for name in columns if names.may_be_metric(name) and name not in of_spreads]
    tasks = [name for name in tasks if names.kind(name) not in names.ARMS]
    tasks = [name for name in tasks if names.kind(name) not in names.DERIVED]
    tasks = list(filter(names.may_be_task, tasks))
    is_metric = names.is_metric(hints.metric or "") and not any(map(names.is_metric, tasks))
    is_named = any(names.key(hints.metric or "") == names.key(n.split(".")[-1]) for n in columns)
    if not (hints.rows == "tasks" or is_metric) or is_named or len(tasks) < FEWEST_TASKS:
        return None
    if named(table, names.TASKS) or not arms_in_rows(table, hints):
        return None
    return _melted(table, "task", {name: (_score(table, hints), name) for name in tasks})


def _score(table: Table, hints: Hints) -> str:
    """The name for a column of unnamed scores: the one in --metric, or else "score"."""
    return hints.metric if hints.metric and hints.metric not in table.names else "score"


def _melted(table: Table, label: str, places: Mapping[str, tuple[str, str]]) -> Table:
    """Unpivot columns into rows, like `pandas.melt`.

    With the label "seed", `places` might map the column "ema_seed0" to ("ema", "0"): its new
    column, and its rows' seed.
    """
    targets, values = (list(dict.fromkeys(each)) for each in zip(*places.values(), strict=True))
    summaries = names.DERIVED | names.SUMMARIES | names.STANDARD_ERRORS
    kept = [name for name in table.names if name not in places]
    kept = [name for name in kept if names.kind(name) not in summaries]
    # Drop columns such as model size or the average, which would be mistaken for the metric.
    if label == "task":
        kept = [name for name in kept if names.may_be_task(name) or name == table.names[0]]
    refuse_if_large(table.source, len(table) * len(values), len(kept) + len(targets))
    cells = {place: table.cells(name) for name, place in places.items()}
    if len(cells) < len(places):
        raise HoldsupError(f"{table.source} has two columns for one {label}. Remove one.")
    blank = np.full(len(table), "", dtype=TEXT)
    columns = [(name, np.tile(table.cells(name), len(values))) for name in kept]
    columns.append((label, np.repeat(np.array(values, dtype=TEXT), len(table))))
    columns += [(t, np.concatenate([cells.get((t, v), blank) for v in values])) for t in targets]
    return table.remade(columns, len(values))


def _arms_of_matrix(table: Table, hints: Hints) -> Table:
    """Read a matrix with no header. The arms are its shorter side, unless --rows is given."""
    first = table.scores(table.names[0])
    is_count = len(first) > 2 and (first == first.round()).all() and len(set(np.diff(first))) == 1
    if is_count or (len(table) == len(table.names) and not hints.rows):
        doubt = "its first column may be seeds or steps" if is_count else "it is square"
        raise HoldsupError(
            f"{table.source} has no header, and {doubt}. Add a row that names the columns"
            + ("." if is_count else ", or give --rows runs if each column is an arm.")
        )
    if hints.rows or len(table) > len(table.names):
        return table
    rows = np.column_stack([table.cells(name) for name in table.names])
    arms = ((f"row {number}", cells) for number, cells in enumerate(rows, 1))
    return Table(table.source, arms, has_header=False)


def _runs_of_matrix(table: Table, hints: Hints) -> Table:
    if hints.rows is None:
        raise HoldsupError(
            f"{table.source} is a matrix without a header. Give --rows steps or --rows tasks if "
            "each column is a run. Give --rows runs if each column is a step, with --by task if "
            "each is a task."
        )
    down = hints.rows.removesuffix("s")
    across = (hints.task or "step") if down == "run" else "run"
    places = {name: (_score(table, hints), str(i)) for i, name in enumerate(table.names, 1)}
    numbers = np.arange(1, len(table) + 1).astype(TEXT)
    numbered = table.remade([(down, numbers), *((name, table.cells(name)) for name in places)])
    return _melted(numbered, across, places)


def _parts(cell: str) -> tuple[str, str]:
    """Split a cell such as "0.52 ± 0.01" into mean and spread. Other cells get an empty spread."""
    match = _SPREAD.fullmatch(cell) if len(cell) < 100 else None
    spread = match and next(filter(None, match.groups()[1:]))
    return (match[1], spread) if match and spread and is_number(match[1]) else (cell, "")


def _has_spreads(table: Table, name: str) -> bool:
    return any(is_number(_parts(cell)[1]) for cell in sample(table.cells(name)))


def _with_spreads(table: Table) -> Table:
    """A column "loss" of cells such as 0.52 ± 0.01 becomes "loss" and "loss ±"."""
    if not (both := [name for name in table.names if _has_spreads(table, name)]):
        return table
    columns: dict[str, Cells] = {}
    for name in table.names:
        if name not in both:
            columns[name] = table.cells(name)
            continue
        parts = np.array(list(map(_parts, table.cells(name).tolist())), dtype=TEXT)
        # The header may say what the spread is, as "loss (mean ± SEM)".
        legend = set(names.words("".join(_LEGEND.findall(name)).replace(".", "")))
        if legend & {"ci", "iqr", "range", "var", "variance"}:
            raise HoldsupError(
                f"Column {name!r} of {table.source} has another spread than a standard deviation "
                "or a standard error. Give one of those."
            )
        stem = (_LEGEND.sub("", name) or "mean") if legend & _SPREADS or "±" in name else name
        stem = name if stem in {*columns, *table.names} else stem
        is_error = legend & (names.STANDARD_ERRORS | {"error", "err"})
        spread = f"{stem} sem ±" if is_error else f"{stem} ±"
        columns[stem], columns[spread] = parts.T
    return table.remade(columns.items())
