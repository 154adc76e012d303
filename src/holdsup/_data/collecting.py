"""From a table's rows to runs, and from all runs to those that finished."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from holdsup._data import names
from holdsup._data.columns import Layout, named
from holdsup._data.runs import FINISHED, LOST, NONE, PENDING, Indices, Mask, Runs, joint
from holdsup._data.tables import Table
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning
from holdsup._text import listed, plural

MOST_ARMS = 1_001
MOST_COMPARISONS = 5_000

_WHOLE = re.compile(r"([+-]?\d{1,30})(?:[.,]0*)?")


def collect(table: Table, layout: Layout, warnings: list[ReportWarning]) -> Runs:
    """Treat each score in the table as a run. Rows that are left out add to `warnings`."""
    keep = ~_summary_rows(table, layout, warnings)
    tasks, task = _groups(table, layout.task, keep, warnings, {})
    arms, arm = _groups(table, layout.arm, keep, warnings, _of_a_flag(table, layout.arm))
    if layout.arm is None:  # A row without any score, such as one of units, is no run.
        keep &= ~np.all([table.blank(name) for name in layout.scores], axis=0)
    row = np.flatnonzero(keep & (arm != NONE) & (task != NONE))
    if layout.arm is None:
        arms, arm = layout.scores, np.repeat(np.arange(len(layout.scores)), len(row))
    else:
        arm = arm[row]
    refuse_if_many(len(arms), 1)
    score = np.concatenate([table.scores(name)[row] for name in layout.scores])
    blank = np.concatenate([table.blank(name)[row] for name in layout.scores])
    row = np.tile(row, len(layout.scores))
    seeds, seed = _seeds(table, layout.seed)
    status = np.maximum(_statuses(table)[row], LOST * blank)
    runs = Runs(arms, [*tasks] or [None], seeds, row, arm, task[row], seed[row], score, status)
    # Without seeds, the blanks that end a wide table's shorter columns are only padding.
    if layout.arm is None and layout.seed is None and layout.task is None and blank.any():
        return replace(runs.take(~_trailing(blank, arm)), gaps=True)
    return runs


def finished(
    runs: Runs, layout: Layout, warnings: list[ReportWarning]
) -> tuple[Runs, Counter[tuple[str, str | None]]]:
    """The runs that finished, and how many were lost by arm and task. Two arms must remain."""
    keep, lost = runs.is_finished, runs.status == LOST
    if len(arms := np.unique(runs.arm[keep])) < 2:
        found = f"Only {runs.arms[arms[0]]!r} has" if len(arms) else "No arm has"
        raise HoldsupError(
            f"{found} finished runs with a score in {listed(layout.scores)}. "
            "A comparison needs two arms. A run that crashed or whose scores break off has none."
        )
    if keep.all():
        return runs, Counter()
    # A seed that finished when it was run again did not fail for the idea's sake.
    seeds = joint(runs.cell, runs.seed)
    lost &= (runs.seed == NONE) | ~np.isin(seeds, seeds[keep])
    # A note below a table looks like an arm with a single run, which has no seed and no score.
    lost &= (runs.seed != NONE) | (np.bincount(runs.arm)[runs.arm] > 1)
    cells = zip(runs.arm[lost], runs.task[lost], strict=True)
    counts = Counter((runs.arms[arm], runs.tasks[task]) for arm, task in cells)
    absent, made = (np.bincount(x, minlength=len(runs.arms)) for x in (runs.arm[~keep], runs.arm))
    parts = [f"{k} of {n} of {name}" for name, k, n in zip(runs.arms, absent, made, strict=True)]
    message = f"Some runs have no score, were cut short or did not finish: {listed(parts)}."
    if runs.curves and any(len(runs.curves[k].steps) for k in np.flatnonzero(~keep).tolist()):
        message += " If some stopped early by design, give --at last."
    warnings.append(ReportWarning(code="missing_runs", message=message))
    arms = np.unique(runs.arm[keep | lost])
    runs, named_arms = runs.take(keep), [runs.arms[arm] for arm in arms]
    return replace(runs, arms=named_arms, arm=np.searchsorted(arms, runs.arm), gaps=True), counts


def refuse_if_many(arms: int, tasks: int) -> None:
    if arms > MOST_ARMS or (arms - 1) * tasks > MOST_COMPARISONS:
        raise HoldsupError(
            f"{arms:,} arms make {(arms - 1) * tasks:,} comparisons; the limit is "
            f"{MOST_ARMS - 1:,} on one task, and {MOST_COMPARISONS:,} in all. "
            "Check that --arm-column and --by name columns whose values repeat."
        )


def _summary_rows(table: Table, layout: Layout, warnings: list[ReportWarning]) -> Mask:
    """Rows such as "Mean" or "Total", which would otherwise count as one more run."""
    found = np.zeros(len(table), dtype=bool)
    certain = {layout.seed, layout.task, *named(table, names.IDS)} - {layout.arm}
    for name in table.names:
        if name in {*certain, layout.arm, table.names[0]} - {*layout.scores}:
            rows = table.among(name, names.SUMMARIES)
            # If "mean" labels several rows, it is an arm, such as mean pooling.
            if name not in certain and rows.any():
                codes = table.codes(name)
                rows &= np.bincount(codes)[codes] == table.copies
            if name not in (layout.arm, layout.task) and rows.any():
                rows |= table.among(name, names.STATISTICS)
            if name == layout.task:
                labels, codes = table.labels(name)
                are_tasks = np.array(list(map(names.may_be_task, labels)))
                rows |= ~are_tasks[codes] & are_tasks.any()
            found |= rows
    if found.any():
        where = table.where(int(found.argmax()))
        message = f"Left out {plural(int(found.sum()), 'row')} of totals, means or sizes ({where})."
        warnings.append(ReportWarning(code="summary_rows", message=message))
    return found


def _of_a_flag(table: Table, column: str | None) -> dict[str, str]:
    """Names for the arms with a flag and without. In other columns, a blank is no arm."""
    if column is None or "" not in (labels := table.labels(column)[0]):
        return {}
    flag, is_flag = names.kind(column), len(labels) == 2 or names.is_parameter(column)
    return {"": f"{names.UNSET} {flag}", "True": flag, "true": flag} if is_flag else {}


def _groups(
    table: Table,
    column: str | None,
    keep: Mask,
    warnings: list[ReportWarning],
    renamed: dict[str, str],
) -> tuple[list[str], Indices]:
    """The names in a column of arms or tasks, and each row's index into them."""
    if column is None:
        return [], np.zeros(len(table), dtype=np.intp)
    labels, codes = table.labels(column)
    labels = [renamed.get(label, label) for label in labels]
    counts = np.bincount(codes[keep], minlength=len(labels)).tolist()
    spellings: dict[str, Counter[str]] = {}
    for label, count in zip(labels, counts, strict=True):
        if label and count:
            spellings.setdefault(names.key(label), Counter())[label] = count
    position = {key: index for index, key in enumerate(spellings)}
    codes = np.array([position.get(names.key(label), NONE) for label in labels])[codes]
    for alike in spellings.values():
        if len(alike) > 1:
            message = f"In column {column!r}, {' and '.join(map(repr, alike))} count as one name."
            warnings.append(ReportWarning(code="merged_names", message=message))
    if len(unnamed := np.flatnonzero(keep & (codes == NONE))):
        message = (
            f"Left out {plural(len(unnamed), 'row')} with nothing in column {column!r} "
            f"({table.where(unnamed[0])})."
        )
        warnings.append(ReportWarning(code="unlabelled_rows", message=message))
    return [alike.most_common(1)[0][0] for alike in spellings.values()], codes


def _seeds(table: Table, column: str | None) -> tuple[list[int | str], Indices]:
    """Seeds in order, so that the order of rows changes nothing; 3, 03 and 3.0 are one seed."""
    if column is None:
        return [], np.full(len(table), NONE)
    labels, codes = table.labels(column)
    values = list(map(_seed, labels))
    seeds = sorted(set(values) - {"", "nan"}, key=lambda seed: (isinstance(seed, str), seed))
    position = {seed: index for index, seed in enumerate(seeds)}
    codes = np.array([position.get(value, NONE) for value in values])[codes]
    return seeds, np.where(table.blank(column), NONE, codes)


def _seed(label: str) -> int | str:
    return int(whole[1]) if (whole := _WHOLE.fullmatch(label)) else label.casefold()


def _statuses(table: Table) -> Indices:
    found = np.full(len(table), FINISHED)
    for name in named(table, names.STATES):
        found[table.among(name, names.LOST)] = LOST
        found[table.among(name, names.PENDING)] = PENDING
    return found


def _trailing(blank: Mask, arm: Indices) -> Mask:
    columns = blank.reshape(arm.max(initial=0) + 1, -1)
    return np.logical_and.accumulate(columns[:, ::-1], axis=1)[:, ::-1].ravel()
