"""From two arms' scores to an effect. Studies, tables and audits are all judged here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from holdsup import _stats as stats
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import LEVEL, NORMAL_BELOW, REVISION, Rules
from holdsup._protocol.scores import (
    Scores,
    as_array,
    counted,
    divergences,
    finite_mean,
    mostly_diverged,
)
from holdsup._report import Comparison, Effect, Limit, Noise, Role, finite_or_none
from holdsup._stats import Floats

CLEAR_SURPLUS = 4
"""An idea that has diverged so many times more than its rival is not just unlucky."""
_MOST_FOR_PERMUTATION = 2_000


@dataclass(frozen=True)
class Question:
    """What is compared, and how much evidence an answer needs."""

    metric: str
    higher_is_better: bool
    baseline: str
    idea: str
    margin: Margin = field(default_factory=Margin)
    asks_no_worse: bool = False
    paired: bool = True
    level: float = LEVEL
    corrected_level: float = LEVEL
    """The strictest level that a correction for several comparisons may hold the answer to."""
    looks: int = 1
    revision: int = REVISION
    allows_for_skew: bool = False
    regret: tuple[float, float] = (0.0, 0.0)
    """How much better the baseline, and the idea, might score if they were tuned perfectly."""
    shared_regret: float = 0.0
    """The part of the idea's regret that the baseline would gain too, and that leaves the gap."""
    race: int = 1
    """Which pair of settings the study is racing. 0 is a look made before tuning was finished."""
    noise: Noise | None = None
    """The seed noise that other runs have shown. With it, even a single run can be judged."""
    role: Role = "main"
    task: str | None = None
    by_ranks: bool = False
    """Whether the scores are the two arms' ranks on each task, which get the sign test."""
    permutation: bool = True
    """Whether to report a permutation p-value beside Welch's. It decides nothing, and is slow."""
    needs_finite_majority: bool = True
    """Whether an arm that diverged on most seeds is left without a mean and an interval."""
    doubts_divergence: bool = False
    """Whether that arm loses only on a clear surplus. A study can run more pairs to find out."""

    def under(self, rules: Rules, role: Role, pairs: int, race: int = 1) -> Self:
        """This question as a study asks it after `pairs` pairs. A control has no margin."""
        return replace(
            self,
            role=role,
            margin=Margin() if role == "control" else rules.margin,
            asks_no_worse=self.asks_no_worse or role == "guard",
            paired=True,
            level=rules.level(pairs, race),
            looks=len(rules.looks),
            race=race,
            revision=rules.protocol.revision,
            allows_for_skew=rules.protocol.allows_for_skew,
            doubts_divergence=rules.protocol.doubts_divergence,
        )

    def paired_estimate(self, differences: Floats) -> stats.Estimate:
        """The gap between the arms if both were tuned perfectly, where the regrets are known."""
        if self.by_ranks:
            return stats.sign_test(differences, self.level)
        if not self.allows_for_skew:
            # A test that could never pass the correction would deny any gain, however large.
            can_pass = stats.can_flip(len(differences), self.corrected_level)
            return (stats.paired if can_pass else stats.paired_t)(differences, self.level)
        baseline, idea = (regret if math.isfinite(regret) else 0.0 for regret in self.regret)
        idea = max(idea - self.shared_regret, 0)
        bias = (baseline, idea) if self.higher_is_better else (idea, baseline)
        return stats.paired_with_skew(differences, self.level, bias)

    def regret_beyond_interval(self, margin: float) -> tuple[float, float]:
        """The part of each arm's regret that the interval does not allow for."""
        baseline, idea = (x if math.isinf(x) else 0.0 for x in self.regret)
        return baseline, idea


def judge(
    question: Question,
    baseline_scores: Scores,
    idea_scores: Scores,
    *,
    seeds: Sequence[int | str] | None = None,
    runoff_diverged: tuple[int, int] = (0, 0),
    rows_interval: tuple[float, float] | None = None,
) -> Comparison:
    """Compare two arms. A score that is NaN or infinite is a run that diverged."""
    raw = as_array(baseline_scores), as_array(idea_scores)
    result = Comparison(
        role=question.role,
        task=question.task,
        metric=question.metric,
        higher_is_better=question.higher_is_better,
        baseline=question.baseline,
        idea=question.idea,
        paired=question.paired,
        n_baseline=len(raw[0]),
        n_idea=len(raw[1]),
        level=question.level,
        looks=question.looks,
        revision=question.revision,
        regret=question.regret,
        shared_regret=question.shared_regret,
        race=question.race,
        noise=question.noise,
        margin=question.margin.at(0),
        asks_no_worse=question.asks_no_worse,
        effect="inconclusive",
        seeds=None if seeds is None else list(seeds),
        baseline_scores=raw[0].tolist(),
        idea_scores=raw[1].tolist(),
        runoff_diverged=runoff_diverged,
        rows_interval=rows_interval,
    )
    if not (len(raw[0]) and len(raw[1])):
        result.limited_by = "runs"
        return result
    if question.needs_finite_majority and any(map(mostly_diverged, raw)):
        return _without_a_mean(question, result, *raw)

    baseline, idea = counted(*raw, question.higher_is_better)
    result.baseline_mean, result.idea_mean = float(baseline.mean()), float(idea.mean())
    result.delta = result.idea_mean - result.baseline_mean
    result.margin = question.margin.at(result.baseline_mean)
    if question.paired:
        result.wins = int(np.sum(idea > baseline if question.higher_is_better else idea < baseline))
    estimate = estimate_of(question, baseline, idea)
    if estimate is None or (
        not question.race and _claims_anything(question, estimate, result.margin)
    ):
        result.limited_by = "tuning" if estimate else "runs"
        return result

    result.delta, result.interval, result.test = estimate.delta, estimate.interval, estimate.test
    result.p_value = estimate.p_value
    result.p_adjusted = min(1.0, estimate.p_value * LEVEL / question.level)
    result.mde = stats.detectable_errors(estimate.df, question.level) * estimate.standard_error
    affordable = question.permutation and len(baseline) + len(idea) <= _MOST_FOR_PERMUTATION
    if affordable and not question.paired:
        result.p_permutation = stats.permutation_p(baseline, idea)

    effect = effect_of(question, estimate, result.margin)
    if effect == "inconclusive":
        tuned = replace(question, regret=(0.0, 0.0))
        if_tuned = effect_of(tuned, estimate_of(tuned, baseline, idea) or estimate, result.margin)
        result.limited_by = "seeds" if question.race and if_tuned == "inconclusive" else "tuning"
        result.seeds_needed = stats.runs_needed(
            abs(lead_of(result)),
            estimate.standard_error,
            min(len(baseline), len(idea)),
            question.level,
        )
    elif effect == "no_gain":
        result.effect = effect
    else:
        # A gain that is in doubt may still be no loss.
        claims: list[Effect] = [effect]
        if question.asks_no_worse and effect == "helps":
            claims.append("no_worse")
        for claim in claims:
            result.limited_by = _doubt_of(claim, question, result, *raw)
            if not result.limited_by:
                result.effect = claim
                break
    return result


def _doubt_of(
    claim: Effect, question: Question, c: Comparison, baseline: Floats, idea: Floats
) -> Limit | None:
    """Why a claim that the interval supports does not stand."""
    if claim != "hurts" and not _survives_divergence(
        claim, question, baseline, idea, c.runoff_diverged
    ):
        return "divergence"
    if c.rows_interval is None:
        return None
    least, most = sorted(end if c.higher_is_better else -end for end in c.rows_interval)
    rows_agree = {"helps": least > 0, "hurts": most < 0, "no_worse": least >= -c.margin}
    return None if rows_agree[claim] else "rows"


def _without_a_mean(
    question: Question, result: Comparison, baseline: Floats, idea: Floats
) -> Comparison:
    """An arm that diverged on most seeds has no mean, so the comparison has no interval."""
    result.baseline_mean, result.idea_mean = (
        None if mostly_diverged(scores) else finite_or_none(finite_mean(scores))
        for scores in (baseline, idea)
    )
    is_clear = len(idea) >= stats.FEWEST_RUNS or result.noise is not None
    if question.doubts_divergence:
        surplus = divergences(idea) - divergences(baseline)
        is_clear = result.race > 0 and len(idea) >= NORMAL_BELOW and surplus >= CLEAR_SURPLUS
    if mostly_diverged(baseline) or not is_clear:
        result.limited_by = "divergence"
    else:
        result.effect = "hurts"
    return result


def gain_of(c: Comparison) -> float:
    """By how much the idea is better, whichever way the metric points."""
    return (c.delta or 0.0) * (1 if c.higher_is_better else -1)


def lead_of(c: Comparison) -> float:
    """By how much the idea's gain exceeds what the question asks of it."""
    return gain_of(c) + (c.margin if c.asks_no_worse else -c.margin)


def is_met(c: Comparison) -> bool:
    """Whether the answer to the question is yes."""
    return c.effect in ("helps", "no_worse")


def surplus_divergences(c: Comparison) -> int:
    """How many times more the idea has diverged than its rival."""
    in_the_race = divergences(c.idea_scores) - divergences(c.baseline_scores)
    return in_the_race + c.runoff_diverged[1] - c.runoff_diverged[0]


def counted_scores(comparison: Comparison) -> tuple[Floats, Floats]:
    """A report's scores, with each diverged run counted as the worst finite score."""
    c = comparison
    return counted(as_array(c.baseline_scores), as_array(c.idea_scores), c.higher_is_better)


def estimate_of(question: Question, baseline: Floats, idea: Floats) -> stats.Estimate | None:
    if noise := question.noise:
        return stats.pooled_t(baseline, idea, noise.sd, noise.df, question.level)
    if min(len(baseline), len(idea)) < stats.FEWEST_RUNS:
        return None
    if question.paired:
        return question.paired_estimate(idea - baseline)
    return stats.welch(baseline, idea, question.level)


def effect_of(question: Question, estimate: stats.Estimate, margin: float) -> Effect:
    if estimate.interval is None:
        return "inconclusive"
    low, high = estimate.interval
    if not question.higher_is_better:
        low, high = -high, -low
    baseline_excess, idea_excess = question.regret_beyond_interval(margin)
    low, high = low - baseline_excess, high + idea_excess
    if low > margin or high < -margin:
        # If all differences are equal, the interval has no width however few the runs are, so the
        # p-value must agree too.
        if estimate.p_value > question.level:
            return "inconclusive"
        return "helps" if low > margin else "hurts"
    if question.asks_no_worse:
        return "no_worse" if low >= -margin else "inconclusive"
    return "no_gain" if high <= margin else "inconclusive"


def _claims_anything(question: Question, estimate: stats.Estimate, margin: float) -> bool:
    """A look made before tuning was finished has no share of the error rate, so it may not."""
    return (
        estimate.p_value <= question.level
        or effect_of(question, estimate, margin) != "inconclusive"
    )


def _survives_divergence(
    claim: Effect,
    question: Question,
    baseline: Floats,
    idea: Floats,
    runoff_diverged: tuple[int, int],
) -> bool:
    """Whether the idea diverges no more often, and the claim holds among the finite runs alone."""
    keep_baseline, keep_idea = np.isfinite(baseline), np.isfinite(idea)
    baseline_rate = (np.sum(~keep_baseline) + runoff_diverged[0]) / len(baseline)
    if (np.sum(~keep_idea) + runoff_diverged[1]) / len(idea) > baseline_rate:
        return False
    if keep_baseline.all() and keep_idea.all():
        return True
    if question.paired:
        keep_baseline = keep_idea = keep_baseline & keep_idea
    estimate = estimate_of(question, baseline[keep_baseline], idea[keep_idea])
    if estimate is None:
        return False
    margin = question.margin.at(float(baseline[keep_baseline].mean()))
    return effect_of(question, estimate, margin) in (claim, "helps")
