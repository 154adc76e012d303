"""The ranking of `compare` as one table, for the terminal and the card."""

from collections.abc import Iterator

from holdsup._protocol.ranking import MOST_GROUPED
from holdsup._report import Report
from holdsup._text import number
from holdsup._view import compare as summary
from holdsup._view.comparison import (
    ComparisonView,
)


def rank_rows(report: Report) -> Iterator[dict[str, str | None]]:
    """A row for each of the best arms, and one for the baseline however low it ranks."""
    if not rank_note(report):
        return
    baseline, outcomes = report.comparisons[0].baseline, summary.outcomes(report.comparisons)
    gaps = {
        c.idea: ComparisonView(c) for c in report.comparisons if c.task is None and not c.by_ranks
    }
    for place, rank in enumerate(report.ranking, 1):
        if place <= MOST_GROUPED or rank.name == baseline:
            view = gaps.get(rank.name)
            yield {
                "Place": str(place),
                "Arm": rank.name,
                "Mean": number(rank.score),
                "Groups": rank.groups,
                "Against the baseline": outcomes.get(rank.name, "the baseline").removeprefix("is "),
                "Effect": view.effect if view else None,
                "Interval": view.span if view and view.span else None,
            }


def rank_note(report: Report) -> str:
    if report.kind != "compare" or not (report.ranking and report.comparisons):
        return ""
    count = len(report.ranking)
    more = f" Of {count:,} arms, the best {MOST_GROUPED} are shown." if count > MOST_GROUPED else ""
    tasks = {c.task for c in report.comparisons}  # A ranking over several tasks has no margin.
    has_margin = len(tasks) == 1 and any(c.margin for c in report.comparisons)
    by = " by more than the margin" if has_margin else ""
    groups = f"Arms that share a letter under Groups are not shown to differ{by}."
    return f"By {report.ranking[0].track}. {groups}{more}"
