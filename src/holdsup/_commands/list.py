"""`list`: tracks, models, bundled ideas and stored studies."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from holdsup._api.about import Model
from holdsup._files import DEFAULT_STORE
from holdsup._history.studies import Study
from holdsup._history.supersession import supersessions
from holdsup._history.unfinished import Unfinished, unfinished_in
from holdsup._protocol.rules import FAIR, is_screening
from holdsup._report import Verdict, main_of
from holdsup._sources.references import bundled_ideas
from holdsup._store import Store, stored_reports
from holdsup._tracks import TRACKS


class ListedTrack(Model):
    name: str
    task: str
    models: list[str]


class ListedIdea(Model):
    name: str
    title: str
    in_atlas: bool = False
    """Whether it is one of the atlas's ideas, which large published runs have tested."""


class ListedStudy(Model):
    idea: str
    track: str
    protocol: str
    revision: int
    seed: int
    verdict: Verdict | None
    created: datetime
    card: str | None
    size: int | None = None
    baseline: str | None = None
    standing: str | None = None
    """One of stands, replication, continued, replaced and outranked. None for a screening."""
    label: str
    """The track, with its size and its steps."""
    details: dict[str, str]
    """What sets it apart from the idea's other studies on that track, such as its seed."""


class Listing(Model):
    format: Literal[1] = 1
    tracks: list[ListedTrack]
    ideas: list[ListedIdea]
    studies: list[ListedStudy]
    unfinished: list[Unfinished]


def list_all(*, store: str | Path = DEFAULT_STORE) -> Listing:
    """The built-in tracks with their models, the bundled ideas, and the studies in a store.

    >>> holdsup.list().tracks[0].name
    'tabular'
    """
    studies = [Study(report) for report in stored_reports(store)]
    found = supersessions(study for study in studies if not is_screening(study.report))
    details, unfinished = _details(studies), []
    if Store.exists(store):
        with Store(store) as opened:
            unfinished = unfinished_in(opened)
    atlas = bundled_ideas(["atlas"])
    return Listing(
        tracks=[ListedTrack(name=n, task=t.task, models=list(t.models)) for n, t in TRACKS.items()],
        ideas=[
            ListedIdea(name=name, title=title, in_atlas=name in atlas)
            for name, title in bundled_ideas().items()
        ],
        studies=[
            ListedStudy(
                idea=f"Edit: {report.title}" if is_screening(report) else report.idea.name,
                track=report.design.track,
                protocol=report.design.protocol,
                revision=report.design.revision,
                seed=report.design.seed,
                verdict=report.verdict,
                created=report.created,
                card=report.card,
                size=report.design.size,
                baseline=study.baseline,
                standing=found[study].status if study in found else None,
                label=study.track,
                details=details[study],
            )
            for study in studies
            if (report := study.report).idea and report.design
        ],
        unfinished=unfinished,
    )


def _details(studies: Sequence[Study]) -> dict[Study, dict[str, str]]:
    """The facts in which studies of one idea on one track differ, and any unusual protocol."""
    facts = {study: _facts(study) for study in studies}
    seen = defaultdict(set)
    for study in studies:
        for name, value in facts[study].items():
            seen[study.name, study.track, name].add(value)
    return {
        study: {
            name: str(value)
            for name, value in facts[study].items()
            if value is not None
            and (len(seen[study.name, study.track, name]) > 1 or name == "protocol")
        }
        for study in studies
    }


def _facts(study: Study) -> dict[str, object]:
    report, (baseline, metric) = study.report, study.question
    if not (report.idea and (design := report.design)):
        return {}
    if is_screening(report):  # Each edit has a title of its own.
        return {"protocol": design.protocol}
    main = main_of(report.comparisons)
    return {
        "protocol": None if design.protocol == FAIR.name else design.protocol,
        "revision": design.revision,
        "code": (report.idea.syntax or report.idea.fingerprint)[:7],
        "model": design.model,
        "baseline": baseline,
        "recipe": design.recipe,
        "metric": metric,
        "question": main and ("no worse" if main.asks_no_worse else "better"),
        "margin": design.margin,
        "guards": " ".join(f"{name}:{x}" for name, x in design.guards.items()) or "none",
        "data": design.data,
        "device": design.device,
        "seed": design.seed,
        "ideas": design.ideas,
        "budget": design.budget and design.budget.runs,
        "max seeds": design.looks[-1],
    }
