"""Finding the columns in which an arm's runs are not alike."""

import numpy as np
from scipy import special

from holdsup._data import names
from holdsup._data.columns import Layout
from holdsup._data.runs import NONE, Indices, Runs, averaged, count, joint, varies_within
from holdsup._data.source import Source
from holdsup._data.tables.numbers import sample

_BY_CHANCE = 0.01  # how often a column that does nothing is taken to sort the scores


def settings_of(source: Source, layout: Layout, runs: Runs) -> dict[str, Indices]:
    """Each run's value, as a code, in each such column."""
    table, found = source.table, dict[str, Indices]()
    used = {layout.task, layout.arm, layout.seed, *layout.scores, *layout.along_curves}
    finished = runs.take(runs.is_finished)
    for name in sorted(table.names, key=names.is_setting, reverse=True):
        if name not in used and _may_be_setting(source, name):
            codes, known = table.codes(name), [runs.cell, *found.values()]
            # A folder such as trial_3 may only repeat what the settings say.
            is_news = (
                names.is_setting(name)
                or not found
                or count(*known) < count(*known, codes[runs.row])
            )
            if is_news and _is_setting(source, name, codes[finished.row], finished):
                found[name] = codes[runs.row]
    return found


def _may_be_setting(source: Source, name: str) -> bool:
    """Not another result of the run, nor a name that each row has for itself."""
    if names.is_setting(name):
        return True
    cells = sample(source.table.cells(name))
    is_result = source.table.is_numeric(name) and names.may_be_result(name)
    is_unique = len(set(cells)) == len(cells) > 100
    return not (is_result or is_unique or names.kind(name) in names.STATES)


def _is_setting(source: Source, name: str, codes: Indices, runs: Runs) -> bool:
    if not varies_within(codes, runs.cell):
        return False
    groups = count(runs.cell, codes)
    repeats = groups < len(runs)
    has_seeds, seeds = bool((runs.seed != NONE).all()), count(runs.cell, runs.seed)
    is_paired = has_seeds and seeds == len(runs) > count(runs.task, runs.seed)
    if names.kind(name) in names.TASKS:
        return True
    if names.is_hyperparameter(name):
        return not _is_scheduled(source, name, runs)
    if names.is_setting(name) or names.kind(name) in names.ARMS:
        # A value that each run has for itself may be a path, or a job's number.
        return repeats or (source.table.is_numeric(name) and not is_paired)
    if has_seeds and seeds < count(runs.cell, runs.seed, codes):  # It tells a seed's rows apart.
        return repeats or count(codes) < groups
    if is_paired and not varies_within(codes, joint(runs.task, runs.seed)):  # Pairs share it.
        return False
    return repeats and _sorts_the_scores(codes, runs)


def _is_scheduled(source: Source, name: str, runs: Runs) -> bool:
    """If runs end at different steps, a logged learning rate varies with the schedule."""
    steps = (source.table.codes(each)[runs.row] for each in names.step_columns(source.table.names))
    is_logged = names.kind(name) in ("lr", "learning_rate") and not names.is_parameter(name)
    return is_logged and any(varies_within(codes, runs.cell) for codes in steps)


def _sorts_the_scores(codes: Indices, runs: Runs) -> bool:
    """Whether the column explains how the scores of an arm differ, by an analysis of variance."""
    is_finite = np.isfinite(runs.score)
    runs, codes = runs.take(is_finite), codes[is_finite]
    squares, freedom = [], []
    for groups in joint(runs.cell), joint(runs.cell, codes):
        errors = runs.score - averaged(runs, groups).score[groups]
        squares.append(np.square(errors / (np.abs(runs.score).max(initial=0) or 1)).sum())
        freedom.append(len(runs) - count(groups))
    if not (freedom[0] > freedom[1] > 0 and squares[0] > 1e-24):
        return False
    unexplained = min(squares[1] / squares[0], 1)
    return bool(special.betainc(freedom[1] / 2, -np.diff(freedom)[0] / 2, unexplained) < _BY_CHANCE)
