"""Whether an idea's gain grows, holds or fades with size."""

import math
from collections.abc import Iterator, Sequence

from holdsup import _stats as stats
from holdsup._protocol.judge import counted_scores
from holdsup._protocol.rules import LEVEL
from holdsup._report import Comparison, Report, Trend, counted_race
from holdsup._stats import Floats

SIZES = 1, 4, 16
_KEPT = 1 / 2  # A gain still "holds" if it keeps this share of what it was at the smallest size.


def trends(studies: Sequence[Report]) -> Iterator[Trend]:
    groups: dict[tuple[str, str], dict[int, Comparison]] = {}
    for index, study in enumerate(studies):
        main, design = counted_race(study), study.design
        if main and design and design.size and study.idea:
            groups.setdefault((study.idea.name, design.track), {})[index] = main
    for (idea, track), races in groups.items():
        trend = Trend(idea=idea, track=track, studies=list(races), outcome="unclear")
        if len(races) > 1 and all(
            c.race and c.interval and c.baseline_mean for c in races.values()
        ):
            _test(trend, *races.values())
        yield trend


def _test(trend: Trend, first: Comparison, *larger: Comparison) -> None:
    """Welch's test of the seeds' gains, at each size against the smallest."""
    changes = [stats.welch(_gains(first), _gains(c), LEVEL) for c in larger]
    spans = [_widened(x, first, c) for x, c in zip(changes, larger, strict=True)]
    trend.change = changes[-1].delta
    trend.interval = spans[-1] if all(map(math.isfinite, spans[-1])) else None
    margin = first.margin / abs(first.baseline_mean or 1)
    gain = _gains(first).mean()
    steady = _KEPT * gain if gain > margin else max(margin, -_KEPT * gain)
    if spans[-1][0] > margin:
        trend.outcome = "grows"
    elif spans[-1][1] < -margin:
        trend.outcome = "fades"
    elif all(-steady <= low and (high <= steady or gain > margin) for low, high in spans):
        trend.outcome = "holds"


def _gains(c: Comparison) -> Floats:
    baseline, idea = counted_scores(c)
    return (idea - baseline) * (1 if c.higher_is_better else -1) / abs(c.baseline_mean or 1)


def _widened(change: stats.Estimate, small: Comparison, large: Comparison) -> tuple[float, float]:
    """The change's interval, widened by what worse tuning at either size could explain."""

    def excess(c: Comparison, arm: int) -> float:
        regret = c.regret[arm]
        beyond = math.inf if regret is None else max(regret - c.margin, 0)
        return beyond / abs(c.baseline_mean or 1)

    assert change.interval
    low, high = change.interval
    return low - excess(large, 0) - excess(small, 1), high + excess(large, 1) + excess(small, 0)
