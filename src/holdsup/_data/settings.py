"""Finding the columns in which an arm's runs are not alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from holdsup._data import names
from holdsup._data.columns import Layout, named
from holdsup._data.runs import (
    NONE,
    Indices,
    Runs,
    are_paired,
    averaged,
    count,
    joint,
    varies_within,
)
from holdsup._data.source import Source
from holdsup._data.tables.numbers import sample

_BY_CHANCE = 0.01  # how often a column that does nothing is taken to sort the scores


def settings_of(source: Source, layout: Layout, runs: Runs) -> dict[str, Indices]:
    """Each run's value, as a code, in each such column."""
    table, found = source.table, dict[str, Indices]()
    used = {layout.task, layout.arm, layout.seed, *layout.scores, *layout.along_curves}
    columns = _Columns(source, runs.take(runs.is_finished))
    for name in sorted(table.names, key=names.is_setting, reverse=True):
        if name not in used and columns.is_setting(name):
            codes, known = table.codes(name)[runs.row], [runs.cell, *found.values()]
            # A folder such as trial_3 may only repeat what the settings say.
            if names.is_setting(name) or count(*known) < count(*known, codes):
                found[name] = codes
    return found


@dataclass
class _Columns:
    source: Source
    runs: Runs

    @cached_property
    def _seeds(self) -> int:
        """How many seeds each arm has on each task, added up. It is 0 if a run has none."""
        return count(self.runs.cell, self.runs.seed) if (self.runs.seed != NONE).all() else 0

    def is_setting(self, name: str) -> bool:
        table, runs, kind = self.source.table, self.runs, names.kind(name)
        is_named = names.is_setting(name) or kind in names.ARMS
        is_sure = kind in names.TASKS | names.EXAMPLES or name in map(
            table.find, self.source.hints.pool
        )
        is_number = table.is_numeric(name)
        if not (is_named or is_sure) and (
            kind in names.STATES or (is_number and names.may_be_result(name))
        ):
            return False
        has_trials = bool(named(table, names.TRIALS)) and not self.source.logs and not self._seeds
        is_tried = (
            has_trials and is_number and names.may_be_metric(name) and kind not in names.TRIALS
        )
        has_seed_twice = 0 < self._seeds < len(runs)
        cells = sample(table.cells(name))
        if len(set(cells)) == len(cells) > 100 and not (
            is_named or is_sure or is_tried or has_seed_twice
        ):
            return False  # It names each row. In a large table, this spares the work below.
        if not varies_within(codes := table.codes(name)[runs.row], runs.cell):
            return False
        if is_sure or is_tried or names.is_hyperparameter(name):
            return not _is_scheduled(self.source, name, runs)
        groups = count(runs.cell, codes)
        repeats, is_paired = 3 * groups <= 2 * len(runs), are_paired(runs)
        if is_named:  # A value that each run has for itself may be a path, or a job's number.
            return repeats or (is_number and not is_paired)
        if has_seed_twice and self._seeds < count(runs.cell, runs.seed, codes):
            return repeats or count(codes) < groups  # It tells a seed's rows apart.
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
