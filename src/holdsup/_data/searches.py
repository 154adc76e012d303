"""Searches over settings. A whole search counts as one run, with the score of its best trial."""

import re
import shlex
from dataclasses import replace

import numpy as np

from holdsup._data import names
from holdsup._data.columns import Layout, named
from holdsup._data.goals import is_of_the_test_set, is_same_score
from holdsup._data.runs import LOST, NONE, PENDING, Curve, Indices, Runs, count, joint, split
from holdsup._data.source import Source
from holdsup._errors import HoldsupError
from holdsup._stats import FEWEST_RUNS, Floats

_REPEATS = "study", "search", "sweep", "repeat", "rep", "replicate"
_TRIAL_NUMBERS = {"number", "trial", "trial_id", "trial_number"}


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
            return name if _are_trials(runs) else None
    return None


def _are_trials(runs: Runs) -> bool:
    labels = names.TASKS | names.PHASES | names.ARMS | names.RUN_NAMES
    return any(names.is_setting(name) and names.kind(name) not in labels for name in runs.settings)


def is_one_search(source: Source, layout: Layout, runs: Runs) -> bool:
    """Whether each arm tried many values of its hyperparameters, most of them once."""
    if not _are_trials(runs) or repeat_column(source, layout, runs):
        return False
    tried = count(runs.cell, *runs.settings.values())
    is_optunas = bool(named(source.table, {"number"}))
    return is_optunas or (2 * tried > len(runs) and tried >= FEWEST_RUNS * count(runs.cell))


def tuning_option(source: Source, layout: Layout) -> str:
    """What to add to --search, if the judged score must not choose the trial."""
    if source.hints.tune_on or not is_of_the_test_set(metric := layout.scores[0]):
        return ""
    others = [name for name in (*source.table.names, *source.metrics) if name != metric]
    alike = [name for name in others if is_same_score(name, metric) and names.names_held_out(name)]
    return f" --tune-on {shlex.quote(alike[0]) if alike else 'VALIDATION_SCORE'}"


def best_trials(source: Source, runs: Runs, searches: Indices, losses: Floats) -> tuple[Runs, int]:
    """One run for each search, and how many trials of each counted: as many as the shortest had.

    `losses` choose among the trials. A run's curve is its search's best score so far.
    """
    made = np.flatnonzero(runs.status != PENDING)
    if numbers := [n for n in named(source.table, _TRIAL_NUMBERS) if source.table.is_numeric(n)]:
        made = made[np.argsort(source.table.scores(numbers[0])[runs.row[made]], kind="stable")]
    losses = np.where(runs.is_finished & np.isfinite(losses), losses, np.inf)
    members = [made[each] for each in split(joint(runs.cell, searches)[made])]
    trials = min(map(len, members), default=0)
    if any(len(each) > max(trials, 4) and (np.diff(losses[each]) > 0).all() for each in members):
        raise HoldsupError(
            "The searches differ in length, and their trials are sorted by score. Add a column "
            "named trial with the order in which they were run."
        )
    bests, curves = [], []
    for each in (each[:trials] for each in members):
        is_record = losses[each] < np.minimum.accumulate(np.append(np.inf, losses[each]))[:-1]
        so_far = each[np.maximum.accumulate(np.arange(trials) * is_record)]
        scores = np.where(np.isfinite(losses[so_far]), runs.score[so_far], np.nan)
        bests.append(so_far[-1])
        curves.append(Curve(np.arange(1.0, trials + 1), scores))
    best = runs.take(np.array(bests, dtype=np.intp))
    # A search in which no trial could be chosen is lost, unless they diverged.
    is_lost = np.isinf(losses[bests]) & np.isfinite(best.score)
    best = replace(best, status=np.where(is_lost, LOST, best.status), curves=curves, settings={})
    if count(runs.cell, searches, runs.seed) > count(runs.cell, searches):  # a seed for each trial
        best = replace(best, seeds=[], seed=np.full(len(best), NONE))
    return best, trials
