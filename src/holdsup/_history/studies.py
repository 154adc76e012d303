"""A stored study: the name of its card, which baseline it met, and what it found."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from holdsup._api.about import About
from holdsup._digest import digest
from holdsup._history.attempts import have_one_code
from holdsup._legacy.reports import migrated
from holdsup._protocol.facts import baseline_of, track_label
from holdsup._protocol.rules import FAIR, PROTOCOLS, Protocol
from holdsup._protocol.trial import BASELINE
from holdsup._protocol.verdict import met_weaker_baseline
from holdsup._report import Comparison, Report, counted_race, main_of
from holdsup._store.identity import identity


def slug(name: str) -> str:
    """A name as part of a file's: "SmallOutputs" becomes "small-outputs"."""
    return "-".join(re.findall(r"[A-Z]+[a-z0-9]*|[a-z0-9]+", name)).lower()[:48].rstrip("-")


@dataclass(frozen=True, eq=False)
class Study:
    report: Report

    @property
    def name(self) -> str:
        return self.report.idea.name if self.report.idea else self.report.title

    @property
    def about(self) -> About:
        return self.report.idea.about if self.report.idea else About()

    @cached_property
    def file(self) -> str:
        if self.report.studies and (page := Study(self.report.studies[0]).series_file):
            return page
        return f"{slug(self.name) or 'idea'}-{identity(self.report)}.html"

    @property
    def series_file(self) -> str | None:
        """The page of the ranking or the trend that this study is part of."""
        return f"series-{digest(self.report.series)[:16]}.html" if self.report.series else None

    @property
    def track(self) -> str:
        return track_label(self.report.design) if self.report.design else "no track"

    @property
    def track_name(self) -> str:
        """The track's bare name, without the size or the number of steps."""
        return self.report.design.track if self.report.design else self.track

    @property
    def paper(self) -> str | None:
        return self.about.paper or self.about.source_url or self.about.source

    @cached_property
    def baseline(self) -> str | None:
        return baseline_of(migrated(self.report))

    @property
    def other_baseline(self) -> str | None:
        """The baseline's name, or None if that is the track's own baseline."""
        return None if self.baseline == BASELINE else self.baseline

    @property
    def question(self) -> tuple[str | None, str | None]:
        """The baseline and the metric. Only studies that share both can supersede each other."""
        main = main_of(self.report.comparisons)
        return self.baseline, main.metric if main else None

    def has_code_of(self, other: "Study") -> bool:
        return have_one_code(self.report, other.report)

    @property
    def model(self) -> str | None:
        return self.report.design.model if self.report.design else None

    @property
    def seed(self) -> int | None:
        return self.report.design.seed if self.report.design else None

    @property
    def unfair(self) -> Protocol | None:
        """The study's protocol if wins under that protocol do not count, and otherwise None."""
        protocol = PROTOCOLS[self.report.design.protocol] if self.report.design else FAIR
        return protocol if protocol.caveat else None

    @property
    def met_weaker_baseline(self) -> bool:
        return bool(self.baseline) and met_weaker_baseline(self.report)

    @property
    def main(self) -> Comparison | None:
        return counted_race(self.report)

    @property
    def outcome(self) -> str:
        return self.report.verdict or (self.main.effect if self.main else "no_verdict")


def series_in(studies: Sequence[Study]) -> dict[str, list[Study]]:
    """The studies of each ranking or trend that are still stored, by the name of its page."""
    lists = {file: study.report.series for study in studies if (file := study.series_file)}
    stored = {identity(study.report): study for study in studies} if lists else {}
    return {file: [stored[x] for x in each if x in stored] for file, each in lists.items()}
