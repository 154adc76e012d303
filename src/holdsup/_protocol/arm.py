"""An arm during a study: its tuning, its evaluation runs, and its entry in the report."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from holdsup._api.check import Check, accepted_range, passes
from holdsup._api.knob import Value
from holdsup._protocol.count import Count
from holdsup._protocol.rules import SIGNATURE_RUNS
from holdsup._protocol.trial import ArmSpec, Outcome, StudySpec, Trial, Work, ask
from holdsup._protocol.tuning.base import STABILITY_SEED, GridTuner, Tuner
from holdsup._protocol.tuning.bayesian import BayesianTuner
from holdsup._report import Arm, CheckResult, Cost, Curve, Training, Tuning, finite_or_none


def check_result(check: Check, seed: int | None = None) -> CheckResult:
    low, high = accepted_range(check)
    return CheckResult(
        name=check.name,
        observed=float(check.observed),
        predicted=None if check.predicted is None else float(check.predicted),
        low=low,
        high=high,
        passed=passes(check),
        seed=seed,
    )


@dataclass
class Evaluation:
    """An arm's runs at one setting."""

    outcomes: list[Outcome] = field(default_factory=list)
    """On the evaluation seeds, in their order."""
    stability: list[float] = field(default_factory=list)


class ArmState:
    """An arm, with all that the study has learnt about it."""

    def __init__(self, arm: ArmSpec, spec: StudySpec, baseline: "ArmState | None" = None) -> None:
        self.arm = arm
        self.tuner: Tuner = _tuner_for(arm, spec, baseline.tuner if baseline else None)
        self._seeds = spec.rules.evaluation_seeds
        keeps_weights = arm.role == "baseline" and spec.idea.has_signature
        self._partners = SIGNATURE_RUNS if keeps_weights else 0
        self._evaluations: dict[tuple[Value, ...], Evaluation] = defaultdict(Evaluation)
        self._timed_with: ArmState | None = None
        if baseline and spec.is_timed:
            self._timed_with, baseline._timed_with = baseline, self

    @property
    def _beside(self) -> Mapping[str, Value] | None:
        """Times must be taken together, so both arms start a race anew if either has moved."""
        return self._timed_with.tuner.chosen if self._timed_with else None

    @property
    def evaluation(self) -> Evaluation:
        """The runs at the setting that is now chosen."""
        return self._evaluations[(*self.tuner.chosen.values(), *(self._beside or {}).values())]

    def evaluate(self, runs: int, baseline: "ArmState | None" = None) -> Work[None]:
        """Bring the evaluation up to `runs` seeds; given a baseline, measure the signature too."""
        knobs, outcomes, trials = self.tuner.chosen, self.evaluation.outcomes, []
        for index in range(len(outcomes), runs):
            partner = None
            if baseline and (kept := baseline.evaluation.outcomes[index].weights):
                partner = baseline.tuner.chosen, kept
            keep = index < self._partners
            trials.append(
                Trial(knobs, self._seeds[index], "evaluation", partner, keep, self._beside)
            )
        outcomes += yield from ask(self.arm, trials)

    def test_stability(self, runs: int) -> Work[None]:
        """Bring the runs on further tuning seeds up to `runs`. A rare divergence may show there."""
        scores = self.evaluation.stability
        seeds = range(STABILITY_SEED + len(scores), STABILITY_SEED + runs)
        scores += yield from self.tuner.scores([(self.tuner.chosen, seed) for seed in seeds])

    def tuning(self) -> Tuning | None:
        if tuning := self.tuner.summary():
            tuning.stability = [finite_or_none(score) for score in self.evaluation.stability]
        return tuning

    def signature(self) -> list[CheckResult]:
        runs = zip(self._seeds, self.evaluation.outcomes, strict=False)
        return [check_result(check, seed) for seed, outcome in runs for check in outcome.checks]

    def summary(self) -> Arm:
        outcomes = self.evaluation.outcomes
        seconds = float(np.median([outcome.seconds for outcome in outcomes]))
        accuracies = [o.accuracy for o in outcomes if o.accuracy is not None]
        return Arm(
            name=self.arm.name,
            role=self.arm.role,
            knobs=dict(self.tuner.chosen),
            sweep=self.tuner.settings(),
            tuning=self.tuning(),
            cost=Cost(seconds=seconds),
            curve=_curve(outcomes),
            accuracy=float(np.mean(accuracies)) if accuracies else None,
        )


def _tuner_for(arm: ArmSpec, spec: StudySpec, baseline: Tuner | None) -> Tuner:
    if not arm.knobs:
        return Tuner(arm, spec)
    if spec.rules.protocol.tuner == "grid":
        return GridTuner(arm, spec)
    return BayesianTuner(arm, spec, baseline if isinstance(baseline, BayesianTuner) else None)


def with_count(arm: Arm, count: Count) -> Arm:
    assert arm.cost
    cost = Cost(
        seconds=arm.cost.seconds,
        flops=count.flops,
        prediction_flops=count.prediction_flops,
        steps=count.steps,
        parameters=count.parameters,
        uncounted=count.uncounted,
    )
    training = Training(batch_size=count.batch_size, hooks=count.hooks, values=count.values)
    return arm.model_copy(update={"cost": cost, "training": training if count.batch_size else None})


def _curve(outcomes: Sequence[Outcome]) -> Curve | None:
    curves = [o.curve for o in outcomes if o.curve and math.isfinite(o.score)]
    if not curves:
        return None
    values = [[value for _, value in curve] for curve in curves]
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0, method="nearest").tolist()
    return Curve(steps=[step for step, _ in curves[0]], median=median, low=low, high=high)
