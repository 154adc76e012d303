"""A report on the terminal: the answer first, then what it rests on."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from holdsup._protocol.judge import gain_of
from holdsup._protocol.rules import OF_A_CLIMB, WALL_TIME
from holdsup._protocol.verdict import cost_ratio, tally
from holdsup._render.ranking import rank_note, rank_rows
from holdsup._render.series import study_rows
from holdsup._report import CheckResult, Comparison, Report, ReportWarning, by_role, guards_of
from holdsup._text import number, plural, printable, spaced
from holdsup._view import details
from holdsup._view import wording as words
from holdsup._view.ablation import about_parts, part_rows
from holdsup._view.comparison import (
    ComparisonView,
    views,
)
from holdsup._view.series import trend_in_words
from holdsup._view.titles import titled

_COLOURS = {
    "holds_up": "green",
    "helps": "green",
    "helps_at_a_cost": "yellow",
    "inconclusive": "yellow",
    "no_worse": "green",
    "no_gain": "blue",
    "hurts": "red",
    "gate_failed": "red",
    "kept": "cyan",
    "discarded": "blue",
}

_ENGINES = {
    "stacked": "stacked, which trains many runs at once to save time",
    "loop": "loop, which trains one run at a time",
}
_UNBROKEN = "Outcome", "Verdict"
_MOST_COMPARISONS = 8
# A report with too many comparisons to list shows at most this many warnings with one code.
_MOST_ALIKE = 2

Rows = Iterator[tuple[str, str]]


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup read into it and no escape sequences left in it."""
    return Text(printable(text), style=style)


def show(report: Report) -> None:
    console = Console(highlight=False)
    _print(report, console)
    if report.card:
        page = "Catalogue" if report.papers else "Card"
        console.print(plain(f"\n{page}: {report.card}"), soft_wrap=True)


def _print(report: Report, console: Console) -> None:
    """A command or a path stays on one line, so that it can be copied."""
    console.print(_layout(report))
    if report.fair_command:
        console.print(plain(f"\nNext: {report.next_step}"), soft_wrap=True)
    if report.kind == "implement" and report.command:
        console.print(
            plain(f"\nTo reproduce this result, with no agent and no sandbox: {report.command}"),
            soft_wrap=True,
        )
    if command := report.ablation and report.ablation.command:
        console.print(plain(f"\nTo settle the rest, run: {command}"), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    Console().print(_table(header, rows), "")


def show_labelled(rows: Iterable[tuple[str, str]]) -> None:
    Console().print(_labelled(rows), "")


def _labelled(rows: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(label, plain(text, "yellow" if label == "Warning" else ""))
    return table


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A column whose cells are all empty is left out."""
    names, *body = zip(*(x for x in zip(header, *rows, strict=True) if any(x[1:])), strict=True)
    columns = (Column(name, overflow="fold", no_wrap=name in _UNBROKEN) for name in names)
    table = Table(*columns, box=None, pad_edge=False)
    for row in body:
        table.add_row(*map(plain, row))
    return table


def as_text(report: Report) -> str:
    output = io.StringIO()
    _print(report, Console(file=output, width=100, force_jupyter=False))
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _layout(report: Report) -> RenderableType:
    heading = plain(report.title, "bold")
    if report.verdict and report.kind != "audit":  # an audit endorses nothing
        badge = f" {spaced(report.verdict).upper()} "
        heading = Text.assemble((badge, f"bold reverse {_COLOURS[report.verdict]}"), " ", heading)
    table = _labelled(_rows(report))
    studies = _papers(report) if report.papers else _studies(report)
    return Group(heading, plain(report.summary), "", *studies, *_scores(report), table)


def _scores(report: Report) -> Iterator[RenderableType]:
    """With guards, one table shows all the scores."""
    if not guards_of(report.comparisons):
        return
    header = "Score", "Baseline", "Idea", "Change", "Interval", "Margin", "Outcome"
    rows = (
        (view.score, *view.means, view.effect, view.span, view.margin, view.outcome)
        for view in views(report)
    )
    yield from (_table(header, rows), "")


def _papers(report: Report) -> Iterator[RenderableType]:
    for paper in report.papers:
        yield plain(paper.name, "bold underline")
        studies = [report.studies[index] for index in paper.studies]
        yield from _studies(report.model_copy(update={"studies": studies}))
        for omission in paper.omissions:
            what = " on ".join(filter(None, (omission.idea, omission.track)))
            reason = omission.reason if omission.failed else omission.reason.partition("\n")[0]
            label = "Failed" if omission.failed else "Left out"
            if what:
                label += f": {what}"
            yield plain(f"{label}. {reason}", "red" if omission.failed else "dim")
        if paper.omissions:
            yield ""


def _studies(report: Report) -> Iterator[RenderableType]:
    if rows := [*study_rows(report), *rank_rows(report), *part_rows(report)]:
        header = list(rows[0])
        yield from (_table(header, ([row[name] or "" for name in header] for row in rows)), "")


def _rows(report: Report) -> Rows:
    if note := rank_note(report):
        yield "Ranking", note
    if report.reading:
        yield "Read as", report.reading
    if report.comparisons and report.comparisons[0].trials and report.bands:
        yield "Best so far", "\n".join(map(details.tuning_curve, report.bands))
    is_long = report.kind == "compare" and len(report.comparisons) > _MOST_COMPARISONS
    if guards_of(report.comparisons):
        view = views(report)[0]
        yield "Evidence", f"{view.runs}; each interval has {view.confidence} confidence"
    elif not (report.studies or is_long or report.verdict in OF_A_CLIMB):
        for view in views(report):
            yield from _comparison(view, report)
    if is_long:
        yield "Effects", f"add --table or --json to see all {len(report.comparisons):,} comparisons"
    if report.speed_up and report.gate != "failed":
        yield (
            "Speed-up",
            f"the baseline needs {words.speed_up(report.speed_up)} the steps to match the idea",
        )
    yield from about_parts(report)
    for trend in titled(report).trends:
        yield "Trend", f"{trend.idea} on {trend.track}: {trend_in_words(trend, report.studies)}"
    yield from details.settings(report)
    yield from details.effort(report)
    for overall in report.overall[:_MOST_COMPARISONS]:
        yield "Overall", f"{words.chance(overall)}, over {plural(overall.tasks, 'task')}"
    if report.kind != "script":  # a user's program has no toy checks and no signature
        yield from _checks(report)
    yield from _arms(report)
    if report.design and report.comparisons:
        yield "Protocol", details.protocol(report, report.design)
    if report.design and report.design.data:
        yield "Data", report.design.data
    if report.claim and report.claim.worked is not None:
        who = "agent" if report.kind == "implement" else "author"
        said = f"the {who} says that it {'works' if report.claim.worked else 'does not work'}"
        if judged := details.on_claim(report):
            said += f"; {judged[1]}".replace("disagrees", "DISAGREES")
        yield "Claim", said
    yield from _warnings(report.warnings, _MOST_ALIKE if is_long else len(report.warnings))
    if report.next_step and not report.fair_command:
        yield "Next", report.next_step


def _warnings(warnings: Sequence[ReportWarning], most_alike: int) -> Rows:
    counts, seen = Counter(warning.code for warning in warnings), Counter[str]()
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= most_alike:
            rest = counts[warning.code] - most_alike if seen[warning.code] == most_alike else 0
            more = f", and {rest:,} more like it" if rest else ""
            yield "Warning", f"{warning.message} [{warning.code}{more}]"


def _comparison(view: ComparisonView, report: Report) -> Rows:
    c = view.c
    if c.role != "main":
        duel = f"{view.outcome}: {view.duel}" if view.is_doubted else view.duel
        yield spaced(c.role).capitalize(), duel
        return
    size = f"{view.effect}, {view.interval or 'no interval'}"
    if c.delta is None and view.has_diverged_runs:
        size = "no mean, as most runs diverged"
    is_one_of_many = sum(x.role == "main" for x in report.comparisons) > 1
    arm = f"{c.idea}{view.on_task}: " if is_one_of_many else ""
    yield "Effect", f"{arm}{view.outcome}{',' if arm else ':'} {size}"
    if view.why_undecided and len(report.comparisons) > 1:  # Otherwise the summary says why.
        yield "", view.why_undecided
    metric, (baseline, idea) = f"{c.metric}{view.on_task} ({view.direction})", view.means
    delta = number(c.delta, signed=True)
    yield "", f"{metric}: {c.baseline} {baseline}, {c.idea} {idea}, difference {delta}"
    if c.margin:
        yield "", f"a change of less than the margin, {view.margin}, counts as none"
    evidence = view.runs + ("" if c.wins is None else f", {c.idea} is better on {c.wins}")
    if not c.race:
        evidence += "; only an estimate, as tuning was not finished"
    elif c.p_value == 1 and _is_within_regret(c):
        evidence += "; more tuning could erase this gap, so p = 1"
    elif c.test:
        evidence += f"; p = {number(c.p_value, 2)}"
        if c.p_adjusted != c.p_value:
            reasons = details.adjustments(report) or "several comparisons"
            evidence += f", or p = {number(c.p_adjusted, 2)} after correcting for {reasons}"
        evidence += f" ({view.test})"
    if c.p_permutation is not None:
        evidence += f"; a permutation test gives p = {number(c.p_permutation, 2)}"
    yield "", evidence
    if view.state == "helps" and c.looks > 1:
        yield "", "the study stopped as soon as the gain was clear, so it may overstate it a little"
    if c.rows_interval:
        yield "", f"allowing for the choice of test rows, the interval is {view.span_over_rows}"


def _is_within_regret(c: Comparison) -> bool:
    """Whether more tuning might let the arm that is behind catch up."""
    gain = gain_of(c)
    return 0 < abs(gain) <= (c.regret[0 if gain > 0 else 1] or 0)


def _checks(report: Report) -> Rows:
    if report.gate == "absent":
        yield "Toy checks", "none: the idea has no `toy` method to test it on a known answer"
    elif report.gate:
        passed = sum(check.passed for check in report.checks)
        yield "Toy checks", f"{passed} of {len(report.checks)} passed"
    yield from _each(c for c in report.checks if report.kind == "check" or not c.passed)
    if report.mechanism == "absent":
        yield "Mechanism", "not tested: no `signature` method of the idea predicts why it works"
    elif report.mechanism:
        yield "Mechanism", spaced(report.mechanism)
        for name, (passed, measured) in tally(report.signature).items():
            yield "", f"{name}: passed on {passed} of {plural(measured, 'seed')}"
    elif report.signature:
        yield "Mechanism", "checked on one untuned run only, so do not loosen a bound to pass"
        yield from _each(report.signature)
    controls = [arm.name for arm in report.arms if arm.role == "control"]
    if report.kind == "check" and controls:
        yield "Controls", f"ran without error: {', '.join(controls)}"


def _each(checks: Iterable[CheckResult]) -> Rows:
    for check in checks:
        mark, observed = "pass" if check.passed else "FAIL", number(check.observed, 6)
        yield "", f"{mark}  {check.name}: {observed}, expected {words.expectation(check)}"


def _arms(report: Report) -> Rows:
    arms = by_role(report.arms)
    is_timed = any(c.metric == WALL_TIME for c in report.comparisons)
    if (
        len(arms) == 2
        and not is_timed
        and (base := arms["baseline"].cost)
        and (idea := arms["idea"].cost)
    ):
        cost = f"the idea takes {idea.seconds:.2g} s a run"
        # Only times that were measured together can be compared.
        if base.paired_seconds and idea.paired_seconds:
            baseline_time, idea_time = median(base.paired_seconds), median(idea.paired_seconds)
            cost = f"the idea takes {idea_time:.2g} s a run, and the baseline {baseline_time:.2g} s"
        if idea.parameters and base.parameters and idea.parameters != base.parameters:
            cost = f"{idea.parameters:,} parameters against {base.parameters:,}; {cost}"
        if ratio := cost_ratio(report.arms):
            cost = f"{ratio:.2f}× the baseline's FLOPs; {cost}"
        yield "Cost", cost
    if shown := [f"{a.name} {a.accuracy:.1%}" for a in arms.values() if a.accuracy is not None]:
        yield "Accuracy", ", ".join(shown)
    looped = [
        f"{a.name} trained one run at a time, which is slower, as {a.engine_reason}"
        for a in report.arms
        if a.engine_reason
    ]
    if engines := {arm.engine for arm in report.arms if arm.engine}:
        if looped and "stacked" in engines:
            looped.append("the other arms trained many runs at once")
        yield "Engine", "; ".join(looped) or _ENGINES["stacked" if "stacked" in engines else "loop"]
