"""A report's numbers, as lists of facts and as tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from holdsup._api.knob import setting_text
from holdsup._history.studies import Study
from holdsup._protocol.facts import track_label
from holdsup._protocol.verdict import cost_ratio
from holdsup._render.series import in_order, study_rows
from holdsup._report import Arm, CheckResult, Comparison, Report, guards_of, mains
from holdsup._text import clip, number, plural, spaced
from holdsup._view import details
from holdsup._view import wording as words
from holdsup._view.ablation import part_rows
from holdsup._view.comparison import (
    ComparisonView,
    tests_used,
    undecided_notes,
    views,
)
from holdsup._view.titles import labels

MOST_ROWS = 100

Facts = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class State:
    """A cell that shows an outcome, with its sign."""

    code: str
    word: str | None = None
    link: str | None = None


Cell = str | State | None
Row = Mapping[str, Cell]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Row]
    left_out: int

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Table | None":
        """A table of the first rows, without the columns that are empty in all of them."""
        every = list(rows)
        if not every:
            return None
        shown = every[:MOST_ROWS]
        columns = [name for name in shown[0] if any(row[name] for row in shown)]
        return cls(columns, shown, len(every) - len(shown))


def result(view: ComparisonView) -> Facts:
    c = view.c
    yield "Metric", f"{c.metric}, {view.direction}"
    if c.delta is not None:
        yield f"Mean of {c.baseline}", view.means[0]
        yield f"Mean of {c.idea}", view.means[1]
        yield "Effect", _both(c.delta, c, signed=True)
    if c.interval:
        yield f"{view.confidence} interval", _interval(c.interval)
    if c.rows_interval:
        yield "Interval over test rows", f"{_interval(c.rows_interval)} ({view.span_over_rows})"
    yield "Margin", _both(c.margin, c) if c.margin else "none"


def evidence(view: ComparisonView) -> Facts:
    c = view.c
    yield "Pairs" if c.over_tasks else "Runs", view.runs
    if c.wins is not None:
        yield "Wins", f"{c.wins:,} of {c.n_idea:,}"
    if c.test:
        yield "Test", f"{view.test}, two-sided"
        yield "p", number(c.p_value, 3)
    if c.p_adjusted != c.p_value:
        reason = " for early stopping" if c.looks > 1 else ""
        yield f"p, adjusted{reason}", number(c.p_adjusted, 3)
    if c.p_permutation is not None:
        yield "p, by permutation", number(c.p_permutation, 3)
    if c.mde is not None:
        yield "Smallest detectable effect, at 80% power", _both(c.mde, c)
    if c.seeds_needed and c.test != "skewed_t":  # A study's advice names a budget instead.
        yield (
            f"{'Tasks' if c.over_tasks else 'Seeds'} needed to decide",
            f"about {c.seeds_needed:,}",
        )


def setup(report: Report) -> Facts:
    if design := report.design:
        yield "Track", track_label(design)
        if design.data:
            yield "Data", design.data
        if design.model:
            yield "Model", design.model
        yield "Protocol", f"{details.rules_of(design)}, study seed {design.seed}"
        if design.ideas > 1:
            yield "Corrected for", f"{design.ideas} ideas"
        if design.recipe:
            yield "Recipe", design.recipe
        if design.budget and report.runs:
            yield "Runs", f"{report.runs:,} of a budget of {design.budget.runs:,}"
        if design.tuned_on and report.comparisons:
            yield "Tuned on", f"{design.tuned_on}, {plural(len(design.tuning_seeds), 'seed')}"
        if design.test_rows:
            yield "Test rows", f"{design.test_rows:,}"
        if design.device:
            yield "Device", design.device
    if ratio := cost_ratio(report.arms):
        yield "Cost of the idea", f"{ratio:.2f}× the baseline's FLOPs"
    if report.speed_up and report.gate != "failed":
        yield "Speed-up in steps", words.speed_up(report.speed_up)


def papers(report: Report) -> Table | None:
    """The table of a `research` report: each paper's verdicts, and why any is missing."""
    columns, rows = ("Paper", "Idea", "Track", "Outcome", "Why"), list[Sequence[Cell]]()
    names = labels(report)
    for paper in report.papers:
        for index in paper.studies:
            verdict = report.studies[index].verdict or "no_verdict"
            rows.append((paper.name, *names[index], State(verdict), None))
        for o in paper.omissions:
            outcome = State("failed") if o.failed else State("absent", "left out")
            rows.append((paper.name, o.idea, o.track, outcome, o.reason.partition("\n")[0]))
    return Table.of(dict(zip(columns, row, strict=True)) for row in rows)


def studies(report: Report, *, is_linked: bool) -> Table | None:
    """The table of a series. `is_linked` says whether its studies' cards lie beside its own."""
    members = (Study(report.studies[index]) for index in in_order(report))
    return Table.of(
        {**row, "Verdict": State(study.outcome, link=study.file if is_linked else None)}
        for study, row in zip(members, study_rows(report), strict=True)
    )


def comparisons(report: Report) -> Table | None:
    """The table of all comparisons, or None if there is only the one that the facts describe."""
    if report.studies or len(report.comparisons) < 2:
        return None
    several = len(mains(report.comparisons)) > 1
    is_guarded = bool(guards_of(report.comparisons))
    return Table.of(_comparison(view, several, is_guarded) for view in views(report))


def _comparison(view: ComparisonView, several: bool, is_guarded: bool) -> Row:
    c = view.c
    return {
        "Arm": c.idea if several else None,
        "Task": c.task,
        "Score": view.score if is_guarded else None,
        "Against": None if is_guarded else view.rival,
        "Outcome": State(view.state, view.outcome),
        "Means": " vs ".join(reversed(view.means)),
        "Effect": _both(c.delta, c, signed=True),
        "Interval": c.interval and f"{view.span} ({view.confidence})",
        "Margin": view.margin if c.margin or c.role == "control" else None,
        "Runs": f"{c.wins} of {c.n_idea} won" if c.wins is not None else view.runs,
        "p": number(c.p_value, 2),
        "Adjusted p": number(c.p_adjusted, 2),
        "Detectable": words.amount(c.mde, c, signed=False),
    }


def methods(report: Report) -> str:
    """How the p-values of the table of comparisons were computed."""
    if report.studies:
        reasons = details.adjustments(report)
        return f"Intervals are corrected for {reasons}." if reasons else ""
    if not (tests := tests_used(views(report))):
        return ""
    several = len(mains(report.comparisons)) > 1
    adjusted = "the number of comparisons (Holm)" if several else "repeated looks at the scores"
    notes = [
        *undecided_notes(views(report)),
        f"Two-sided p by {tests}; adjusted for {adjusted}.",
        "Detectable is the smallest effect that would be found 80% of the time.",
    ]
    return " ".join(notes)


def parts(report: Report) -> Table | None:
    return Table.of({**row, "Outcome": State(row["Outcome"] or "")} for row in part_rows(report))


def overall(report: Report) -> Table | None:
    return Table.of(
        {
            "Arm": o.idea,
            "Against": o.baseline,
            "Tasks": f"{o.tasks:,}",
            "Chance that a run wins": f"{o.probability:.2f}",
            "Interval": f"{o.interval[0]:.2f} to {o.interval[1]:.2f} ({words.confidence(o)})",
        }
        for o in report.overall
    )


def arms(report: Report) -> Table | None:
    return Table.of(_arm(arm) for arm in report.arms if arm.knobs or arm.sweep or arm.cost)


def _arm(arm: Arm) -> Row:
    cost = arm.cost
    flops = None
    if cost and cost.flops is not None:
        flops = f"over {cost.flops:.3g}" if cost.uncounted else f"{cost.flops:.3g}"
    read = {k: x for k, x in arm.knobs.items() if k not in details.ignored(arm)}
    role = "" if arm.role in arm.name.lower().replace(" ", "_") else f" ({spaced(arm.role)})"
    return {
        "Arm": clip(arm.name, 80) + role,
        "Chosen setting": setting_text(read, gap="\N{NO-BREAK SPACE}"),
        "Tuning trials": f"{arm.tuning.trials:,}" if arm.tuning else None,
        "Settings tried": f"{len(arm.sweep):,}" if arm.sweep and not arm.tuning else None,
        "Accuracy": None if arm.accuracy is None else f"{arm.accuracy:.1%}",
        "Parameters": f"{cost.parameters:,}" if cost and cost.parameters else None,
        "Steps": f"{cost.steps:,}" if cost and cost.steps else None,
        "FLOPs": flops,
        "Seconds a run": _seconds(arm),
    }


def _seconds(arm: Arm) -> str | None:
    """The seconds of a run. A rival's are shown only if they were measured with the idea's."""
    if arm.cost and arm.cost.paired_seconds:
        return number(median(arm.cost.paired_seconds), 2)
    return number(arm.cost.seconds, 2) if arm.cost and arm.role == "idea" else None


def checks(results: Sequence[CheckResult]) -> Table | None:
    # Failures first, so that a long list cannot push one off the card.
    return Table.of(
        {
            "Check": check.name,
            "Outcome": State("passed" if check.passed else "failed"),
            "Observed": number(check.observed, 6),
            "Expected": words.expectation(check),
        }
        for check in sorted(results, key=lambda check: check.passed)
    )


def _both(value: float | None, c: Comparison, *, signed: bool = False) -> str:
    """An amount in the metric's units and as a share of the baseline's mean, as "0.02 (4%)"."""
    share = words.percent(value, c, signed=signed)
    return number(value, signed=signed) + (f" ({share})" if share else "")


def _interval(interval: tuple[float, float]) -> str:
    return " to ".join(number(end, signed=True) for end in interval)
