"""The training curves of runs, or the tuning curves of searches, that were brought to `compare`."""

from collections.abc import Mapping, Sequence

from holdsup._render.cards import axes
from holdsup._render.cards.effect_plots import subject
from holdsup._render.cards.svg import Canvas, Figure, first_of
from holdsup._report import ArmRole, Band, Report
from holdsup._text import clip

MOST_PANELS = 6

Line = Sequence[tuple[float, float, float, float]]
"""Each step, with the band's lower edge, the line, and the upper edge."""


def curves(report: Report) -> Figure | None:
    bands = {(band.arm, band.task): band for band in report.bands}
    shown, panels = report.comparisons[:MOST_PANELS], []
    are_searches = any(c.trials for c in shown)
    about = (
        ("The best score so far", "trials")
        if are_searches
        else ("The mean score during training", "step")
    )
    for c in shown:
        arms: dict[ArmRole, str] = {"baseline": c.baseline, "idea": c.idea}
        lines = {role: _points(bands.get((arm, c.task))) for role, arm in arms.items()}
        if any(lines.values()):
            title = clip(c.metric, 40)
            if len(report.comparisons) > 1:
                title = f"{subject(c)}: {title}"
            panels.append(banded(lines).finish(title, *about))
    if not panels:
        return None
    idea = shown[0].idea if len({c.idea for c in shown}) == 1 else "the arm in the title"
    legend = [("baseline line", shown[0].baseline), ("idea line", idea)]
    caption = (
        "Each arm's mean over the steps that all its runs reached. A band is one standard "
        "deviation of the runs on either side."
    )
    if are_searches:
        caption = (
            "The score of the best trial so far, as a mean over each arm's searches. A band is one "
            "standard deviation of the searches on either side."
        )
    caption += first_of(MOST_PANELS, len(report.comparisons), "comparisons")
    return Figure(
        "learning", "Tuning curves" if are_searches else "Training curves", caption, panels, legend
    )


def _points(band: Band | None) -> Line:
    rows = zip(band.steps, band.mean, band.deviation, strict=False) if band else ()
    return [(x, y - (sd or 0), y, y + (sd or 0)) for x, y, sd in rows if y is not None]


def banded(lines: Mapping[ArmRole, Line]) -> Canvas:
    """A line and its band for each role."""
    points = [point for line in lines.values() for point in line]
    x = axes.linear([0, *(step for step, *_ in points)], across=True)
    canvas = Canvas(x, axes.fitting((s for _, *scores in points for s in scores), 5), 160)
    for role, line in lines.items():
        lower = [(step, low) for step, low, _, _ in line]
        upper = [(step, high) for step, _, _, high in line]
        canvas.path(lower + upper[::-1], f"spread {role}")
    for role, line in lines.items():
        canvas.path([(step, middle) for step, _, middle, _ in line], f"curve {role}")
    return canvas
