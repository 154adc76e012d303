"""The rules of revision 2 of the protocol, by which its reports are still audited.

It shared the budget out before the first run, looked at the scores after 8, 16, 32... pairs, and
stopped at the first look that decided. Its interval left regret out: a regret beyond the margin
widened it only for the decision. Revision 1 builds on these rules.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from scipy import special

from holdsup import _stats as stats
from holdsup._protocol.judge import Question, gain_of
from holdsup._protocol.rules import LEVEL, Rules
from holdsup._protocol.scores import Scores
from holdsup._protocol.sequential import SequentialTest
from holdsup._report import Budget, Comparison
from holdsup._stats import Floats

_FIRST_LOOK, _STABLE_SEEDS, _UNSEEN_SKEW = 8, 32, 12
_LEVELS = {8: 0.008, 16: 0.002, 32: 0.003, 64: 0.014, 1024: 0.003}
_OTHER_LEVEL = 0.005


class SecondRules(Rules):
    @property
    def looks(self) -> list[int]:
        """With several ideas, the looks that were too small for an exact test were left out."""
        most = min(self.max_seeds, self.protocol.most_pairs)
        doubling = (_FIRST_LOOK << k for k in range(most.bit_length()))
        exact = (n for n in doubling if self.ideas == 1 or 2.0 ** (1 - n) <= self._share(n))
        return [*(pairs for pairs in exact if pairs < most), most]

    def level(self, pairs: int, race: int = 1) -> float:
        if self.protocol.looks_once or self.protocol.revision == 1:
            return LEVEL / len(self.looks) / self.ideas
        return self._share(pairs)

    def _share(self, pairs: int) -> float:
        return _LEVELS.get(pairs, _OTHER_LEVEL) / self.ideas


class _SecondQuestion(Question):
    def paired_estimate(self, differences: Floats) -> stats.Estimate:
        """The sign-flip test. Its interval, and not its p-value, allowed for skew."""
        n, level = len(differences), self.level
        if not self.allows_for_skew:
            return stats.paired(differences, level)
        if 2.0 ** (1 - n) > level:
            return stats.paired_t(differences, level)
        estimate, skew = stats.paired(differences, level), stats.skewness(differences)
        assert estimate.interval
        t = float(special.stdtrit(n - 1, 1 - level / 2))
        term = (2 * t**2 + 1) / (6 * math.sqrt(n))
        low, high = (
            estimate.delta
            + side * (t + term * max(side * skew + _UNSEEN_SKEW / n, 0)) * estimate.standard_error
            for side in (-1, 1)
        )
        interval = min(low, estimate.interval[0]), max(high, estimate.interval[1])
        return replace(estimate, interval=interval)

    def regret_beyond_interval(self, margin: float) -> tuple[float, float]:
        return max(self.regret[0] - margin, 0), max(self.regret[1] - margin, 0)


@dataclass(frozen=True)
class SecondTest(SequentialTest):
    with_stability_runs: bool = True

    def _question(self, baseline: Scores, idea: Scores) -> Question:
        return _SecondQuestion(**vars(super()._question(baseline, idea)))

    def _tuning_divergences(self) -> tuple[int, int]:
        if self.with_stability_runs:
            return super()._tuning_divergences()
        rival, idea = (x and x.model_copy(update={"stability": []}) for x in self.tunings)
        return replace(self, tunings=(rival, idea), with_stability_runs=True)._tuning_divergences()

    def may_stop(self, comparison: Comparison) -> bool:
        """Whether a study could have ended here, before the last look.

        It also ended when its runs were spent: a further rival had only a share of the budget, and
        stability runs could use up the baseline's share.
        """
        has_stability_runs = any(tuning and tuning.stability for tuning in self.tunings)
        return is_final(comparison) or self.role != "main" or has_stability_runs

    def wrong_stops(
        self, result: Comparison, settle: Callable[[Comparison], Comparison]
    ) -> Iterator[str]:
        """How the study failed to stop at its first decision. `settle` amends each look."""
        pairs, looks = result.n_idea, self.rules.looks
        if pairs not in looks:
            yield f"has {pairs} pairs, but the looks are at {looks}"
        elif pairs < looks[-1] and not self.may_stop(result):
            yield f"stops undecided at {pairs} of {looks[-1]} pairs"
        for look in (look for look in looks if look < pairs):
            scores = result.baseline_scores[:look], result.idea_scores[:look]
            tests = (replace(self, with_stability_runs=tested) for tested in (False, True))
            effects = {settle(test.look(*scores)).effect for test in tests}
            if "inconclusive" not in effects:
                yield f"was decided ({effects.pop()}) at {look} pairs, but ran to {pairs}"
                return


def is_final(c: Comparison) -> bool:
    """Whether the effect was decided, or more seeds would not have helped."""
    is_untuned = c.limited_by == "tuning" and c.regret[0 if gain_of(c) > c.margin else 1] is None
    return c.baseline_mean is None or is_untuned or c.limited_by in (None, "rows")


def stability_runs(budget: Budget, pairs: int) -> int:
    """How many extra runs had to check that a winning idea did not diverge on other seeds."""
    planned = budget.stability or 0
    return planned if budget.pairs < _STABLE_SEEDS else max(planned, _STABLE_SEEDS - pairs)
