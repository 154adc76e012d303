"""Stage 2: tune every arm, then race the idea against each of the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdsup import _stats as stats
from holdsup._api.check import Check, accepted_range, passes
from holdsup._protocol.judge import Question, cautions, is_final, judge
from holdsup._protocol.ladder import LadderTuner
from holdsup._protocol.rules import SIGNATURE_RUNS
from holdsup._protocol.trial import (
    ArmSpec,
    Outcome,
    Plan,
    Runner,
    StudySpec,
    Trial,
    ask,
    carry_out,
    together,
)
from holdsup._protocol.tuning import GridTuner, Tuner, divergences
from holdsup._protocol.verdict import owed_stretch
from holdsup._report import Arm, Caution, CheckResult, Comparison, Cost, Curve, Neighbour, Role

TUNERS: dict[str, type[Tuner]] = {"ladder": LadderTuner, "grid": GridTuner}


@dataclass(frozen=True)
class StudyResult:
    comparisons: Sequence[Comparison] = ()
    arms: Sequence[Arm] = ()
    signature: Sequence[CheckResult] = ()
    warnings: Sequence[Caution] = ()


def study(spec: StudySpec, runner: Runner) -> StudyResult:
    baseline, idea = _ArmState(spec.baseline, spec), _ArmState(spec.idea, spec)
    protocol, most = spec.rules.protocol, spec.rules.looks[-1]
    controls = [_ArmState(control, spec) for control in spec.controls if protocol.runs_controls]

    _tune([baseline, idea, *controls], idea, runner, "Tuning")
    runner.begin("Evaluating", (2 + len(controls)) * most)
    main = carry_out(_race(idea, baseline, "main", spec), runner)
    comparisons, rivals = [main], [*controls]

    if ratio := owed_stretch(protocol, main, [baseline.summary(), idea.summary()]):
        name = f"{spec.baseline.name} at {ratio:.3g}× steps"
        stretched = replace(spec.baseline, name=name, role="equal_cost", stretch=ratio)
        longer = _ArmState(stretched, spec)
        _tune([longer], idea, runner, "Tuning at equal cost")
        runner.begin("Evaluating at equal cost", (1 + len(controls)) * most)
        comparisons.append(carry_out(_race(idea, longer, "equal_cost", spec), runner))
        rivals.insert(0, longer)
    # Taken before the controls ask for more seeds, so that they cannot change the mechanism.
    signature = idea.signature()
    comparisons += [carry_out(_race(idea, arm, "control", spec), runner) for arm in controls]

    arms = [baseline, idea, *rivals]
    warnings = [warning for comparison in comparisons for warning in cautions(comparison)]
    warnings += [warning for arm in arms for warning in arm.tuner.cautions()]
    warnings += _unequal_tuning(idea, [baseline, *rivals])
    return StudyResult(comparisons, [arm.summary() for arm in arms], signature, warnings)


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


class _ArmState:
    """An arm, with all that the study has learnt about it."""

    def __init__(self, arm: ArmSpec, spec: StudySpec) -> None:
        self.arm = arm
        self.tuner = TUNERS[spec.rules.protocol.tuner](arm, spec)
        self.outcomes: list[Outcome] = []
        self._seeds = spec.rules.evaluation_seeds
        self._counts_flops = spec.counts_flops
        self._partners = SIGNATURE_RUNS * (arm.role == "baseline" and spec.idea.has_signature)
        self._counted: list[Outcome] = []
        self._beside: list[list[float]] = []  # for each evaluation seed, the neighbours' scores

    def evaluate(self, runs: int, baseline: "_ArmState | None" = None) -> Plan[None]:
        """Bring the evaluation up to `runs` seeds; given a baseline, measure the signature too."""
        knobs, trials = self.tuner.chosen, []
        for index in range(len(self.outcomes), runs):
            partner = None
            if baseline and (kept := baseline.outcomes[index].weights):
                partner = baseline.tuner.chosen, kept
            keep = index < self._partners
            trials.append(Trial(knobs, self._seeds[index], "evaluation", partner, keep))
        count = [Trial(knobs, self._seeds[0], "cost")] if self._counts_flops else []
        outcomes, counted = yield from together(
            ask(self.arm, trials), ask(self.arm, [] if self._counted else count)
        )
        self.outcomes += outcomes
        self._counted += counted

    def evaluate_neighbours(self, runs: int) -> Plan[None]:
        settings, seeds = self.tuner.neighbours(), self._seeds[len(self._beside) : runs]
        trials = [Trial(knobs, seed, "evaluation") for seed in seeds for knobs in settings]
        outcomes = iter((yield from ask(self.arm, trials)))
        self._beside += [[next(outcomes).score for _ in settings] for _ in seeds]

    def neighbours(self, runs: int) -> list[Neighbour]:
        return [
            Neighbour(knobs=knobs, scores=[scores[index] for scores in self._beside[:runs]])
            for index, knobs in enumerate(self.tuner.neighbours() if self._beside else [])
        ]

    def signature(self) -> list[CheckResult]:
        runs = zip(self._seeds, self.outcomes, strict=False)
        return [check_result(check, seed) for seed, outcome in runs for check in outcome.checks]

    def summary(self) -> Arm:
        seconds = float(np.median([outcome.seconds for outcome in self.outcomes]))
        accuracies = [o.accuracy for o in self.outcomes if o.accuracy is not None]
        return Arm(
            name=self.arm.name,
            role=self.arm.role,
            knobs=self.tuner.chosen,
            sweep=self.tuner.settings(),
            cost=Cost(seconds=seconds, **(self._counted[0].cost if self._counted else {})),
            curve=_curve(self.outcomes),
            accuracy=float(np.mean(accuracies)) if accuracies else None,
        )


def _tune(arms: Sequence[_ArmState], idea: _ArmState, runner: Runner, stage: str) -> None:
    tuners = [arm.tuner for arm in arms]
    runner.begin(stage, tuning_trials(tuners, idea.tuner))
    carry_out(together(*(tuner.tune() for tuner in tuners)), runner)
    carry_out(together(*(t.match(idea.tuner) for t in tuners if t is not idea.tuner)), runner)


def tuning_trials(tuners: Sequence[Tuner], idea: Tuner) -> int:
    """About how many it takes. An arm with any knob is tuned at least as hard as the idea."""
    expected = (tuner.expected_trials() for tuner in tuners)
    return sum(max(trials, idea.expected_trials()) for trials in expected if trials)


def _race(idea: _ArmState, rival: _ArmState, role: Role, spec: StudySpec) -> Plan[Comparison]:
    """Look after more and more pairs, and stop at the first decision."""
    rules = spec.rules
    question = Question(spec.metric, spec.higher_is_better, rival.arm.name, idea.arm.name)
    question = question.under(rules, role)
    neighbours: list[Neighbour] = []

    def look(pairs: int, neighbours: Sequence[Neighbour] = ()) -> Comparison:
        theirs, ours = rival.outcomes[:pairs], idea.outcomes[:pairs]
        tuning = rival.tuner.chosen_scores, idea.tuner.chosen_scores
        rows = _over_rows(theirs, ours, question.level) if rules.protocol.tests_rows else None
        return judge(
            question,
            [outcome.score for outcome in theirs],
            [outcome.score for outcome in ours],
            seeds=rules.evaluation_seeds[:pairs],
            runoff_diverged=divergences(*tuning, rules.protocol.stability_seeds),
            rows_interval=rows,
            neighbours=neighbours,
        )

    for pairs in rules.looks:
        if role == "main" and idea.arm.has_signature:
            yield from rival.evaluate(pairs)
            yield from idea.evaluate(pairs, baseline=rival)
        else:
            yield from together(rival.evaluate(pairs), idea.evaluate(pairs))
        comparison = look(pairs)
        # Only a decided gap is worth the further runs that test it.
        if comparison.effect == "helps" or (comparison.effect == "hurts" and role == "main"):
            loser = rival if comparison.effect == "helps" else idea
            stable = (rival, idea) if loser is rival and role == "main" else ()
            yield from together(
                loser.evaluate_neighbours(pairs), *(arm.tuner.test_stability() for arm in stable)
            )
            neighbours = loser.neighbours(pairs)
            comparison = look(pairs, neighbours)
        if is_final(comparison):
            break
    comparison.neighbours = neighbours  # an earlier look may have rested on them
    return comparison


def _over_rows(
    baseline: Sequence[Outcome], idea: Sequence[Outcome], level: float
) -> tuple[float, float] | None:
    """The interval of the mean difference over test rows, each row averaged over seeds."""
    differences = [
        np.subtract(ours.rows, theirs.rows)
        for theirs, ours in zip(baseline, idea, strict=True)
        if theirs.rows and ours.rows
    ]
    if not differences:
        return None if all(o.rows is None for o in (*baseline, *idea)) else (0.0, 0.0)
    return stats.paired_t(np.mean(differences, axis=0), level).interval


def _curve(outcomes: Sequence[Outcome]) -> Curve | None:
    curves = [o.curve for o in outcomes if o.curve and math.isfinite(o.score)]
    if not curves:
        return None
    values = [[value for _, value in curve] for curve in curves]
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0, method="nearest").tolist()
    return Curve(steps=[step for step, _ in curves[0]], median=median, low=low, high=high)


def _unequal_tuning(idea: _ArmState, rivals: Sequence[_ArmState]) -> Iterator[Caution]:
    for rival in rivals:
        if len(rival.tuner) < len(idea.tuner):
            yield Caution(
                code="unequal_tuning",
                message=f"{rival.arm.name} could be tried at only {max(1, len(rival.tuner))} "
                f"settings, and {idea.arm.name} was at {len(idea.tuner)}. Give it more knobs.",
            )
