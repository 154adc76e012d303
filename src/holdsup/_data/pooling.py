"""The one check before the statistics: scores are pooled only if they are repeats."""

import shlex
from dataclasses import replace

import numpy as np

from holdsup._data import names, searches
from holdsup._data.columns import Layout, named
from holdsup._data.runs import NONE, Runs, averaged, count, joint, split
from holdsup._data.source import Source
from holdsup._data.tables import Table
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning
from holdsup._text import listed, plural

_FEWEST_FOR_A_COPY = 3  # Two runs with fewer distinct scores than this may be equal by chance.


def without_copies(source: Source, runs: Runs, warnings: list[ReportWarning], *apart: str) -> Runs:
    """Drop each log or file that repeats another's runs exactly, also in the columns `apart`."""
    table = source.table
    if not (source.logs or source.origin):
        return runs
    files = runs.row if source.logs else source.table.codes(source.origin or "")[runs.row]
    settings = (codes for name, codes in runs.settings.items() if name != source.origin)
    search = [table.codes(table.find(name))[runs.row] for name in apart]
    labels = np.column_stack([runs.cell, runs.seed, *settings, *search])
    first: dict[object, int] = {}
    copies, keep = [], np.ones(len(runs), dtype=bool)
    for each in split(files):
        values = runs.score[each]
        if runs.curves:
            values = np.concatenate([runs.curves[k].values for k in each])
        has_seed = len(values) and runs.seed[each[0]] != NONE
        if has_seed or len(np.unique(values)) >= _FEWEST_FOR_A_COPY:
            key = labels[each].tobytes(), hash(values.astype(np.float32).tobytes())
            if (original := first.setdefault(key, each[0])) != each[0]:
                keep[each] = False
                copies.append(" as ".join(map(source.table.where, runs.row[[each[0], original]])))
    if copies:
        message = f"Left out runs that repeat others exactly: {listed(copies, 5)}."
        warnings.append(ReportWarning(code="duplicate_runs", message=message))
    return runs.take(keep) if copies else runs


def pooled(source: Source, runs: Runs, warnings: list[ReportWarning]) -> Runs:
    """Forget the settings named with --pool. A run's rows that differ in them are averaged."""
    table = source.table
    given = [name for name in map(table.find, source.hints.pool) if name in runs.settings]
    if not given:
        return runs
    part = joint(*(runs.settings[name] for name in given))
    runs = replace(runs, settings={n: x for n, x in runs.settings.items() if n not in given})
    labels = (
        table.codes(name)[runs.row] for name in named(table, names.RUN_NAMES) if name not in given
    )
    run = joint(runs.cell, runs.seed, *runs.settings.values())
    if (runs.seed == NONE).any():
        if not any(names.kind(name) in names.EXAMPLES for name in given):
            return runs
        run = joint(run, *labels)
    if count(run) == count(run, part):
        return runs
    # A run that lacks the hardest fold must not gain by that.
    place = joint(runs.task, part)
    holders = np.bincount(place[np.unique(joint(place, run), return_index=True)[1]])[place]
    is_shared = holders == np.bincount(runs.task[np.unique(run, return_index=True)[1]])[runs.task]
    if is_shared.any() and not is_shared.all():
        values = plural(count(place[~is_shared]), "value")
        message = f"Left out {values} of {listed(given)} that some runs lack."
        warnings.append(ReportWarning(code="missing_tasks", message=message))
        return averaged(runs.take(is_shared), run[is_shared])
    return averaged(runs, run)


def require_repeats(source: Source, layout: Layout, runs: Runs) -> None:
    """Refuse runs that differ in a setting, and name the options that would settle it."""
    if not (found := list(runs.settings)):
        return
    by = filter(None, [layout.task, *found])
    pool = [*source.hints.pool, *found]
    choices = [f"For a result at each value, give --by {shlex.quote(','.join(by))}."]
    if repeats := searches.repeat_column(source, layout, runs):
        choices.insert(
            0,
            f"If they are trials of a repeated search, give --search {shlex.quote(repeats)}"
            f"{searches.tuning_option(source, layout)} to compare each one's best trial.",
        )
    raise HoldsupError(
        f"The runs of an arm are not repeats of one setting: they differ in {listed(found, 5)}. "
        f"{' '.join(choices)} If they are repeats all the same, or one run's examples or folds, "
        f"give --pool {shlex.quote(','.join(pool))}."
    )


def check_seeds(table: Table, runs: Runs, *, paired: bool) -> list[ReportWarning]:
    """Find an arm that has a seed twice: an error if runs are paired by seed, else a warning."""
    seeded = np.flatnonzero(runs.seed != NONE)
    run = runs.cell[seeded] * len(runs.seeds) + runs.seed[seeded]
    order = np.argsort(run, kind="stable")
    repeats = np.flatnonzero(np.diff(run[order]) == 0)
    if not len(repeats):
        return []
    first, second = seeded[order[repeats[0] : repeats[0] + 2]]
    task = runs.tasks[runs.task[first]]
    problem = (
        f"Arm {runs.arms[runs.arm[first]]!r} has seed {runs.seeds[runs.seed[first]]} more than once"
        f"{f' on {task}' if task else ''} "
        f"({table.where(runs.row[first])}; {table.where(runs.row[second])})."
    )
    if not paired:
        message = f"{problem} Runs with one seed may not be independent."
        return [ReportWarning(code="repeated_seeds", message=message)]
    steps = "" if runs.curves else ", or --rows steps if they are steps of one"
    raise HoldsupError(
        f"{problem} Keep one run for each arm and seed. Or give --unpaired if these are "
        f"separate runs{steps}."
    )
