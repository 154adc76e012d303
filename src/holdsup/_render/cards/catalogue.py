"""The catalogue: a row for each idea, with every verdict that stands, failures as plain as wins."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from holdsup._digest import digest
from holdsup._history.false_discovery import Survival, survival
from holdsup._history.nights import Night
from holdsup._history.studies import Study
from holdsup._history.supersession import Supersession, distinct
from holdsup._protocol.rules import PROTOCOLS
from holdsup._render.cards.markup import abridge
from holdsup._render.cards.page import render
from holdsup._report import Verdict
from holdsup._text import clip, spaced
from holdsup._view import details
from holdsup._view.comparison import ComparisonView
from holdsup._view.history import why_weaker
from holdsup._view.night import EditView, tally_of, title_of

_UNFAIR = [name for name, protocol in PROTOCOLS.items() if protocol.caveat]
_ORDER = (*get_args(Verdict), "no_verdict", *_UNFAIR)
_MOST_TAGS = 12


@dataclass(frozen=True)
class Result:
    """A study that no other has superseded."""

    study: Study
    is_replication: bool
    survival: Survival | None
    displaced: list[Study] = field(default_factory=list)

    @property
    def group(self) -> str:
        """The outcome that the study is counted and filtered under. A classic win is not a win."""
        return self.study.unfair.name if self.study.unfair else self.study.outcome

    @property
    def place(self) -> str:
        """A key that studies share if they stand in one row, side by side."""
        return digest([self.study.track, self.study.model])[:12]

    @property
    def baseline(self) -> str | None:
        """The baseline in words that differ wherever two effects cannot be compared."""
        study = self.study
        if study.main is None:
            return None
        name = abridge(study.other_baseline or "the standard recipe", 200)
        weaker = f"{study.unfair.name} protocol" if study.unfair else why_weaker(study)
        return f"{name} ({weaker})" if weaker else name

    @property
    def shares(self) -> list[float]:
        """The effect and its interval's ends as shares of the baseline's mean, as far as known."""
        c = self.study.main
        if c is None or c.delta is None or not c.baseline_mean:
            return []
        return [round(x / abs(c.baseline_mean), 6) for x in (c.delta, *ComparisonView(c).ends)]

    @property
    def is_disputed(self) -> bool:
        state, _ = details.on_claim(self.study.report) or ("", "")
        return state == "failed"

    @property
    def other_attempts(self) -> str:
        """As "2 no gain, 1 helps (classic)"."""
        outcomes = Counter(
            spaced(study.outcome) + (f" ({study.unfair.name})" if study.unfair else "")
            for study in self.displaced
        )
        return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())


@dataclass(frozen=True)
class Entry:
    """One idea in the catalogue, which takes its description from its latest study."""

    studies: Sequence[Study]
    results: Sequence[Result]

    @property
    def latest(self) -> Study:
        return self.studies[-1]

    @property
    def tags(self) -> list[str]:
        return [clip(tag, 40) for tag in self.latest.about.tags[:_MOST_TAGS]]

    @property
    def paper(self) -> str:
        return next(filter(None, (study.paper for study in reversed(self.studies))), "")


@dataclass(frozen=True)
class Paper:
    name: str
    """Empty for the group of ideas that come from no paper."""
    entries: Sequence[Entry]

    @property
    def source(self) -> str | None:
        return self.entries[0].latest.about.source if self.name else None

    @property
    def groups(self) -> dict[str, int]:
        return _tally(self.entries)


def catalogue(
    studies: Sequence[Study], nights: Sequence[Night], series: Mapping[str, Study]
) -> str:
    """The front page. `studies` are all that the store holds, oldest first."""
    supersessions = distinct(studies)
    entries, papers = _entries(supersessions), defaultdict(list)
    for entry in entries:
        papers[entry.paper].append(entry)
    results = [result for entry in entries for result in entry.results]
    return render(
        "catalogue.html",
        "catalogue.js",
        entries=entries,
        papers=[Paper(name, papers[name]) for name in sorted(papers, key=lambda name: not name)],
        nights=list(map(_night, reversed(nights))),
        series=list(series.items())[::-1],
        studies=len(supersessions),
        groups=_tally(entries),
        tracks=sorted({result.study.track_name for result in results}),
        tags=sorted({tag for entry in entries for tag in entry.tags}),
        wins=Counter(result.survival.state for result in results if result.survival),
        unfair=_UNFAIR,
    )


def _night(night: Night) -> dict[str, object]:
    return {
        "file": night.file,
        "title": title_of(night),
        "tally": tally_of(night),
        "date": night.edits[0].created.date(),
        "morning": night.morning and Study(night.morning),
        "edits": list(map(EditView, night.edits)),
    }


def _entries(supersessions: dict[Study, Supersession]) -> list[Entry]:
    """An entry for each idea, with the most recently studied idea first."""
    survivals = survival(supersessions)
    results = {
        study: Result(study, s.status == "replication", survivals.get(study))
        for study, s in supersessions.items()
        if s.stands
    }
    ideas: dict[str, list[Study]] = {study.name: [] for study in reversed(supersessions)}
    for study, s in supersessions.items():
        ideas[study.name].append(study)
        if s.instead:
            results[s.instead].displaced.append(study)
    return [
        Entry(own, [results[s] for s in sorted(own, key=_place) if s in results])
        for own in ideas.values()
    ]


def _place(study: Study) -> tuple[str, int, str, str, str]:
    size = study.report.design.size if study.report.design else None
    return study.track_name, size or 1, study.track, study.model or "", study.other_baseline or ""


def _tally(entries: Iterable[Entry]) -> dict[str, int]:
    counts = Counter(result.group for entry in entries for result in entry.results)
    return {group: counts[group] for group in _ORDER if counts[group]}
