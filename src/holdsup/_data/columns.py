"""Which column is which. A choice is made only where there is one candidate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from holdsup._data import names
from holdsup._data.inputs import Source
from holdsup._data.tables import Table
from holdsup._errors import HoldsupError
from holdsup._text import listed

_NEVER_ARMS = names.TASKS | names.STATES | names.BOOKKEEPING | names.TRACKER_TIMES
_NEVER_SCORES = _NEVER_ARMS - names.TRACKER_TIMES | names.IDS | names.STEPS | names.SETTINGS


@dataclass(frozen=True)
class Hints:
    """What the user said about the table; None leaves it to be found."""

    metric: str | None = None
    arm: str | None = None
    seed: str | None = None
    task: str | None = None
    baseline: str | None = None


@dataclass(frozen=True)
class Layout:
    scores: list[str]
    """The metric's column in a long table; each arm's column in a wide one."""
    arm: str | None
    """None in a wide table."""
    seed: str | None
    task: str | None


def find_layout(source: Source, hints: Hints) -> Layout:
    table = source.table
    task = None if hints.task is None else table.find(hints.task)
    arm = None if hints.arm is None else table.find(hints.arm)
    seed = _seed_column(table, {arm, task}) if hints.seed is None else table.find(hints.seed)
    chosen = [name for name in (task, arm, seed) if name is not None]
    if len(set(chosen)) < len(chosen):
        raise HoldsupError("--arm-column, --seed-column and --by must name different columns.")
    free = [name for name in table.names if name not in chosen]
    numeric = [name for name in free if table.is_numeric(name)]
    scores = [name for name in numeric if _may_be_score(table, name) and name != source.origin]
    arm = arm or _arm_column(source, hints, free, numeric, scores)
    if arm is None:
        return Layout(_wide_arms(table, hints.metric, scores), None, seed, task)
    metric = _metric_column(table, hints.metric, arm, [name for name in scores if name != arm])
    if metric in (*chosen, arm):
        raise HoldsupError(f"Column {metric!r} cannot be the metric and also label the runs.")
    return Layout([metric], arm, seed, task)


def named(table: Table, kinds: Collection[str]) -> list[str]:
    return [name for name in table.names if names.kind(name) in kinds]


def _seed_column(table: Table, taken: Collection[str | None]) -> str | None:
    found = [name for name in table.names if name not in taken]
    found = [n for n in found if "seed" in names.words(n) or names.kind(n) in names.SEEDS]
    found = [name for name in found if not table.blank(name).all()]
    if len(found) > 1:
        found = [name for name in found if len(table.labels(name)[0]) > 1] or found
        found = [name for name in found if names.key(name) == "seed"] or found
    if len(found) > 1:
        raise _which("pairs the runs", "--seed-column", found)
    return found[0] if found else None


def _may_be_score(table: Table, name: str) -> bool:
    kind = names.kind(name)
    if kind in names.TRACKER_TIMES:  # a tracker adds these to every export
        return not named(table, names.STATES | {"created", "start_time"})
    return kind not in _NEVER_SCORES and "seed" not in names.words(name)


def _arm_column(
    source: Source, hints: Hints, free: list[str], numeric: list[str], scores: list[str]
) -> str | None:
    """The column that names each row's arm, or None if the arms are columns."""
    table = source.table

    def has_baseline(labels: Sequence[str]) -> bool:
        if hints.baseline is None:
            return len(labels) < 1_000 and bool(names.likely_baselines(labels))
        return names.key(hints.baseline) in map(names.key, labels)

    groups = _groupings(source, [name for name in free if names.kind(name) in names.SURE_ARMS])
    sure = list(groups)
    only_one = len(sure) == 1 and not source.origin
    if only_one and (not hints.baseline or has_baseline(groups[sure[0]])):
        return sure[0]
    others = [
        name
        for name in free
        if name == source.origin
        or names.kind(name) in names.ARMS
        or not (name in numeric or names.kind(name) in _NEVER_ARMS)
    ]
    groups = _groupings(source, others)
    with_baseline = [name for name in groups if has_baseline(groups[name])]
    if not (sure or with_baseline) and len(scores) > 1 and has_baseline(scores):
        return None
    if source.origin in groups and (source.origin in with_baseline or not sure):
        return source.origin
    # Many a setting has the value "default", so only a given baseline outranks a sure name.
    first, second = (with_baseline, sure) if hints.baseline else (sure, with_baseline)
    found = [name for name in first if name in second] or first or second or list(groups)
    if len(found) > 1 and not _same_groups(table, found):
        raise _which("names the arms", "--arm-column", found)
    return found[0] if found else None


def _groupings(source: Source, columns: Sequence[str]) -> dict[str, list[str]]:
    """Those of the columns that split the rows into groups, with the groups' names."""
    found = {}
    for name in columns:
        labels, codes = source.table.labels(name)
        sizes = dict(zip(labels, np.bincount(codes).tolist(), strict=True))
        sizes.pop("", None)
        expected = name == source.origin or names.kind(name) in names.ARMS
        if len(sizes) > 1 and (expected or max(sizes.values()) > 1):
            found[name] = list(sizes)
    return found


def _same_groups(table: Table, columns: Sequence[str]) -> bool:
    first, *others = map(table.codes, columns)
    return all(np.array_equal(first, codes) for codes in others)


def _wide_arms(table: Table, metric: str | None, scores: list[str]) -> list[str]:
    arms = [name for name in scores if names.kind(name) not in names.DERIVED]
    arms = arms if len(arms) > 1 else scores
    if metric is not None:
        wanted = set(names.words(metric))
        matching = [name for name in arms if wanted <= set(names.words(name))]
        arms = matching or arms  # if no column is named after it, it is only a label
    if len(arms) < 2 or any(names.kind(name) in names.SURE_ARMS for name in table.names):
        raise HoldsupError(
            f"Found fewer than two arms in {table.source}. Give --arm-column with the column that "
            "names each run's arm, or give one column or one file of scores for each arm. "
            f"The columns are: {listed(table.names)}."
        )
    return arms


def _metric_column(table: Table, given: str | None, arm: str, scores: list[str]) -> str:
    if given is not None:
        # Bare scores have no name, so --metric gives them one.
        bare = scores == ["score"] and set(table.names) - {"file", "seed"} == {"score"}
        return "score" if bare else table.find(given)
    if len(scores) > 1:  # a number that never changes within an arm is one of its settings
        arms = table.codes(arm)
        scores = [name for name in scores if _is_result(table, name, arms)] or scores
    if not scores:
        raise HoldsupError(
            f"No column of {table.source} looks like scores. Give --metric with one of: "
            f"{listed(table.names)}."
        )
    if len(scores) > 1:
        raise _which("is the metric", "--metric", scores)
    return scores[0]


def _is_result(table: Table, name: str, arms: np.ndarray) -> bool:
    return names.lower_is_better([name]) or varies_within(table.codes(name), arms)


def varies_within(codes: np.ndarray, groups: np.ndarray) -> bool:
    one_each = np.zeros(groups.max(initial=0) + 1, dtype=codes.dtype)
    one_each[groups] = codes
    return bool((one_each[groups] != codes).any())


def _which(role: str, flag: str, candidates: Sequence[str]) -> HoldsupError:
    return HoldsupError(f"Which column {role}? Give {flag} with one of: {listed(candidates)}.")
