"""Plots of how a study went: learning, the mechanism's signature, and the trend with size."""

from collections.abc import Sequence

from holdsup._protocol.rules import SIGNATURE_SEEDS, SIGNATURE_SHARE
from holdsup._protocol.verdict import tally
from holdsup._render.cards import axes
from holdsup._render.cards.curve_plots import banded
from holdsup._render.cards.effect_plots import metric_label
from holdsup._render.cards.svg import Canvas, Figure, Panel, first_of, spaced_ranks
from holdsup._report import CheckResult, Curve, Report, Trend, by_role, main_of
from holdsup._text import clip, number, plural, spaced
from holdsup._view.comparison import (
    ComparisonView,
)
from holdsup._view.series import trend_in_words

MOST_PANELS = 6
MOST_POINTS = 64


def learning(report: Report) -> Figure | None:
    arms = by_role(report.arms)
    curves = {role: points for role, arm in arms.items() if (points := _curve_points(arm.curve))}
    if not curves:
        return None
    canvas = banded(curves)
    metric = clip(main.metric, 40) if (main := main_of(report.comparisons)) else "score"
    panel = canvas.finish(f"validation {metric}", "The validation score during training", "step")
    caption = "The median over evaluation seeds. Bands hold the middle half of the seeds."
    legend = [(f"{role} line", arms[role].name) for role in curves]
    return Figure("learning", "Learning curves", caption, [panel], legend)


def _curve_points(curve: Curve | None) -> list[tuple[int, float, float, float]]:
    rows = zip(curve.steps, curve.low, curve.median, curve.high, strict=False) if curve else ()
    points = [
        (step, median if low is None else low, median, median if high is None else high)
        for step, low, median, high in rows
        if median is not None
    ]
    return [points[rank] for rank in spaced_ranks(len(points), MOST_POINTS)]


def signature(report: Report) -> Figure | None:
    counts = tally(report.signature)
    if not counts:
        return None
    panels = []
    for name, (passed, measured) in list(counts.items())[:MOST_PANELS]:
        results = [check for check in report.signature if check.name == name]
        results = [results[rank] for rank in spaced_ranks(len(results), MOST_POINTS)]
        title = f"{clip(name, 80)}: passed on {passed} of {plural(measured, 'seed')}"
        panels.append(_observations(results, title))
    legend = [("idea", "observed"), ("zone", "passes")]
    if any(check.predicted is not None for check in report.signature):
        legend.insert(1, ("predicted", "predicted"))
    if not all(check.passed for check in report.signature):
        legend.append(("miss", "failed"))
    caption = (
        "What the trained model should show if the idea works as its author says. Each check must "
        f"pass on {SIGNATURE_SHARE:.0%} of the seeds, of which it needs {SIGNATURE_SEEDS} or more."
    )
    caption += first_of(MOST_PANELS, len(counts), "checks")
    return Figure("signature", "Predicted and observed", caption, panels, legend)


def _observations(results: Sequence[CheckResult], title: str) -> Panel:
    """Plot the observations against their predictions if those vary, and otherwise by seed."""
    numbers = [
        n for r in results for n in (r.observed, r.predicted, r.low, r.high) if n is not None
    ]
    predicted = [r.predicted for r in results if r.predicted is not None]
    scatter = len(predicted) == len(results) and len(set(predicted)) > 1
    if scatter:
        x, x_title, places = axes.linear(predicted, across=True), "predicted", predicted
    else:
        x, x_title = axes.seeds([r.seed for r in results])
        places = [float(place) for place in range(len(results))]
    y = axes.linear(numbers) if scatter else axes.fitting(numbers, 30)
    canvas = Canvas(x, y, height=160)
    marks = sorted(zip(places, results, strict=True), key=lambda mark: mark[0])
    # Each seed's range is a step as wide as its place; a varying prediction's is a diagonal band.
    edges = [(place + side, r) for place, r in marks for side in ((0,) if scatter else (-0.5, 0.5))]
    lower = [(place, y.low if r.low is None else r.low) for place, r in edges]
    upper = [(place, y.high if r.high is None else r.high) for place, r in edges]
    canvas.path(lower + upper[::-1], "zone")
    canvas.path([(at, r.low) for at, r in edges if r.low is not None], "axis")
    canvas.path([(at, r.high) for at, r in edges if r.high is not None], "axis")
    canvas.path([(at, r.predicted) for at, r in edges if r.predicted is not None], "predicted")
    for place, r in marks:
        if r.passed and r.observed is not None:
            canvas.dot((place, r.observed), "idea", 3.2, number(r.observed, 6))
        else:
            point = place, y.high if r.observed is None else r.observed
            canvas.text(point, "×", "glyph middle miss", dy=5)
    return canvas.finish(title, title, x_title)


def trends(report: Report) -> Figure | None:
    panels = [p for trend in report.trends[:MOST_PANELS] if (p := _sizes(trend, report.studies))]
    if not panels:
        return None
    caption = "The idea's effect at each size. At size 4×, a run takes about 4 times the FLOPs."
    caption += first_of(MOST_PANELS, len(report.trends), "trends")
    legend = [("interval", "mean and interval"), ("zone", "margin")]
    return Figure("trends", "The effect by size", caption, panels, legend)


def _sizes(trend: Trend, studies: Sequence[Report]) -> Panel | None:
    """Plot a trend. A size with no interval, as when the idea diverged, still shows its verdict."""
    sized = (studies[index] for index in trend.studies)
    races = {
        f"{s.design.size}×": (c, s.verdict)
        for s in sized
        if s.design and s.verdict and (c := main_of(s.comparisons))
    }
    marks = {
        place: [
            100 * x / abs(c.baseline_mean) for x in (c.delta, *ComparisonView(c).ends, c.margin)
        ]
        for place, (c, _) in enumerate(races.values())
        if c.interval and c.delta is not None and c.baseline_mean
    }
    if not marks:
        return None
    reach = [x for values in marks.values() for x in (*values, -values[-1])]
    reach.append(max(reach) + 0.1 * (max(reach) - min(reach)))  # room for the verdicts
    canvas = Canvas(axes.categories(list(races)), axes.linear(reach, "%"))
    canvas.path([(place, values[0]) for place, values in marks.items()], "axis")
    canvas.line((canvas.x.low, 0), (canvas.x.high, 0), "zero")
    for place, (c, verdict) in enumerate(races.values()):
        if place in marks:
            (delta, low, high, margin), left, right = marks[place], place - 0.5, place + 0.5
            zone = [(left, margin), (right, margin), (right, -margin), (left, -margin)]
            canvas.path(zone, "zone")
            canvas.line((place, low), (place, high), f"interval {c.effect}")
            canvas.dot((place, delta), f"estimate {c.effect}", 4.5, ComparisonView(c).effect)
        canvas.text((place, canvas.y.high), spaced(verdict), f"outcome middle {verdict}", dy=10)
    (first, _), *_ = races.values()
    title = f"{clip(trend.idea, 40)} on {clip(trend.track, 40)}"
    return canvas.finish(f"{title}: {metric_label(first)}", trend_in_words(trend, studies), "size")
