"""A night as one page: what it gained by the morning's study, and every edit."""

from collections.abc import Sequence

from holdsup._history.nights import Night
from holdsup._history.studies import Study, slug
from holdsup._protocol.rules import PROTOCOLS
from holdsup._protocol.scores import finite_mean
from holdsup._protocol.screening import champion_of, is_kept, noise_of
from holdsup._render.cards import axes, tables
from holdsup._render.cards.effect_plots import metric_label
from holdsup._render.cards.page import render
from holdsup._render.cards.reproduce import going_on, portable_variant
from holdsup._render.cards.svg import Canvas, Figure
from holdsup._report import main_of
from holdsup._text import clip, number
from holdsup._view.ablation import about_parts
from holdsup._view.history import Notice
from holdsup._view.night import OWN_SCORE, EditView, headline, tally_of, title_of

_BAND = 2  # the noise band reaches this many standard deviations to each side
# The axis reaches at most this many standard deviations beyond the baselines, so that one broken
# edit does not flatten the plot.
_REACH = 8


def night_page(night: Night, *, is_on_a_site: bool, notices: Sequence[Notice] = ()) -> str:
    morning, last, sd = night.morning, night.edits[-1], _noise(night)
    return render(
        "night.html",
        "saving.js",
        night=night,
        notices=notices,
        stem=slug(title_of(night)),
        title=title_of(night),
        tally=tally_of(night),
        headline=list(headline(night)),
        morning=morning and Study(morning),
        ablation=morning and tables.parts(morning),
        about_parts=morning and list(about_parts(morning)),
        going_on=morning and going_on(morning),
        fair_command=portable_variant(last, last.fair_command),
        edits=list(map(EditView, night.edits)),
        figure=_figure(night, sd),
        sd=sd,
        own_score=OWN_SCORE,
        is_on_a_site=is_on_a_site,
    )


def _noise(night: Night) -> float:
    if (design := night.edits[0].design) and PROTOCOLS[design.protocol].climbs:
        return champion.belief.noise if (champion := champion_of(night.edits)) else 0.0
    return noise_of(night.edits).sd


def kept_so_far(night: Night) -> list[tuple[float, float]]:
    """The corners of a line that is level between edits, and steps at each one that was kept."""
    views = list(map(EditView, night.edits))
    level = next(view.before for view in views if view.before is not None)
    corners = [(0.5, level)]
    for edit, view in enumerate(views, 1):
        if view.after is not None and view.after != level:
            corners += [(edit, level), (edit, view.after)]
            level = view.after
    return [*corners, (len(views) + 0.5, level)]


def _figure(night: Night, sd: float) -> Figure | None:
    numbered = [(n, x, main_of(x.comparisons)) for n, x in enumerate(night.edits, 1)]
    if not (races := [(n, x, c) for n, x, c in numbered if c and c.baseline_mean is not None]):
        return None
    steps = kept_so_far(night)
    low, high = min(y for _, y in steps), max(y for _, y in steps)
    near = [
        x
        for *_, c in races
        if (x := c.idea_mean) is not None and low - _REACH * sd <= x <= high + _REACH * sd
    ]
    count = len(night.edits)
    ticks = axes.linear([1, count], across=True).ticks
    edits = axes.Axis(0.5, count + 0.5, [t for t in ticks if t[0] % 1 == 0 < t[0] <= count])
    canvas = Canvas(edits, axes.linear([low - _BAND * sd, high + _BAND * sd, *near]), 260)
    upper, lower = ([(n, y + side * _BAND * sd) for n, y in steps] for side in (1, -1))
    canvas.path([*upper, *reversed(lower)], "zone")
    canvas.path(steps, "curve baseline")
    for edit, report, c in numbered:
        if c is None or None in c.idea_scores:
            canvas.text((edit, canvas.y.high), "×", "glyph middle miss", dy=5)
        else:
            mean = finite_mean(c.idea_scores)
            tip = f"{clip(report.title, 80)}: {number(mean)}"
            canvas.dot((edit, mean), "idea" if is_kept(report) else "baseline", 4, tip)
    legend = [("idea", "kept"), ("baseline", "discarded"), ("miss", "no score")]
    legend += [("baseline line", "the code kept so far"), ("zone", f"± {_BAND} sd of one run")]
    caption = "Each edit's score. What lies off the scale is drawn at its edge."
    panel = canvas.finish(metric_label(races[0][2]), tally_of(night), "edit")
    return Figure("night", "The night", caption, [panel], legend)
