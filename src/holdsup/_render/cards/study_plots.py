"""Plots of how a study went: tuning, learning, and the mechanism's signature."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from holdsup._api.knob import Value
from holdsup._protocol import wording as words
from holdsup._protocol.rules import SIGNATURE_SEEDS, SIGNATURE_SHARE
from holdsup._protocol.verdict import tally
from holdsup._render.cards import axes
from holdsup._render.cards.markup import clip
from holdsup._render.cards.svg import Canvas, Figure, Panel, first_of, spaced_ranks
from holdsup._report import Arm, CheckResult, Curve, Report, by_role, main_of
from holdsup._text import plural

MOST_PANELS = 6
MOST_POINTS = 64


@dataclass(frozen=True)
class Tried:
    """A setting, scored on the seeds that all settings share. No score means it diverged."""

    role: str
    knobs: dict[str, Value]
    score: float | None
    chosen: bool


def tried_settings(arms: Sequence[Arm]) -> tuple[list[Tried], int]:
    """Run-off settings have more seeds than the rest, so their own means are not comparable."""
    sweep = [(arm, setting) for arm in arms for setting in arm.sweep]
    common = min((len(setting.scores) for _, setting in sweep if setting.scores), default=0)
    tried = []
    for arm, setting in sweep:
        scores = setting.scores[:common] or [setting.mean]
        finite = [score / len(scores) for score in scores if score is not None]
        mean = sum(finite) if len(finite) == len(scores) else None
        chosen = all(arm.knobs.get(name) == value for name, value in setting.knobs.items())
        tried.append(Tried(arm.role, setting.knobs, mean, chosen))
    return tried, common


def tuning(report: Report) -> Figure | None:
    arms = [arm for arm in by_role(report.arms).values() if arm.sweep]
    tried, common = tried_settings(arms)
    names = list(dict.fromkeys(name for setting in tried for name in setting.knobs))
    varied = [n for n in names if len({s.knobs[n] for s in tried if n in s.knobs}) > 1]
    if not varied or all(setting.score is None for setting in tried):
        return None
    higher = _tuning_is_upward(report)
    profiles = {name: _profile(name, tried, higher) for name in varied[:MOST_PANELS]}
    drawn, chosen = [s for p in profiles.values() for s in p], [s for s in tried if s.chosen]
    y = _tuning_axis(drawn, chosen, higher)
    title = f"{clip(report.design.tuned_on or 'score', 40)}, " if report.design else ""
    title += words.direction(higher)
    panels = [_knob(title, name, profile, chosen, y, higher) for name, profile in profiles.items()]
    legend = [*((f"{arm.role} curve", arm.name) for arm in arms), ("chosen", "chosen setting")]
    if any(setting.score is None for setting in drawn):
        legend.append(("diverged", "diverged"))
    if any(s.score is not None and not y.low <= s.score <= y.high for s in drawn):
        legend.append(("below" if higher else "above", "off the scale"))
    seeds = f", on the {plural(common, 'seed')} that all settings share" if common else ""
    caption = f"The best setting tried at each value of a knob{seeds}."
    if any(len(setting.scores) > common for arm in arms for setting in arm.sweep):
        caption += " A run-off on more seeds made the choice, so it need not be the best here."
    caption += first_of(MOST_PANELS, len(varied), "knobs")
    return Figure("tuning", "Tuning", caption, panels, legend)


def _tuning_is_upward(report: Report) -> bool:
    if report.design:
        return report.design.tuning_higher_is_better
    return any(c.higher_is_better for c in report.comparisons)


def _profile(name: str, tried: Sequence[Tried], higher: bool) -> list[Tried]:
    """Each arm's best setting at each value of one knob."""
    at_value: dict[tuple[str, Value], list[Tried]] = defaultdict(list)
    for setting in tried:
        if name in setting.knobs:
            at_value[setting.role, setting.knobs[name]].append(setting)
    sign = -1 if higher else 1
    return [
        min(settings, key=lambda s: math.inf if s.score is None else sign * s.score)
        for settings in at_value.values()
    ]


def _tuning_axis(drawn: Sequence[Tried], chosen: Sequence[Tried], higher: bool) -> axes.Axis:
    """Leave the far worst settings off the scale, or they would flatten the part that matters."""
    scores = sorted((s.score for s in drawn if s.score is not None), reverse=higher)
    reach = 4 * abs(scores[3 * len(scores) // 4] - scores[0]) if scores else 0
    near = [score for score in scores if not reach or abs(score - scores[0]) <= reach]
    return axes.fitting([*near, *(s.score for s in chosen if s.score is not None)], 4)


def _knob(
    title: str, name: str, profile: list[Tried], chosen: list[Tried], y: axes.Axis, higher: bool
) -> Panel:
    x, places = _knob_axis([setting.knobs[name] for setting in profile])
    canvas, worst = Canvas(x, y, height=160), y.low if higher else y.high
    for role in ("baseline", "idea"):
        scores = {places[s.knobs[name]]: s.score for s in profile if s.role == role}
        finite = sorted((place, score) for place, score in scores.items() if score is not None)
        canvas.path(finite, f"curve {role}")
        for place, score in scores.items():
            if score is not None and y.low <= score <= y.high:
                canvas.dot((place, score), role, 3.6 if role == "baseline" else 2.8)
            else:
                glyph = "×" if score is None else "↓" if higher else "↑"
                canvas.text((place, worst), glyph, f"glyph middle {role}", dy=-2 if higher else 9)
    for setting in chosen:
        if name in setting.knobs:
            point = places[setting.knobs[name]], worst if setting.score is None else setting.score
            canvas.dot(point, f"chosen {setting.role}", 9.5 if setting.role == "baseline" else 7)
    return canvas.finish(title, f"Tuning scores at each value of {clip(name, 40)}", clip(name, 40))


def _knob_axis(values: Sequence[Value]) -> tuple[axes.Axis, dict[Value, float]]:
    if any(isinstance(value, str | bool) for value in values):
        choices = list(dict.fromkeys(values))
        x = axes.categories([clip(str(choice), 12) for choice in choices])
        return x, {choice: place for place, choice in enumerate(choices)}
    places = {value: float(value) for value in values}
    return axes.fitting(places.values(), 4, across=True), places


def learning(report: Report) -> Figure | None:
    arms = by_role(report.arms)
    curves = {role: points for role, arm in arms.items() if (points := _curve_points(arm.curve))}
    if not curves:
        return None
    points = [point for curve in curves.values() for point in curve]
    x = axes.linear([0, *(step for step, *_ in points)], across=True)
    canvas = Canvas(x, axes.fitting((s for _, *scores in points for s in scores), 5), 160)
    for role, curve in curves.items():
        lower = [(step, low) for step, low, _, _ in curve]
        upper = [(step, high) for step, _, _, high in curve]
        canvas.path(lower + upper[::-1], f"spread {role}")
    for role, curve in curves.items():
        canvas.path([(step, median) for step, _, median, _ in curve], f"curve {role}")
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
        "What the mechanism predicts of the trained model. Each check must pass on "
        f"{SIGNATURE_SHARE:.0%} of {SIGNATURE_SEEDS} or more seeds."
    )
    caption += first_of(MOST_PANELS, len(counts), "checks")
    return Figure("signature", "Predicted and observed", caption, panels, legend)


def _observations(results: Sequence[CheckResult], title: str) -> Panel:
    """Against the prediction if that varies by seed; otherwise seed by seed."""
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
            canvas.dot((place, r.observed), "idea", 3.2, words.number(r.observed, 6))
        else:
            point = place, y.high if r.observed is None else r.observed
            canvas.text(point, "×", "glyph middle miss", dy=5)
    return canvas.finish(title, title, x_title)
