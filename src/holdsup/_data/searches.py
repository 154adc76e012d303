"""Searches over settings. A whole search counts as one run, with the score of its best trial."""

import re
import shlex
from dataclasses import replace

import numpy as np

from holdsup._data import names
from holdsup._data.columns import Layout, named
from holdsup._data.goals import is_of_the_test_set, is_same_score
from holdsup._data.runs import (
    LOST,
    NONE,
    PENDING,
    Curve,
    Indices,
    Runs,
    are_paired,
    count,
    joint,
    split,
)
from holdsup._data.source import Source
from holdsup._errors import HoldsupError
from holdsup._stats import FEWEST_RUNS, Floats

_REPEATS = "study", "search", "sweep", "repeat", "rep", "replicate"


def repeat_column(source: Source, layout: Layout, runs: Runs) -> str | None:
    """The column whose values each seem to name one search, as "study" or "seed" may."""
    table = source.table
    found = [
        name
        for name in table.names
        for label in [table.labels(name)[0][0] if name.startswith("folder") else name]
        if set(names.words(re.sub(r"\d", "", label))[:1]) & {*_REPEATS}
    ]
    for name in filter(None, (*found, layout.seed)):
        codes = table.codes(name)[runs.row]
        others = [x for n, x in runs.settings.items() if n != name]
        searches = count(runs.cell, codes)
        if count(runs.cell) < searches < count(runs.cell, codes, *others):
            return name if _are_trials(source, runs) else None
    return None


def _are_trials(source: Source, runs: Runs) -> bool:
    labels = names.TASKS | names.PHASES | names.ARMS | names.RUN_NAMES
    tuned = [name for name in runs.settings if names.kind(name) not in labels | names.EXAMPLES]
    return any(names.is_setting(name) or named(source.table, names.TRIALS) for name in tuned)


def is_one_search(source: Source, layout: Layout, runs: Runs) -> bool:
    """Whether each arm tried many values of its hyperparameters, most of them once."""
    if not _are_trials(source, runs) or are_paired(runs) or repeat_column(source, layout, runs):
        return False
    tried = count(runs.cell, *runs.settings.values())
    is_optunas = bool(named(source.table, {"number"}))
    return is_optunas or (2 * tried > len(runs) and tried >= FEWEST_RUNS * count(runs.cell))


def tuning_option(source: Source, layout: Layout) -> str:
    """What to add to --search, if the judged score must not choose the trial."""
    metric = layout.scores[0]
    if not is_of_the_test_set(source.hints.tune_on or metric):
        return ""
    others = [
        name for name in (*source.table.names, *source.metrics) if not is_of_the_test_set(name)
    ]
    alike = [name for name in others if is_same_score(name, metric) and names.names_held_out(name)]
    return f" --tune-on {shlex.quote(alike[0]) if alike else 'VALIDATION_SCORE'}"


def best_trials(source: Source, runs: Runs, searches: Indices, losses: Floats) -> tuple[Runs, int]:
    """One run for each search, and how many trials of each counted: as many as the shortest had.

    `losses` choose among the trials. A run's curve is its search's best score so far.
    """
    table, made = source.table, np.flatnonzero(runs.status != PENDING)
    if numbers := [n for n in named(source.table, names.TRIALS) if source.table.is_numeric(n)]:
        made = made[np.argsort(source.table.scores(numbers[0])[runs.row[made]], kind="stable")]
    losses = np.where(runs.is_finished & np.isfinite(losses), losses, np.inf)
    members = [made[each] for each in split(joint(runs.cell, searches)[made])]
    # A search that has hardly begun is lost, and must not cut the others down to its length.
    lengths = np.array([len(each) for each in members])
    has_run = 2 * lengths > np.median(lengths) if len(members) > 2 else lengths > 0
    trials = int(min(lengths[has_run], default=0))
    orders = [losses, *(table.scores(x)[runs.row] for x in runs.settings if table.is_numeric(x))]
    longer = [each for each in members if len(each) > trials]
    if longer and any(all(_is_sorted(order[each]) for each in longer) for order in orders):
        raise HoldsupError(
            f"The searches have {trials} to {lengths.max()} trials, and those are sorted by a "
            "setting or by score, so the first few are no fair sample. Keep as many trials of each."
        )
    bests, curves = [], []
    for each in (each[:trials] for each in members):
        is_record = losses[each] < np.minimum.accumulate(np.append(np.inf, losses[each]))[:-1]
        so_far = each[np.maximum.accumulate(np.arange(len(each)) * is_record)]
        scores = np.where(np.isfinite(losses[so_far]), runs.score[so_far], np.nan)
        bests.append(so_far[-1])
        curves.append(Curve(np.arange(1.0, len(each) + 1), scores))
    best = runs.take(np.array(bests, dtype=np.intp))
    # A search in which no trial could be chosen is lost, unless they diverged.
    is_lost = (np.isinf(losses[bests]) & np.isfinite(best.score)) | ~has_run
    best = replace(best, status=np.where(is_lost, LOST, best.status), curves=curves, settings={})
    if count(runs.cell, searches, runs.seed) > count(runs.cell, searches):  # a seed for each trial
        best = replace(best, seeds=[], seed=np.full(len(best), NONE))
    return best, trials


def _is_sorted(values: Floats) -> bool:
    steps = np.sign(np.diff(values[np.isfinite(values)]))
    return len(steps) > 2 and len({*steps.tolist()} - {0}) == 1
