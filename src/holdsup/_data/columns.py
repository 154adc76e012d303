"""Finding the columns of arms, seeds, tasks and scores. An ambiguous choice is an error."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from holdsup._data import names
from holdsup._data.hints import Hints
from holdsup._data.runs import varies_within
from holdsup._data.source import Source
from holdsup._data.tables import Table
from holdsup._errors import HoldsupError
from holdsup._text import listed

_NEVER_ARMS = names.TASKS | names.STATES | names.BOOKKEEPING | names.TRACKER_TIMES

FEWEST_TASKS = 3


@dataclass(frozen=True)
class Layout:
    scores: list[str]
    """The metric's column in a long table (a row a run), or each arm's in a wide one."""
    arm: str | None
    """The column that names each row's arm. None in a wide table, where the arms are columns."""
    seed: str | None
    task: str | None
    """The column given with --by, or else one that plainly names tasks."""
    along_curves: Collection[str] = ()
    """The columns that change as a run goes on, if rows are steps."""


def find_layout(source: Source) -> Layout:
    table, hints = source.table, source.hints
    task = None if hints.task is None else table.find(hints.task)
    arm = None if hints.arm is None else table.find(hints.arm)
    seed = _seed_column(source, {arm, task}) if hints.seed is None else table.find(hints.seed)
    chosen = [name for name in (task, arm, seed) if name is not None]
    if len(set(chosen)) < len(chosen):
        raise HoldsupError("--arm-column, --seed-column and --by must name different columns.")
    free = [name for name in table.names if name not in chosen]
    numeric = [name for name in free if table.is_numeric(name)]
    labels = map(table.find, filter(None, (hints.search, *hints.pool)))
    others = {source.origin, *_of_summaries(table), *labels, *named(table, names.EXAMPLES)}
    scores = [name for name in numeric if _may_be_score(table, name) and name not in others]
    arm = arm or _arm_column(source, free, numeric, scores)
    # In a wide table, a row of means and spreads is no single run.
    are_tasks = hints.rows == "tasks" or bool(arm is None and not seed and spreads(table))
    task = task or _task_column(source, [name for name in free if name != arm], are_tasks)
    if arm is None:
        return Layout(_wide_arms(table, hints, scores), None, seed, task)
    if len(table.labels(arm)[0]) < 2 and source.logs:
        raise _no_arms(table, [])
    metric = _metric_column(table, hints.metric, arm, [name for name in scores if name != arm])
    if metric in (*chosen, arm):
        raise HoldsupError(f"Column {metric!r} cannot be the metric and also label the runs.")
    return Layout([metric], arm, seed, task)


def named(table: Table, kinds: Collection[str]) -> list[str]:
    return [name for name in table.names if names.kind(name) in kinds]


def _task_column(source: Source, free: list[str], is_told: bool) -> str | None:
    table = source.table
    free = [name for name in free if name not in map(table.find, source.hints.pool)]
    found = [name for name in free if names.kind(name) in names.TASKS - names.PHASES]
    if is_told and not found:
        found = [name for name in free if not table.is_numeric(name) and name != source.origin]
    found = [name for name in found if len(set(table.labels(name)[0]) - {""}) > 1]
    if len(found) > 1 and not _same_groups(table, found):
        if is_told:
            raise _which("names the tasks", "--by", found)
        return None
    return found[0] if found else None


def _seed_column(source: Source, taken: Collection[str | None]) -> str | None:
    table = source.table
    if source.logs:  # the log reader has already put any seed column into the hints
        return None
    taken = {*taken, *_of_summaries(table)}
    found = [name for name in table.names if name not in taken]
    found = [n for n in found if "seed" in names.words(n) or names.kind(n) in names.SEEDS]
    found = [name for name in found if not table.blank(name).all()]
    if len(found) > 1:
        found = [name for name in found if len(table.labels(name)[0]) > 1] or found
        found = [name for name in found if names.key(name) == "seed"] or found
    if len(found) > 1:
        raise _which("pairs the runs", "--seed-column", found)
    return found[0] if found else None


def spreads(table: Table) -> list[str]:
    """Columns such as "loss_std" beside "loss_mean", or a bare "std" beside a column of arms.

    Without a count or a mean, "resnet_se" beside "resnet" is an arm.
    """
    kinds, has_counts = names.DEVIATIONS | names.STANDARD_ERRORS, bool(named(table, names.COUNTS))
    words = {name: set(names.words(name)) for name in table.names}
    means = [w for w in words.values() if not w & kinds and (has_counts or w & names.MEANS)]
    stems = [each - names.MEANS for each in means]

    def is_spread(name: str) -> bool:
        stem = words[name] - kinds - names.MEANS
        if stem:
            return stem in stems
        has_arms = named(table, names.ARMS) or not names.likely_baselines(table.names)
        return bool(stems and has_arms and not all(map(table.is_numeric, table.names)))

    return [n for n in table.names if n.endswith(" ±") or (words[n] & kinds and is_spread(n))]


def _of_summaries(table: Table) -> list[str]:
    return [*found, *named(table, names.COUNTS)] if (found := spreads(table)) else []


def _may_be_score(table: Table, name: str) -> bool:
    # Trackers such as W&B add a runtime column to every export.
    if names.kind(name) in names.TRACKER_TIMES:
        return not named(table, names.STATES | {"created", "start_time"})
    return names.may_be_metric(name)


def arms_in_rows(table: Table, hints: Hints) -> bool:
    """Whether a column of text names the arms, and the header does not."""
    texts = [name for name in table.names if not table.is_numeric(name)]
    return not hints.has_baseline(table.names) and any(
        names.kind(name) in names.ARMS or hints.has_baseline(table.labels(name)[0])
        for name in texts
    )


def _arm_column(
    source: Source, free: list[str], numeric: list[str], scores: list[str]
) -> str | None:
    """The column that names each row's arm, or None if the arms are columns."""
    table, hints = source.table, source.hints
    has_baseline = hints.has_baseline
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
    # Many settings have the value "default", which looks like a baseline. So a column named like
    # "method" comes first, unless the user gave --baseline.
    first, second = (with_baseline, sure) if hints.baseline else (sure, with_baseline)
    found = [name for name in first if name in second] or first or second or list(groups)
    if len(found) > 1 and not _same_groups(table, found):
        raise _which("names the arms", "--arm-column", found)
    return found[0] if found else None


def _groupings(source: Source, columns: Sequence[str]) -> dict[str, list[str]]:
    """Those of `columns` that split the rows into groups, each with its groups' labels."""
    found, are_summaries = {}, bool(spreads(source.table))
    for name in columns:
        labels, codes = source.table.labels(name)
        sizes = dict(zip(labels, np.bincount(codes).tolist(), strict=True))
        sizes.pop("", None)
        expected = name == source.origin or names.kind(name) in names.ARMS
        expected |= are_summaries and not source.table.is_numeric(name)
        if len(sizes) > 1 and (expected or max(sizes.values()) > 1):
            found[name] = list(sizes)
    return found


def _same_groups(table: Table, columns: Sequence[str]) -> bool:
    first, *others = map(table.codes, columns)
    return all(np.array_equal(first, codes) for codes in others)


def _is_derived(table: Table, name: str, scores: list[str]) -> bool:
    """Whether a column is computed from the others, such as "diff".

    "avg" may also name a method, so it counts only if its values lie between the other columns'.
    """
    if names.kind(name) != "avg" or len(scores) < 3:
        return names.kind(name) in names.DERIVED
    others, own = [table.scores(each) for each in scores if each != name], table.scores(name)
    return not ((own < np.min(others, axis=0)) | (own > np.max(others, axis=0))).any()


def _wide_arms(table: Table, hints: Hints, scores: list[str]) -> list[str]:
    arms = [name for name in scores if not _is_derived(table, name, scores)]
    arms = arms if len(arms) > 1 else scores
    if hints.metric is not None:
        wanted = set(names.words(hints.metric))
        matching = [name for name in arms if wanted <= set(names.words(name))]
        # If no column's name contains the metric, --metric only labels the scores.
        arms = matching or arms
    has_baseline = hints.has_baseline([name for name in arms if names.may_be_arm(name)])
    metrics = [name for name in arms if names.is_metric(name)]
    if has_baseline:
        metrics = [name for name in metrics if not names.may_be_arm(name) and len(arms) > 2]
    arms = [name for name in arms if name not in metrics]
    if len(arms) < 2 or named(table, names.SURE_ARMS) or (metrics and not has_baseline):
        raise _no_arms(table, metrics)
    stems = [tuple(names.without_metric(name)) for name in arms if not names.is_metric(name)]
    if len(set(stems)) < len(stems) and len({tuple(names.words(name)) for name in arms}) > 1:
        raise HoldsupError(
            f"The columns {listed(arms)} hold different metrics. Give --metric with the words "
            "that mark one of them."
        )
    return arms


def _no_arms(table: Table, metrics: list[str]) -> HoldsupError:
    tuned = [name for name in table.names if names.is_setting(name) and table.codes(name).any()]
    if any(2 * len(table.labels(name)[0]) > len(table) for name in named(table, names.COMMITS)):
        return HoldsupError(
            f"{table.source} has one run for each edit, and one run decides nothing: its gain may "
            "be the luck of a seed. To keep or discard an edit in about two runs, use "
            "holdsup script --protocol screen."
        )
    steps = (table.numbers(n) for n in names.step_columns(table.names) if table.is_numeric(n))
    if len(table) > 1 and any(
        x is not None and (np.diff(x) >= 0).all() and np.ptp(x) for x in steps
    ):
        return HoldsupError(
            f"{table.source} is the history of a single run, so there is nothing to compare. Give "
            "the folder above all the runs, laid out as ARM/seed_0, ARM/seed_1 and so on."
        )
    if tuned and not named(table, names.SEEDS):
        return HoldsupError(
            f"These are trials of a search, not repeated runs: in {table.source}, they differ in "
            f"{listed(tuned, 5)}. If one of those names the arms, give it as --arm-column. "
            "holdsup script tunes each arm, and then races the chosen settings on fresh seeds."
        )
    cause = f": {listed(metrics)} are metrics, not arms" if len(metrics) > 1 else ""
    return HoldsupError(
        f"Found fewer than two arms in {table.source}{cause}. Give --arm-column with the column "
        "that names each run's arm, or give one column or one file of scores for each arm. "
        f"The columns are: {listed(table.names)}."
    )


def _metric_column(table: Table, given: str | None, arm: str, scores: list[str]) -> str:
    if given is not None and names.key(given) not in map(names.key, table.names):
        # A column called "score" or "mean" names no metric, so it takes the name in --metric.
        is_bare = scores == ["score"] and set(table.names) - {"file", "seed"} == {"score"}
        if is_bare or (len(scores) == 1 and names.key(scores[0]) in names.MEANS):
            return scores[0]
        wanted = [{mean, *names.words(given)} for mean in names.MEANS]
        given = next((name for name in scores if set(names.words(name)) in wanted), given)
    if given is not None:
        return table.find(given, ("metrics.", "summary."))
    # A column that is constant within each arm is a setting, and not the metric. If that rules out
    # every candidate, fall back on a count that varies, such as "frames".
    if len(scores) != 1 or not names.is_metric(scores[0]):
        arms = table.codes(arm)
        counts = [name for name in named(table, names.AMOUNTS) if table.is_numeric(name)]
        results = ([n for n in each if _is_result(table, n, arms)] for each in (scores, counts))
        scores = next(filter(None, results), scores)
    if not scores:
        raise HoldsupError(
            f"No column of {table.source} looks like scores. Give --metric with one of: "
            f"{listed(table.names)}."
        )
    if len(scores) > 1:
        error = _which("is the metric", "--metric", scores)
        if not any(map(names.is_metric, scores)):
            error = HoldsupError(f"{error} If each of them is a task, give --rows tasks.")
        raise error
    return scores[0]


def _is_result(table: Table, name: str, arms: np.ndarray) -> bool:
    return names.lower_is_better([name]) or varies_within(table.codes(name), arms)


def _which(role: str, flag: str, candidates: Sequence[str]) -> HoldsupError:
    return HoldsupError(f"Which column {role}? Give {flag} with one of: {listed(candidates)}.")
