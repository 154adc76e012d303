"""A stored study in words: as a row of a history or the catalogue, and among all the others."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from holdsup._history.false_discovery import RATE, Survival
from holdsup._history.studies import Study
from holdsup._history.supersession import Supersession
from holdsup._legacy.reports import recipe_label
from holdsup._report import Report
from holdsup._text import clip, listed
from holdsup._view.comparison import VOID, ComparisonView
from holdsup._view.titles import labels


class Notice(NamedTuple):
    lead: str
    text: str


_CORRECTION = f"the correction for all the studies on this site ({RATE:.0%} false-discovery rate)"
_LUCK = {
    "does_not_survive": Notice(
        "This win may be luck.",
        f"It is significant alone, but not after {_CORRECTION}. When many ideas are tried, a few "
        "win by chance. A repeat on fresh seeds would tell.",
    ),
    "survives_if_normal": Notice(
        "This win rests on few seeds.",
        f"It passes {_CORRECTION} only if the noise between seeds is normally distributed, which "
        "so few seeds cannot confirm.",
    ),
}


def on_luck(survival: Survival | None) -> list[Notice]:
    """What a win's page must say if the catalogue's correction casts doubt on it."""
    return [_LUCK[survival.state]] if survival and survival.state in _LUCK else []


def on_members(
    series: Report,
    members: list[Study],
    supersessions: Mapping[Study, Supersession],
    survivals: Mapping[Study, Survival],
) -> Iterator[Notice]:
    """What the rest of the store says about the studies of a series."""
    names = dict(zip(members, map(" on ".join, labels(series)), strict=True))
    if old := [name for study, name in names.items() if not supersessions[study].stands]:
        text = f"Another study now counts in place of: {listed(old, 6)}. The cards lead to it."
        yield Notice("Partly out of date.", text)
    if weak := [name for study, name in names.items() if on_luck(survivals.get(study))]:
        text = f"Not certain to pass {_CORRECTION}: {listed(weak, 6)}."
        yield Notice("A win here may be luck.", text)


def effect(study: Study) -> tuple[str, str]:
    """The effect and its interval, as "mse -5.2%" and "-7.4% to -3.1%"."""
    c = study.main
    if c is None or c.delta is None:
        return VOID if c is None and study.baseline else "not measured", ""
    view = ComparisonView(c)
    return f"{clip(c.metric, 30)} {view.effect}", view.span


def why_weaker(study: Study) -> str | None:
    """Why the study's baseline was not fully tuned, or None if it was."""
    design = study.report.design
    if not (design and study.met_weaker_baseline):
        return None
    return "small budget" if design.recipe == "standard" else recipe_label(design)
