"""Whether the rows are steps of runs. Counting steps as runs would make any gap significant."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from holdsup._data import names
from holdsup._data.columns import Layout
from holdsup._data.runs import (
    FINISHED,
    Curve,
    Indices,
    Runs,
    count,
    joint,
    positions,
    split,
    varies_within,
)
from holdsup._data.source import Source
from holdsup._data.tables import Table
from holdsup._errors import HoldsupError
from holdsup._stats import Floats

_LONG = 6  # with this many rows, rising steps would occur by chance only once in 720
_DRIFT = 3.0  # a trend of this many standard errors occurs by chance 3 times in 1,000
_SAMPLE = 1_000
_CHOICE = "Give --rows steps if they are steps of a run, or --rows runs if each is a run."


class Steps(NamedTuple):
    """For each row, the run that it belongs to and its step."""

    run: Indices
    step: Floats


def with_curves(source: Source, layout: Layout, rows: Runs) -> tuple[Runs, list[str]]:
    """The runs with their curves, if they have any, and the columns that change along those."""
    if source.logs:
        return replace(rows, curves=[source.curves[row] for row in rows.row]), []
    if (found := _find_steps(source, layout, rows)) is None:
        return rows, []
    is_finished, curves, picks, statuses = rows.is_finished, [], [], []
    for each in split(found.run):
        scored = each[is_finished[each]]
        scored = scored[np.argsort(found.step[scored], kind="stable")]
        last_row = np.fmax.reduce(found.step[each])
        curves.append(Curve(found.step[scored], rows.score[scored], broke_before=last_row))
        picks.append(each[0])
        statuses.append(FINISHED if len(scored) else rows.status[each[-1]])
    codes = ((name, source.table.codes(name)[rows.row]) for name in source.table.names)
    along = [n for n, x in codes if n not in layout.scores and varies_within(x, found.run)]
    return replace(rows.take(np.array(picks)), curves=curves, status=np.array(statuses)), along


def _find_steps(source: Source, layout: Layout, rows: Runs) -> Steps | None:
    """Each row's run and step, or None if every row is a separate run."""
    table, hints = source.table, source.hints
    is_told = hints.expect_steps
    if hints.rows == "runs" and not is_told:
        return None
    labels = _run_labels(source, layout, rows)
    run = joint(rows.cell, rows.seed, *(table.codes(name)[rows.row] for name in labels))
    used = {layout.arm, layout.seed, layout.task, *layout.scores}
    columns = [n for n in names.step_columns(table.names) if n not in used and table.is_numeric(n)]
    run = told_apart(table, rows.row, run, columns)
    has_score, are_named = rows.is_finished, bool(labels or layout.seed)
    are_single = not has_score.any() or np.median(np.bincount(run[has_score])[run[has_score]]) < 2
    if are_single and layout.seed and not is_told:
        return None
    given = {name: table.scores(name)[rows.row] for name in columns}
    axes = {name: steps for name, steps in given.items() if np.isfinite(steps[has_score]).all()}
    if is_told:
        return Steps(run, _told_steps(source, rows, run, axes))
    if are_single:
        for name, steps in axes.items() if has_score.any() else ():
            if all(_is_ladder(steps[has_score][each]) for each in split(rows.cell[has_score])):
                raise _doubt(f"{name!r} rises evenly from one to the next")
        return None
    members = [np.flatnonzero(has_score)[each] for each in split(run[has_score])]
    for name, steps in axes.items():
        if _are_curves([steps[each] for each in members]):
            if are_named or names.kind(name) not in names.STEPS_OR_RUNS:
                return Steps(run, steps)
            raise _doubt(f"{name!r} may count either")
    for name, steps in given.items():
        known = [steps[each][np.isfinite(steps[each])] for each in members]
        if name not in axes and max(map(len, known)) > 1 and _are_curves(known):
            raise HoldsupError(
                f"The rows look like training curves, but some have no {name!r}. Fill that in, or "
                "give --rows runs if each row is a run."
            )
        if 2 * sum(map(_are_several_curves, known)) >= len(members):
            raise _repeats(source, rows, run, name, steps)
    if _drift(rows, members) > _DRIFT:
        scores = rows.score[has_score & np.isfinite(rows.score)]
        is_sorted = layout.arm and any((way * np.diff(scores) >= 0).all() for way in (1, -1))
        # Sorted scores with interleaved arms are a ranking. In blocks, each may still be a curve.
        if not is_sorted or np.count_nonzero(np.diff(rows.arm)) < len(rows.arms):
            raise _doubt("the scores drift from one to the next")
    return None


def _run_labels(source: Source, layout: Layout, rows: Runs) -> list[str]:
    """The columns that tell the runs of one arm, task and seed apart."""
    table = source.table
    found = []
    for name in table.names:
        kind = names.kind(name)
        if name not in layout.scores and (kind in names.IDS or name == source.origin):
            codes = table.codes(name)[rows.row]
            repeats = kind == "id" and len(np.unique(codes)) < len(codes) / len(layout.scores)
            is_count = kind in names.ROW_NUMBERS and table.is_numeric(name) and not repeats
            # A column that is unique for each row names checkpoints, and not runs.
            if source.hints.rows == "steps":
                is_count |= joint(rows.cell, codes).max(initial=0) + 1 == len(codes)
            found += [name] if not is_count and varies_within(codes, rows.cell) else []
    return found


def told_apart(table: Table, rows: Indices, run: Indices, steps: list[str]) -> Indices:
    """Tell apart the rows of one run and step by their settings, unless those are schedules."""
    for name in table.names:
        if names.is_setting(name) or names.kind(name) in names.TASKS:
            step = table.codes(steps[0])[rows] if steps else 0 * run
            finer = joint(run, table.codes(name)[rows])
            is_schedule = bool(steps) and 2 * count(finer) > len(run)
            if count(run, step) < count(finer, step) and not is_schedule:
                run = finer
    return run


def _told_steps(source: Source, rows: Runs, run: Indices, axes: dict[str, Floats]) -> Floats:
    has_score = rows.is_finished
    for steps in axes.values():
        if not len(_repeated(run[has_score], steps[has_score])):
            return steps
    if axes:
        raise _repeats(source, rows, run, *next(iter(axes.items())))
    if source.hints.rows != "steps":
        raise HoldsupError(
            f"--at needs training curves, and {source.table.source} has no column of steps. If "
            "each run's rows are its steps in order, give --rows steps."
        )
    return np.asarray(positions(run) + 1, dtype=float)


def _repeated(run: Indices, steps: Floats) -> Indices:
    """The indices of two rows with the same run and step, or an empty array."""
    order = np.lexsort((steps, run))
    same = np.flatnonzero((np.diff(run[order]) == 0) & (np.diff(steps[order]) == 0))
    return order[same[0] : same[0] + 2] if len(same) else same


def _are_curves(runs: list[Floats]) -> bool:
    """Whether no run repeats a step, and the steps are in order or the same in all runs."""
    if any(len(np.unique(steps)) < len(steps) for steps in runs):
        return False
    longest = np.sort(max(runs, key=len))
    are_shared = all(np.array_equal(np.sort(steps), longest[: len(steps)]) for steps in runs)
    in_order = any(all((way * np.diff(steps) > 0).all() for steps in runs) for way in (1, -1))
    return are_shared or (in_order and len(longest) > 2)


def _is_ladder(steps: Floats) -> bool:
    gaps = np.diff(steps)
    return len(steps) >= _LONG and gaps[0] > 0 and bool((gaps == gaps[0]).all())


def _are_several_curves(steps: Floats) -> bool:
    """Whether the steps look like several training curves, concatenated or interleaved.

    The alternative is one row a run, with the step at which that run stopped.
    """
    visits, gaps = np.unique(steps, return_counts=True)[1], np.diff(steps)
    is_grid = len(visits) > 1 and visits[0] > 1 and (visits == visits[0]).all()
    is_sorted = len(steps) >= _LONG and len(visits) > 2 and (gaps >= 0).all()
    return bool(is_grid or is_sorted or (len(steps) > _LONG and np.mean(gaps > 0) > 0.72))


def _drift(rows: Runs, members: list[Indices]) -> float:
    """Spearman's correlation of score with row order, in standard errors, or 0 if it is weak."""
    rhos, sizes = [], []
    for each in members:
        scores = rows.score[each[:: len(each) // _SAMPLE + 1]]
        ranks = np.unique(scores, return_inverse=True)[1]
        if len(ranks) > 2 and ranks.any():
            rhos.append(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])
            sizes.append(len(ranks) - 1)
    rho = abs(float(np.average(rhos, weights=sizes))) if rhos else 0.0
    return rho * sum(sizes) ** 0.5 if rho > 0.4 else 0.0


def _doubt(reason: str) -> HoldsupError:
    return HoldsupError(f"The scores could be training curves or runs, as {reason}. {_CHOICE}")


def _repeats(source: Source, rows: Runs, run: Indices, name: str, steps: Floats) -> HoldsupError:
    table, has_score = source.table, rows.is_finished
    if not len(pair := rows.row[has_score][_repeated(run[has_score], steps[has_score])]):
        return _doubt(f"{name!r} mostly rises from one to the next")
    labels = [n for n in table.names if not (names.may_be_metric(n) and table.is_numeric(n))]
    labels = [n for n in labels if names.kind(n) not in names.ROW_NUMBERS | names.BOOKKEEPING]
    differ = [label for label in labels if len(set(table.codes(label)[pair])) > 1]
    cure = (
        f"They differ in {differ[0]!r}: give --by with it, or --seed-column if it names the runs."
        if differ
        else "Add a seed column that tells the curves apart."
    )
    return HoldsupError(
        f"The rows look like several training curves, as one {name!r} comes twice "
        f"({'; '.join(map(table.where, pair))}). {cure} If each row is a run, give --rows runs."
    )
