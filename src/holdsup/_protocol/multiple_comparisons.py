"""Several comparisons at once: Holm's correction, and one figure over all tasks."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from holdsup import _stats as stats
from holdsup._protocol.judge import counted_scores
from holdsup._protocol.rules import LEVEL
from holdsup._report import Comparison, Overall
from holdsup._stats import Floats


def summarised(c: Comparison) -> Comparison:
    """Replace the scores by their standard deviations, for a table that gave only summaries.

    The scores were made up to match each mean and deviation, so the report must not show them.
    """
    spreads = (0 if c.delta is None else stats.spread(each) for each in counted_scores(c))
    baseline, idea = (float(f"{spread:.12g}") for spread in spreads)
    c.deviations, c.baseline_scores, c.idea_scores = (baseline, idea), [], []
    return c


def scores_of(c: Comparison) -> tuple[Floats, Floats]:
    """Both arms' counted scores or, if only summaries were given, made-up scores to match."""
    if c.deviations is None:
        return counted_scores(c)
    return (
        stats.with_moments(c.baseline_mean or 0, c.deviations[0], c.n_baseline),
        stats.with_moments(c.idea_mean or 0, c.deviations[1], c.n_idea),
    )


def correct(comparisons: Sequence[Comparison]) -> None:
    """Set `p_adjusted` by Holm's method, and withdraw each effect that does not survive it."""
    tested = [c for c in comparisons if c.p_value is not None]
    if len(tested) < 2:
        return
    adjusted = stats.holm([c.p_value or 0.0 for c in tested])
    # An effect claims more than a difference from zero: it claims to clear the margin.
    beyond_margin = stats.holm([_p_at_margin(c) for c in tested])
    for c, p, p_margin in zip(tested, adjusted, beyond_margin, strict=True):
        c.p_adjusted = p
        if c.effect in ("helps", "hurts") and max(p, p_margin) > LEVEL:
            c.effect, c.limited_by = "inconclusive", "multiplicity"
        if c.limited_by in ("seeds", "multiplicity"):
            c.seeds_needed = _seeds_needed(c, LEVEL / len(tested))


def _p_at_margin(c: Comparison) -> float:
    assert c.p_value is not None and c.delta is not None
    if not c.margin:
        return c.p_value
    if abs(c.delta) <= c.margin:
        return 1.0
    baseline, idea = scores_of(c)
    idea = idea - math.copysign(c.margin, c.delta)
    if c.paired:
        test = stats.paired_t if c.test == "paired_t" else stats.paired
        return test(idea - baseline, LEVEL).p_value
    return stats.welch(baseline, idea, LEVEL).p_value


def _seeds_needed(c: Comparison, level: float) -> int | None:
    baseline, idea = scores_of(c)
    t = stats.paired_t(idea - baseline, level) if c.paired else stats.welch(baseline, idea, level)
    gain = t.delta if c.higher_is_better else -t.delta
    # A "hurts" that the correction withdrew needs to clear the margin on the losing side.
    distance = abs(gain) - c.margin if c.limited_by == "multiplicity" else abs(gain - c.margin)
    needed = stats.runs_needed(distance, t.standard_error, min(len(baseline), len(idea)), level)
    if needed is None or not c.paired:
        return needed
    return max(needed, math.ceil(1 - math.log2(level)))  # n pairs give no p below 2 / 2ⁿ


def overall(comparisons: Sequence[Comparison]) -> list[Overall]:
    """For each arm that was tested on several tasks, its probability of improvement."""
    by_arm: dict[str, list[Comparison]] = {}
    for c in comparisons:
        if c.test is not None and not c.deviations:
            by_arm.setdefault(c.idea, []).append(c)
    return [_overall(tasks) for tasks in by_arm.values() if len(tasks) > 1]


def _overall(tasks: Sequence[Comparison]) -> Overall:
    """The mean over tasks of the Mann–Whitney probability, with Wilson's interval around it."""
    chances, variances, runs = [], [], []
    for c in tasks:
        baseline, idea = (x if c.higher_is_better else -x for x in counted_scores(c))
        wins, losses = _share_below(idea, baseline), _share_below(baseline, idea)
        chances.append(wins.mean())
        variances.append(wins.var(ddof=1) / len(wins) + losses.var(ddof=1) / len(losses))  # DeLong
        runs.append(min(len(wins), len(losses)))
    p, variance = float(np.mean(chances)), sum(variances) / len(tasks) ** 2
    # Wilson's interval needs a sample size, so find how many coin tosses would have this variance.
    # Arms that never overlap show no variance, and get the smallest size that their runs allow.
    tosses = (
        p * (1 - p) / variance if variance > 1e-18 else len(tasks) ** 2 / np.sum(1 / np.array(runs))
    )
    spread = float(special.stdtrit(sum(runs) - len(tasks), 1 - LEVEL / 2)) ** 2 / tosses
    centre = (p + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * p * (1 - p) + spread**2 / 4) / (1 + spread)
    return Overall(
        baseline=tasks[0].baseline,
        idea=tasks[0].idea,
        tasks=len(tasks),
        probability=p,
        interval=(max(0.0, min(p, centre - reach)), min(1.0, max(p, centre + reach))),
        level=LEVEL,
    )


def _share_below(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of `others` that it exceeds; a tie counts half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return below / (2 * len(others))
