"""A report's figure for a paper: which of its card's plots, and in which kind of file."""

import os
from collections.abc import Callable
from pathlib import Path

from holdsup._errors import HoldsupError, import_extra
from holdsup._files import FORBIDDEN, write_atomically
from holdsup._render.cards import curve_plots, effect_plots, study_plots
from holdsup._render.cards.paper import figure_notes, sheet
from holdsup._render.cards.svg import Figure
from holdsup._render.caveats import NoEffect, require_effect
from holdsup._report import Report, mains
from holdsup._view.titles import titled

_DPI = 300
_MOST_INTERVALS, _MOST_TRENDS = 60, 3  # what a page has room for


def check_destination(path: Path) -> None:
    """Raise any error about the figure's path that can be known before the study runs."""
    _converter(path)
    if not path.parent.is_dir():
        raise HoldsupError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    if not os.access(path.parent, os.W_OK):
        raise HoldsupError(f"Cannot write {path}. {FORBIDDEN}")


def write_figure(report: Report, path: Path) -> None:
    check_destination(path)
    require_effect(report, "figure")
    if not (figures := _chosen(titled(report))):
        raise NoEffect("There is no figure, as runs were too few or most of them diverged.")
    notes, convert = figure_notes(report), _converter(path)
    # The converter reads a size without a unit as points, and would enlarge one in "pt" by a third.
    write_atomically(path, convert(sheet(figures, notes, "")) if convert else sheet(figures, notes))


def _converter(path: Path) -> Callable[[str], bytes] | None:
    suffix = path.suffix.lower()
    if suffix not in (".svg", ".pdf", ".png"):
        raise HoldsupError(f"Cannot write {path}: a figure's name ends in .svg, .pdf or .png.")
    if suffix == ".svg":
        return None
    library = import_extra("vl_convert", "figure")
    return library.svg_to_pdf if suffix == ".pdf" else lambda svg: library.svg_to_png(svg, ppi=_DPI)


def _chosen(report: Report) -> list[Figure]:
    """The plot of the effects. With only one effect, there is room for its curves or scores too."""
    trends = study_plots.trends(report)
    if trends and len(trends.panels) == len(report.trends) <= _MOST_TRENDS:
        return [trends]
    effect = effect_plots.intervals(report, _MOST_INTERVALS)
    behind = None
    if effect and len(mains(report.comparisons)) == 1 and not report.studies:
        curves = study_plots.learning(report) or curve_plots.curves(report)
        behind = curves or effect_plots.scores(report.comparisons)
    return [figure for figure in (effect, behind) if figure]
