"""The catalogue: a row for each idea on each track, failures as plain as wins."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from holdsup._cards.discovery import RATE, Survival, survival
from holdsup._cards.markup import clip, spaced
from holdsup._cards.page import render
from holdsup._cards.studies import Record, Study, records
from holdsup._protocol.conclusion import BASELINE
from holdsup._report import About, Verdict

_ORDER = (*get_args(Verdict), "no_verdict", "classic")
_MOST_TAGS = 12


@dataclass(frozen=True)
class Entry:
    record: Record
    on_all_tracks: int
    survival: Survival | None

    @property
    def study(self) -> Study:
        return self.record.standing

    @property
    def about(self) -> About:
        idea = self.study.report.idea
        return idea.about if idea else About()

    @property
    def tags(self) -> list[str]:
        return [clip(tag, 40) for tag in self.about.tags[:_MOST_TAGS]]

    @property
    def group(self) -> str:
        """What it is counted and filtered under: a classic win is never counted among the wins."""
        return "classic" if self.study.classic else self.study.outcome

    @property
    def other_attempts(self) -> str:
        """As "2 no gain, 1 helps (classic)"."""
        outcomes = Counter(
            spaced(study.outcome) + " (classic)" * study.classic
            for study in self.record.studies
            if study is not self.study
        )
        return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())


def catalogue(studies: Sequence[Study]) -> str:
    """The front page. `studies` are all that the store holds, oldest first."""
    survivals, tries = survival(studies), Counter(study.name for study in studies)
    age = {study: index for index, study in enumerate(studies)}
    entries = [
        Entry(record, tries[record.standing.name], survivals.get(record.standing))
        for record in sorted(records(studies), key=lambda record: -age[record.standing])
    ]
    groups = Counter(entry.group for entry in entries)
    return render(
        "catalogue.html",
        "catalogue.js",
        entries=entries,
        studies=len(studies),
        ideas=len(tries),
        groups={group: groups[group] for group in _ORDER if groups[group]},
        tracks=sorted({entry.study.track for entry in entries}),
        tags=sorted({tag for entry in entries for tag in entry.tags}),
        wins=Counter(entry.survival.state for entry in entries if entry.survival),
        own_baseline=BASELINE,
        rate=f"{RATE:.0%}",
    )
