"""The plots of a study's tuning: for each knob, both arms' curves over their trials."""

import math
import re
from collections.abc import Sequence

from holdsup._api.knob import Value
from holdsup._render.cards import axes
from holdsup._render.cards.svg import Canvas, Figure, Panel, first_of
from holdsup._report import Arm, KnobCurve, Report, by_role
from holdsup._text import clip
from holdsup._view import wording as words
from holdsup._view.details import ignored

MOST_PANELS = 9

_RATE = re.compile(r"lr|learning[_-]?rate|rate", re.IGNORECASE)

Curves = dict[str, dict[str, KnobCurve]]
"""By knob, and then by the arm's role."""


def rate(report: Report) -> Figure | None:
    """Both arms against the learning rate, which shows whether an idea only shifts the best one."""
    curves = {name: x for name, x in _curves(report).items() if _RATE.fullmatch(name)}
    drawn = {role for by_arm in curves.values() for role in by_arm}
    lead = "An idea that only moves the curve sideways is a learning rate in disguise. "
    for role in by_role(report.arms).keys() - drawn:
        lead = f"The {role} has no curve, as too few of its runs varied the rate. "
    return _figure(report, curves, "rate", "Score by learning rate", lead)


def tuning(report: Report) -> Figure | None:
    curves = {name: x for name, x in _curves(report).items() if not _RATE.fullmatch(name)}
    return _figure(report, curves, "tuning", "Score by each tuned knob", "")


def _is_fitted(report: Report) -> bool:
    return any(arm.tuning and arm.tuning.curves for arm in by_role(report.arms).values())


def _curves(report: Report) -> Curves:
    curves: Curves = {}
    for role, arm in reversed(by_role(report.arms).items()):  # the idea's own knobs come early
        fitted = arm.tuning.curves if arm.tuning else []
        for curve in fitted if _is_fitted(report) else _profiles(arm, _is_upward(report)):
            if curve.knob not in ignored(arm):
                curves.setdefault(curve.knob, {})[role] = curve
    return curves


def _figure(report: Report, curves: Curves, name: str, heading: str, lead: str) -> Figure | None:
    arms: dict[str, Arm] = {arm.role: arm for arm in by_role(report.arms).values()}
    higher = _is_upward(report)
    shown = dict(list(curves.items())[:MOST_PANELS])
    every = [curve for by_arm in shown.values() for curve in by_arm.values()]
    scores = [score for curve in every for _, score in curve.trials]
    if not (finite := [score for score in scores if score is not None]):
        return None
    chosen = {
        (knob, role): (value, dict(curve.fitted).get(value))
        for knob, by_arm in shown.items()
        for role, curve in by_arm.items()
        if (value := arms[role].knobs.get(knob)) is not None
    }
    kept = [score for _, score in chosen.values() if score is not None]
    if fitted := [score for curve in every for _, score in curve.fitted if score is not None]:
        kept.append(max(fitted) if higher else min(fitted))
    y = _score_axis(finite, kept, higher)
    title = f"{clip(report.design.tuned_on or 'score', 40)}, " if report.design else ""
    title += words.direction(higher)
    panels = [_panel(title, knob, by_arm, chosen, y, higher) for knob, by_arm in shown.items()]

    drawn = {role for by_arm in shown.values() for role in by_arm}
    legend = [(f"{role} curve", arm.name) for role, arm in arms.items() if role in drawn]
    legend.append(("chosen", "chosen setting"))
    if None in scores:
        legend.append(("diverged", "diverged or blew up"))
    if any(not y.low <= score <= y.high for score in finite):
        legend.append(("below" if higher else "above", "off the scale"))
    caption = lead + (
        "A curve is the estimated score, with the other knobs at their chosen values. "
        "Dots are some of the tuning runs, corrected for their seed and their other knobs."
        if _is_fitted(report)
        else "Each point is the best setting tried at that value, on the seeds that all share."
    )
    caption += first_of(MOST_PANELS, len(curves), "knobs")
    return Figure(name, heading, caption, panels, legend)


def _is_upward(report: Report) -> bool:
    if report.design:
        return report.design.tuning_higher_is_better
    return any(c.higher_is_better for c in report.comparisons)


def _profiles(arm: Arm, higher: bool) -> list[KnobCurve]:
    """For a tuner that fits no curves: the best score at each value of each knob that it varied."""
    common = min((len(setting.scores) for setting in arm.sweep if setting.scores), default=0)
    tried = []
    for setting in arm.sweep:
        scores = setting.scores[:common] or [setting.mean]
        finite = [score / len(scores) for score in scores if score is not None]
        tried.append((setting.knobs, sum(finite) if len(finite) == len(scores) else None))
    best: dict[str, dict[Value, float | None]] = {}
    sign = -1 if higher else 1
    for knobs, score in sorted(tried, key=lambda t: math.inf if t[1] is None else sign * t[1]):
        for name, value in knobs.items():
            best.setdefault(name, {}).setdefault(value, score)
    return [
        KnobCurve(knob=name, fitted=list(scores.items()), trials=list(scores.items()))
        for name, scores in best.items()
        if len(scores) > 1
    ]


def _score_axis(scores: Sequence[float], kept: Sequence[float], higher: bool) -> axes.Axis:
    """Leave the far worst settings off the scale, or they would flatten the part that matters."""
    scores = sorted(scores, reverse=higher)
    reach = 4 * abs(scores[3 * len(scores) // 4] - scores[0])
    near = [score for score in scores if not reach or abs(score - scores[0]) <= reach]
    return axes.fitting([*near, *kept], 4)


def _panel(
    title: str,
    name: str,
    curves: dict[str, KnobCurve],
    chosen: dict[tuple[str, str], tuple[Value, float | None]],
    y: axes.Axis,
    higher: bool,
) -> Panel:
    values = [value for c in curves.values() for value, _ in (*c.fitted, *c.trials)]
    x, places, label = _knob_axis(clip(name, 40), values)
    canvas, worst = Canvas(x, y, height=160), y.low if higher else y.high
    for role, curve in reversed(curves.items()):
        is_sample = curve.trials != curve.fitted
        for value, score in curve.trials:
            if score is not None and y.low <= score <= y.high:
                size = 1.8 if is_sample else 3.6 if role == "baseline" else 2.8
                canvas.dot((places[value], score), f"{role} trial" if is_sample else role, size)
            else:
                glyph = "×" if score is None else "↓" if higher else "↑"
                canvas.text(
                    (places[value], worst), glyph, f"glyph middle {role}", dy=-2 if higher else 9
                )
    for role, curve in reversed(curves.items()):
        canvas.path(
            sorted((places[v], s) for v, s in curve.fitted if s is not None), f"curve {role}"
        )
        value, score = chosen.get((name, role), ("", None))
        if value in places:
            point = places[value], worst if score is None else score
            canvas.dot(point, f"chosen {role}", 9.5 if role == "baseline" else 7)
    return canvas.finish(title, f"Tuning scores at each value of {clip(name, 40)}", label)


def _knob_axis(name: str, values: Sequence[Value]) -> tuple[axes.Axis, dict[Value, float], str]:
    if any(isinstance(value, str | bool) for value in values):
        choices = list(dict.fromkeys(values))
        x = axes.categories([clip(str(choice), 12) for choice in choices])
        return x, {choice: place for place, choice in enumerate(choices)}, name
    places = {value: float(value) for value in values}
    low, high = min(places.values()), max(places.values())
    if low >= 0.5 and high < 1 and 1 - low >= 10 * (1 - high):  # a decay, as 0.9 to 0.999
        places, name = {value: 1 - place for value, place in places.items()}, f"1 − {name}"
    return axes.fitting(places.values(), 4, across=True), places, name
