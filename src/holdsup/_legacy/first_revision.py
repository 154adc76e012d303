"""The rules that only revision 1 of the protocol had, by which its reports are still audited.

Its fair protocol tuned each knob on a ladder of values, and chose a setting by a run-off on 16
tuning seeds. The winning arm also had to beat the loser's "neighbours", which were the loser's
settings half a step away, and a win took 16 more tuning seeds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdsup import _stats as stats
from holdsup._errors import HoldsupError
from holdsup._legacy.second_revision import SecondTest, is_final
from holdsup._protocol.judge import Question, counted_scores
from holdsup._protocol.rules import CLASSIC, FAIR, PROTOCOLS, Protocol
from holdsup._protocol.scores import Scores, as_array, divergences, finite
from holdsup._protocol.sequential import SequentialTest
from holdsup._protocol.trial import BASELINE
from holdsup._report import Arm, Comparison, Design, Neighbour

_RUNOFF_SEEDS, _STABILITY_SEEDS = 16, 32
_FAIR = replace(
    FAIR, revision=1, ranking_seeds=_RUNOFF_SEEDS, allows_for_skew=False, doubts_divergence=False
)
_CLASSIC = replace(CLASSIC, revision=1)
_SECOND = [
    replace(protocol, revision=2, doubts_divergence=False) for protocol in PROTOCOLS.values()
]

Arms = tuple[Arm | None, Arm | None]
"""The rival and the idea. An edited report may lack either."""


def protocol_of(design: Design) -> Protocol:
    """The protocol that a report names, in the revision that it names."""
    for protocol in (*PROTOCOLS.values(), *_SECOND, _FAIR, _CLASSIC):
        if (protocol.name, protocol.revision) == (design.protocol, design.revision):
            return protocol
    raise HoldsupError(
        f"This holdsup knows no revision {design.revision} of the protocol. Upgrade it."
    )


def question_as_asked(question: Question, baseline: Scores, idea: Scores) -> Question:
    """Revision 1 gave an arm a mean however often it diverged, if any run of either was finite."""
    if question.revision > 1 or not len(finite([*baseline, *idea])):
        return question
    return replace(question, needs_finite_majority=False)


def as_it_was_run(test: SequentialTest, arms: Arms) -> SequentialTest:
    """The test by which the report's own revision compared these arms."""
    if (revision := test.rules.protocol.revision) > 1:
        return SecondTest(**vars(test)) if revision == 2 else test
    return _FirstTest(**vars(test), arms=arms)


@dataclass(frozen=True)
class _FirstTest(SecondTest):
    arms: Arms = None, None

    def _question(self, baseline: Scores, idea: Scores) -> Question:
        return question_as_asked(super()._question(baseline, idea), baseline, idea)

    def may_stop(self, comparison: Comparison) -> bool:
        """Revision 1 had no budget to run out of, and went on even if every run had diverged."""
        return comparison.baseline_mean is not None and is_final(comparison)

    def _tuning_divergences(self) -> tuple[int, int]:
        if self.rules.protocol is not _FAIR:
            return super()._tuning_divergences()
        rival, idea = map(_chosen_scores, self.arms)
        most = _STABILITY_SEEDS if self.with_stability_runs else _RUNOFF_SEEDS
        shared = min(most, len(rival), len(idea))
        return divergences(rival[:shared]), divergences(idea[:shared])


def with_neighbours(c: Comparison, neighbours: Sequence[Neighbour]) -> Comparison:
    """Withdraw an effect unless its winner also beats each neighbour that the report lists."""
    c.neighbours = list(neighbours)
    if c.effect in ("helps", "hurts") and not all(_is_beaten(n, c) for n in neighbours):
        c.effect, c.limited_by = "inconclusive", "tuning"
    return c


def _is_beaten(neighbour: Neighbour, c: Comparison) -> bool:
    """Whether the winner of `c` also beats a neighbour of the loser, by any amount."""
    sign = 1 if c.higher_is_better else -1
    baseline, idea = (sign * scores for scores in counted_scores(c))
    winner = idea if c.effect == "helps" else baseline
    scores = sign * as_array(neighbour.scores[: len(winner)])
    if len(scores) < len(winner):
        return False
    worst = np.nanmin(np.concatenate([baseline, idea, scores]))
    estimate = stats.paired(winner - np.nan_to_num(scores, nan=worst), c.level)
    return bool(estimate.interval and estimate.interval[0] > 0 and estimate.p_value <= c.level)


def missing_evidence(
    protocol: Protocol, win: Comparison, arms: Arms, of_script: bool
) -> Iterator[str]:
    """What a win under revision 1 had to show and does not, as clauses that follow "but"."""
    if protocol is not _FAIR:
        return
    if win.role == "main" and any(0 < len(_chosen_scores(arm)) < _STABILITY_SEEDS for arm in arms):
        yield "a chosen setting lacks some of its tuning seeds"
    if win.baseline == BASELINE and not (of_script or win.neighbours):
        yield "lacks the scores of the baseline's neighbours"


def _chosen_scores(arm: Arm | None) -> Scores:
    return next((s.scores for s in arm.sweep if s.knobs == arm.knobs), []) if arm else []
