"""A study's test of the idea against one rival. The study runs it, and the audit replays it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from holdsup._protocol.judge import Question, judge
from holdsup._protocol.rules import Rules
from holdsup._protocol.scores import Scores, divergences, finite, finite_mean
from holdsup._report import Comparison, Role, Tuning

AGAINST_THE_BASELINE = "main", "guard"


@dataclass(frozen=True)
class SequentialTest:
    question: Question
    role: Role
    rules: Rules
    tunings: tuple[Tuning | None, Tuning | None]
    """How the rival and the idea were tuned."""
    tunes_on_metric: bool
    race: int = 1
    allows_for_regret: bool = True
    """If not, the score is judged at the chosen settings, as tuning served another."""

    def look(
        self,
        baseline: Scores,
        idea: Scores,
        rows_interval: tuple[float, float] | None = None,
    ) -> Comparison:
        """Judge the pairs so far, at the share of the error rate that this look has."""
        return judge(
            self._question(baseline, idea),
            baseline,
            idea,
            seeds=self.rules.evaluation_seeds[: len(idea)],
            runoff_diverged=self._tuning_divergences(),
            rows_interval=rows_interval,
        )

    def _question(self, baseline: Scores, idea: Scores) -> Question:
        baseline_regret, idea_regret = (self._regret(tuning, baseline) for tuning in self.tunings)
        return replace(
            self.question.under(self.rules, self.role, len(idea), self.race),
            regret=(baseline_regret, idea_regret),
            shared_regret=self._shared_regret(baseline),
            paired=len(baseline) == len(idea),  # only an edited report has arms of unequal length
        )

    def _tuning_divergences(self) -> tuple[int, int]:
        """How often each arm diverged on the tuning seeds that both arms ran."""
        if self.role not in AGAINST_THE_BASELINE:
            return 0, 0
        shared = min((tuning.seeds for tuning in self.tunings if tuning), default=0)

        def count(tuning: Tuning | None) -> int:
            if tuning is None:
                return 0
            lost = sum(seed < shared for seed in tuning.lost_seeds)
            return lost + divergences(tuning.stability)

        return count(self.tunings[0]), count(self.tunings[1])

    def _regret(self, tuning: Tuning | None, baseline: Scores) -> float:
        """How much better an arm might score if it were tuned perfectly, in the metric's units."""
        if tuning is None or not self.allows_for_regret:
            return 0.0
        if tuning.regret is None:
            return math.inf
        return self._in_the_metric(tuning.regret, tuning, baseline)

    def _shared_regret(self, baseline: Scores) -> float:
        """An idea's tuning learns from the baseline's runs, and says nothing of other rivals."""
        tuning = self.tunings[1]
        if not (tuning and self.allows_for_regret and self.role in AGAINST_THE_BASELINE):
            return 0.0
        return self._in_the_metric(tuning.shared_regret, tuning, baseline)

    def _in_the_metric(self, amount: float, tuning: Tuning, baseline: Scores) -> float:
        """If tuning used another score, then 1% of that score becomes 1% of the metric."""
        scores = finite(baseline)
        if self.tunes_on_metric or not (len(scores) and tuning.score):
            return amount
        return amount / abs(tuning.score) * finite_mean(np.abs(scores))
