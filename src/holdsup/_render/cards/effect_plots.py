"""Plots of comparisons: intervals against zero and the margin, and the scores behind them."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from holdsup._protocol.judge import counted_scores
from holdsup._render.cards import axes
from holdsup._render.cards.markup import abridge
from holdsup._render.cards.svg import Canvas, Figure, Panel, Point, first_of, spaced_ranks
from holdsup._report import Comparison, Report, mains
from holdsup._text import clip, listed, number, plural
from holdsup._view import wording as words
from holdsup._view.comparison import (
    ComparisonView,
    doubt_of,
)

MOST_INTERVALS = 40
MOST_SCORE_PANELS = 6
MOST_RUNS = 64

Row = tuple[ComparisonView, float]
"""A comparison, and the amount of its metric that one unit of the axis stands for."""

# If the typical gap within a pair is below this share of the axis, its two dots would cover each
# other, so the plot shows the differences instead.
_VISIBLE_GAP = 0.04
_LINE = 49  # characters that fit above an interval, on a phone
_ROW, _ROOMY_ROW = 56, 90  # pixels for an interval and its label, among many and among few
_MOST_ROWS = 8  # more intervals than this get one line each, between their name and their outcome
_SHORT_ROW, _SHORT_NAME = 16, 20  # pixels, characters


def intervals(report: Report, most: int = MOST_INTERVALS) -> Figure | None:
    comparisons, doubt = report.comparisons, doubt_of(report)
    known = [c for c in comparisons if c.delta is not None]
    shown = known[:most]
    if not shown:
        return None
    several = len(mains(comparisons)) > 1
    groups: dict[str, list[Comparison]] = defaultdict(list)
    for c in shown:
        shared = f"Against {abridge(c.baseline, 40)}" if several else subject(c)
        groups[f"{shared}: {metric_label(c)}"].append(c)
    levels = {words.confidence(c) for c in shown}
    legend = [("interval", f"mean, {levels.pop() + ' ' if len(levels) == 1 else ''}interval")]
    caption = "A gain counts only if its whole interval lies beyond zero."
    if any(c.margin for c in shown):
        legend.append(("zone", "margin"))
        caption = "A gain counts only if its whole interval lies beyond the margin."
    if any(c.asks_no_worse for c in shown):
        caption += (
            " A score is no worse if its interval does not reach past the margin's worse end."
        )
    if any(c.rows_interval for c in shown):
        legend.append(("rows", "interval over test rows"))
    if controls := [abridge(c.baseline, 40) for c in shown if c.role == "control"]:
        caption += (
            f" A control ({listed(list(dict.fromkeys(controls)), 4)}) keeps the idea's side "
            "effects and drops its mechanism. Against a control, any clear lead is a win."
        )
    note = first_of(most, len(known), "comparisons")
    if several and not report.studies:
        note = f" Outcomes are corrected for multiple comparisons; intervals are not.{note}"
    if lacking := len(comparisons) - len(known):
        note += f" Left out, for too few finite scores: {plural(lacking, 'comparison')}."
    short = several and len(shown) > _MOST_ROWS
    panels = [_forest(title, group, several, short, doubt) for title, group in groups.items()]
    return Figure("intervals", "The effect", caption, panels, legend, note)


def _forest(
    title: str, group: Sequence[Comparison], several: bool, short: bool, doubt: str | None
) -> Panel:
    relative = all(c.baseline_mean for c in group)
    rows = [
        (ComparisonView(c, doubt), abs(c.baseline_mean or 1) / 100 if relative else 1.0)
        for c in group
    ]
    reach = [x / unit for view, unit in rows for x in _marks(view.c)]
    x = axes.linear(reach, "%" if relative else "", across=not short)
    canvas = _short_rows(x, rows) if short else _tall_rows(x, rows, several)
    ends = ("worse", "better") if group[0].higher_is_better else ("better", "worse")
    canvas.text((canvas.x.low, 0), f"← {ends[0]}", "label", dy=36)
    canvas.text((canvas.x.high, 0), f"{ends[1]} →", "label end", dy=36)
    told = "; ".join(f"{_row_label(view.c, several)}: {view.outcome}" for view, _ in rows)
    return canvas.finish(title, told, "relative change" if relative else "change")


def _marks(c: Comparison) -> tuple[float, ...]:
    return (c.delta or 0, c.margin, -c.margin, *ComparisonView(c).ends, *(c.rows_interval or ()))


def _tall_rows(x: axes.Axis, rows: Sequence[Row], several: bool) -> Canvas:
    height = max(_ROW * len(rows), _ROOMY_ROW * min(2, len(rows)))
    canvas = Canvas(x, axes.Axis(0, len(rows)), height)
    for index, (view, unit) in enumerate(rows):
        upper = len(rows) - index - 0.4
        _interval(canvas, x, (view, unit), upper, upper - 0.52, 4.5)
        outcome = f"{view.effect} · {view.outcome}"
        name = abridge(_row_label(view.c, several), max(12, _LINE - len(outcome)))
        canvas.text((x.low, upper), name, "name", dy=-7)
        canvas.text((x.high, upper), outcome, f"outcome end {view.state}", dy=-7)
    return canvas


def _short_rows(x: axes.Axis, rows: Sequence[Row]) -> Canvas:
    """One line for each interval, grouped by task, or by arm if there is only one arm."""
    by_arm = len({view.c.idea for view, _ in rows}) == 1 and all(view.c.task for view, _ in rows)
    sections: dict[str | None, list[tuple[str, Row]]] = defaultdict(list)
    for view, unit in rows:
        c = view.c
        heading, name = (c.idea, c.task) if by_arm else (c.task, c.idea)
        sections[heading].append((abridge(name or "", _SHORT_NAME), (view, unit)))
    longest = max(len(name) for section in sections.values() for name, _ in section)
    top = len(rows) + sum(map(bool, sections))
    wide = axes.inset(x, (longest + 2) / (_LINE + 3), 0.25)
    canvas = Canvas(wide, axes.Axis(0, top), _SHORT_ROW * top)
    for heading, section in sections.items():
        if heading:
            canvas.text((wide.low, top), abridge(heading, _LINE), "label group", dy=12)
            top -= 1
        for name, (view, unit) in section:
            _interval(canvas, x, (view, unit), top, top - 1, 3.5)
            canvas.text((wide.low, top), name, "name", dy=12)
            canvas.text((wide.high, top), view.outcome, f"outcome end {view.state}", dy=12)
            top -= 1
    return canvas


def _interval(
    canvas: Canvas, x: axes.Axis, row: Row, upper: float, lower: float, radius: float
) -> None:
    view, unit = row
    c, middle, below = view.c, (upper + lower) / 2, 0.2 * upper + 0.8 * lower
    if c.margin:
        edge = c.margin / unit
        canvas.path([(-edge, upper), (edge, upper), (edge, lower), (-edge, lower)], "zone")
    canvas.line((x.low, middle), (x.high, middle), "grid")
    canvas.line((0, upper), (0, lower), "zero")
    ends = ComparisonView(c).ends
    for span, kind, y in ((ends, "interval", middle), (c.rows_interval, "rows", below)):
        if span:
            canvas.line((span[0] / unit, y), (span[1] / unit, y), f"{kind} {view.state}")
    canvas.dot(((c.delta or 0) / unit, middle), f"estimate {view.state}", radius, view.effect)


def _row_label(c: Comparison, several: bool) -> str:
    if c.role == "main" and several:
        return subject(c)
    return f"against {abridge(c.baseline, 40)}"


def metric_label(c: Comparison) -> str:
    return f"{clip(c.metric, 40)}, {words.direction(c.higher_is_better)}"


def subject(c: Comparison) -> str:
    return abridge(c.idea, 40) + (f" on {abridge(c.task, 40)}" if c.task else "")


def scores(comparisons: Sequence[Comparison]) -> Figure | None:
    known = [c for c in mains(comparisons) if c.delta is not None and not c.deviations]
    shown = known[:MOST_SCORE_PANELS]
    if not shown:
        return None
    first, paired = shown[0], all(c.paired for c in shown)
    idea = first.idea if len({c.idea for c in shown}) == 1 else "the arm in the title"
    legend = [("baseline", first.baseline), ("idea", idea)]
    sentences = []
    if any(c.paired for c in shown):
        pair = "scores on one task" if first.over_tasks else "runs of one seed"
        sentences.append(f"A line joins the two {pair}; it is solid where the idea won.")
    if not paired:
        sentences.append("Unpaired runs stand side by side, with a bar at each arm's mean.")
    note = ""
    if any(max(c.n_baseline, c.n_idea) > MOST_RUNS for c in shown):
        note = f" Of more than {MOST_RUNS} runs, {MOST_RUNS} are drawn, evenly by rank."
    if any(ComparisonView(c).has_diverged_runs for c in shown):
        legend.append(("diverged", "diverged, counted as the worst score"))
    caption = " ".join(sentences) + first_of(MOST_SCORE_PANELS, len(known), "comparisons")
    panels = []
    for c in shown:
        y = _score_axis([o for o in shown if (o.task, o.metric) == (c.task, c.metric)])
        title = f"{subject(c)}: {metric_label(c)}" if len(known) > 1 else metric_label(c)
        panels.append(_pairs(c, y, title) if c.paired else _strips(c, y, title))
    title = f"Each {'task' if first.over_tasks else 'seed'}'s pair" if paired else "Each run"
    return Figure("scores", title, caption, panels, legend, note)


def _score_axis(comparisons: Sequence[Comparison]) -> axes.Axis:
    arms = [arm for c in comparisons for arm in counted_scores(c)]
    return axes.fitting((float(end) for arm in arms for end in (arm.min(), arm.max())), 100)


def _pairs(c: Comparison, y: axes.Axis, title: str) -> Panel:
    baseline, idea = counted_scores(c)
    differences = idea - baseline
    order = differences.argsort() if len(idea) > MOST_RUNS else range(len(idea))
    drawn = [order[rank] for rank in spaced_ranks(len(order), MOST_RUNS)]
    gaps = [abs(y.share(float(idea[i])) - y.share(float(baseline[i]))) for i in drawn]
    if any(gaps) and median(gaps) < _VISIBLE_GAP:
        baseline, idea = 0 * baseline, differences
        y = axes.linear([0, *differences[drawn].tolist()])
        title += "; baseline subtracted"
    x, x_title = axes.seeds([c.seeds[i] if c.seeds else None for i in drawn])
    x_title = "task" if c.over_tasks else x_title
    if len(idea) > MOST_RUNS:
        x, x_title = axes.Axis(x.low, x.high), "pairs, in order of their difference"
    canvas = Canvas(x, y)
    radius = 4 if len(drawn) <= 16 else 3 if len(drawn) <= 32 else 2
    for place, i in enumerate(drawn):
        old, new = float(baseline[i]), float(idea[i])
        won = new > old if c.higher_is_better else new < old
        canvas.line((place, old), (place, new), "won" if won else "lost")
        _run(canvas, (place, old), c.baseline_scores[i], "baseline", 1.15 * radius)
        _run(canvas, (place, new), c.idea_scores[i], "idea", max(2, 0.9 * radius))
    return canvas.finish(title, f"The idea won {c.wins} of {ComparisonView(c).runs}", x_title)


def _strips(c: Comparison, y: axes.Axis, title: str) -> Panel:
    names = abridge(c.baseline, 16), abridge(c.idea, 16)
    canvas = Canvas(axes.Axis(-0.6, 1.6, list(enumerate(names))), y)
    arms = ("baseline", c.baseline_scores), ("idea", c.idea_scores)
    for place, ((arm, raw), counted) in enumerate(zip(arms, counted_scores(c), strict=True)):
        order, mean = counted.argsort(), float(counted.mean())
        for count, rank in enumerate(spaced_ranks(len(order), MOST_RUNS)):
            aside = (0, 0.08, -0.08, 0.16, -0.16)[count % 5]  # so that equal scores all show
            _run(canvas, (place + aside, float(counted[order[rank]])), raw[order[rank]], arm, 3.5)
        canvas.line((place - 0.3, mean), (place + 0.3, mean), "zero")
    return canvas.finish(title, f"The scores of {ComparisonView(c).runs}")


def _run(canvas: Canvas, point: Point, score: float | None, arm: str, radius: float) -> None:
    if score is None:
        canvas.text(point, "×", f"glyph middle {arm}", dy=5)
    else:
        canvas.dot(point, arm, round(radius, 1), number(score, 6))
