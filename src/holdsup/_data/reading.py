"""From any input to the runs that are compared, with a record of how it was read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from holdsup._data import names, pooling, searches, summaries, tasks
from holdsup._data.collecting import collect, finished, refuse_if_many
from holdsup._data.columns import FEWEST_TASKS, Layout
from holdsup._data.curves import with_curves
from holdsup._data.hints import Hints
from holdsup._data.runs import Runs
from holdsup._data.settings import settings_of
from holdsup._data.source import Source
from holdsup._data.steps import Scored, require_equal_training, scored_at
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning
from holdsup._stats import Floats
from holdsup._text import listed, plural

_DERIVED = names.DERIVED - names.COUNTS
_BEST_ON_METRIC = (
    "Each run's best step was chosen on {}, which is also judged. That flatters every run, and "
    "most of all an arm that is noisier or is scored more often."
)


@dataclass(frozen=True)
class Reading:
    runs: Runs
    """The finished ones."""
    text: str = ""
    """How the input was read, such as "12 runs, 6 an arm, each at its last of 40 steps"."""
    caveats: Sequence[str] = ()
    """Sentences that the verdict must carry."""
    lost: Mapping[tuple[str, str | None], int] = field(default_factory=dict)
    """By arm and task, how many runs crashed, were cut short or left no score."""
    trials: int | None = None
    """If each run is the best trial of a search, of how many."""
    is_over_tasks: bool = False
    """Whether arms are paired over tasks. Each of `runs` is then an arm's score on one task."""
    is_summarised: bool = False
    """Whether the table gave only means and spreads. `runs` are then made up to match those."""


def scores_in(
    source: Source, layout: Layout, is_higher: Callable[[], bool], warnings: list[ReportWarning]
) -> Scored:
    """The input as a table of runs, each with its score, its status and its settings."""
    hints, runs = source.hints, collect(source.table, layout, warnings)
    if hints.rows == "tasks" and layout.task is None:
        runs = tasks.numbered(runs)
    runs, along_curves = with_curves(source, layout, runs)
    scored = scored_at(runs, hints.at, hints.at == "best" and is_higher())
    layout = replace(layout, along_curves=along_curves)
    every = replace(scored.runs, settings=settings_of(source, layout, scored.runs))
    runs = pooling.without_copies(source, every, warnings, *filter(None, [hints.search]))
    if len(runs) < len(every):  # A copy makes a path, which each run has for itself, repeat.
        runs = replace(runs, settings=settings_of(source, layout, runs))
    return scored._replace(runs=pooling.pooled(source, runs, warnings))


def read(
    source: Source,
    layout: Layout,
    paired: bool | None,
    is_higher: Callable[[], bool],
    tuning_losses: Callable[[Runs], Floats],
    warnings: list[ReportWarning],
) -> Reading:
    """`tuning_losses` gives the scores by which a search chooses among its trials."""
    table, hints = source.table, source.hints
    runs, step, caveat = scores_in(source, layout, is_higher, warnings)
    notes, caveats, trials = [step, _unused_metrics(source, layout)], [caveat], None
    if hints.at == "best" and runs.curves:
        message = _BEST_ON_METRIC.format(hints.metric or layout.scores[0])
        warnings.append(ReportWarning(code="best_on_metric", message=message))
    if hints.search or searches.is_one_search(source, layout, runs):
        if hints.search and (option := searches.tuning_option(source, layout)):
            raise HoldsupError(f"A test score must not choose a search's best trial. Give{option}.")
        which = table.codes(table.find(hints.search))[runs.row] if hints.search else runs.cell
        settings = listed(list(runs.settings), 5)
        runs, trials = searches.best_trials(source, runs, which, tuning_losses(runs))
        runs = pooling.without_copies(source, runs, warnings) if source.logs else runs
        notes = [f"each the best of the first {plural(trials, 'trial')} of a search", notes[1]]
        notes[0] += f" over {settings}" if settings else ""
    pooling.require_repeats(source, layout, runs)
    if layout.task and not hints.task and is_higher():
        runs = tasks.without_losses(runs, warnings)
    runs, lost = finished(runs, layout, warnings)
    if hints.pool:
        caveats.append(f"As asked, this pools the runs over {listed(hints.pool, 5)}.")
    if hints.ignore_lost and lost:
        caveats.append(f"As asked, this leaves out {plural(lost.total(), 'lost run')}.")
        lost.clear()
    elif lost:
        by_arm = (f"{n} of {arm}" for (arm, _), n in _over_all_tasks(lost).items())
        caveats.append(f"Lost runs: {listed([*by_arm], 6)}.")
    if hints.at is None and trials is None:
        require_equal_training(runs, _final_steps(source, layout, runs))
    reading = Reading(runs, caveats=[*filter(None, caveats)], lost=lost, trials=trials)

    has_spreads = bool(summaries.spread_columns(table, layout)) and not runs.curves
    # With --by and a column of run counts, the summaries of each task are judged separately.
    by_summary = has_spreads and bool(hints.task) and summaries.has_counts(table)
    is_over_tasks = hints.rows == "tasks" or (
        _are_tasks(runs, hints) and paired is not False and not by_summary
    )
    refuse_if_many(len(runs.arms), 1 if is_over_tasks else len(runs.tasks))
    if has_spreads and tasks.has_one_score_each(runs) and not (is_over_tasks or layout.seed):
        runs, note = summaries.stand_ins(table, layout, runs)
        text = _text(source, f"summaries of {_counted(runs)}; {note}")
        return replace(reading, runs=runs, text=text, is_summarised=True)
    warnings += pooling.check_seeds(table, runs, paired=bool(runs.seeds) and paired is not False)
    if is_over_tasks:
        return _over_tasks(source, reading, notes)
    if has_spreads:
        notes.append("the spread beside each run's score was not used")
    return replace(reading, text=_text(source, _counted(runs), *notes))


def _final_steps(source: Source, layout: Layout, runs: Runs) -> list[Floats]:
    """Where the runs were scored, by each measure, if each has only one score."""
    if runs.curves:
        are_final = all(curve.has_steps and len(curve.steps) == 1 for curve in runs.curves)
        return [np.concatenate([curve.steps for curve in runs.curves])] if are_final else []
    table, used = source.table, {layout.arm, layout.task, *layout.scores}
    columns = [name for name in names.step_columns(table.names) if name not in used]
    with suppress(HoldsupError):  # Such a column may hold words, and then says nothing.
        return [table.scores(name)[runs.row] for name in columns]
    return []


def _over_all_tasks(lost: Mapping[tuple[str, str | None], int]) -> Counter[tuple[str, str | None]]:
    return Counter((arm, None) for arm, _ in Counter(lost).elements())


def _unused_metrics(source: Source, layout: Layout) -> str:
    others = [n for n in source.table.names if n not in (*layout.scores, layout.task)]
    unused = [n for n in others if names.is_metric(n) or names.kind(n) in _DERIVED]
    if layout.arm is None and unused:
        return f"without the columns of other metrics ({listed(unused, 5)})"
    return ""


def _are_tasks(runs: Runs, hints: Hints) -> bool:
    """Whether to compare over the tasks. If not, each gets a result of its own."""
    if hints.rows == "runs" or len(runs.tasks) < FEWEST_TASKS:
        return False
    return tasks.has_one_score_each(runs) or not hints.task


def _over_tasks(source: Source, reading: Reading, notes: list[str]) -> Reading:
    runs, each = reading.runs, "one score each"
    if not tasks.has_one_score_each(runs):
        each = f"each arm's mean ({len(runs):,} runs in all)"
    which = [task or "" for task in runs.tasks]
    counted = f"{plural(len(which), 'task')} with {each}"
    text = _text(source, counted, f"paired over tasks ({listed(which, 12)})", *notes)
    lost = _over_all_tasks(reading.lost)
    return replace(reading, runs=tasks.over_tasks(runs), text=text, lost=lost, is_over_tasks=True)


def _counted(runs: Runs) -> str:
    counts = np.bincount(runs.cell, minlength=len(runs.arms) * len(runs.tasks))
    each = f"{counts.max():,} per arm"
    if np.ptp(counts):
        each = f"{counts.min():,} to {each}"
    if len(runs.tasks) > 1:
        each += f" on each of {len(runs.tasks):,} tasks"
    elif np.ptp(counts) and len(runs.arms) <= 4:
        each = listed([f"{n:,} of {arm}" for arm, n in zip(runs.arms, counts, strict=True)])
    return f"{plural(len(runs), 'run')}, {each}"


def _text(source: Source, *parts: str) -> str:
    origin = source.logs or (None if source.table.has_header else "a matrix without a header")
    return ", ".join(filter(None, (*parts, origin and f"from {origin}")))
