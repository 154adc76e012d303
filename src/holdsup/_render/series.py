"""A series as one table, for the terminal and the card."""

from collections.abc import Iterator

from holdsup._protocol.facts import other_baseline
from holdsup._protocol.verdict import cost_ratio
from holdsup._report import Report, counted_race
from holdsup._view import wording as words
from holdsup._view.comparison import (
    ComparisonView,
)
from holdsup._view.titles import labels


def in_order(report: Report) -> list[int]:
    """The studies' indices: the ranked studies in their order, and then the rest."""
    ranked = [rank.study for rank in report.ranking if rank.study is not None]
    return list(dict.fromkeys([*ranked, *range(len(report.studies))]))


def study_rows(report: Report) -> Iterator[dict[str, str | None]]:
    names = labels(report)
    for index in in_order(report):
        study = report.studies[index]
        main = counted_race(study)
        view = ComparisonView(main) if main else None
        (idea, track), ratio = names[index], cost_ratio(study.arms)
        yield {
            "Idea": idea,
            "Track": track,
            "Against": other_baseline(study),
            "Verdict": study.verdict,
            "Effect": view.effect if view else None,
            "Interval": view.span if view and view.span else None,
            "Pairs": f"{main.n_idea:,}" if main else None,
            "FLOPs": f"{ratio:.2f}×" if ratio else None,
            "Speed-up": words.speed_up(study.speed_up) if main and study.speed_up else None,
        }
