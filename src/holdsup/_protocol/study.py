"""Stage 2: tune every arm, then race the idea against each of the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdsup import _stats as stats
from holdsup._check import Check, accepted_range, passes
from holdsup._knob import Knob
from holdsup._protocol.judge import Question, cautions, judge
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import Rules
from holdsup._protocol.trial import Contender, Lab, Outcome, Plan, Trial, ask, carry_out, together
from holdsup._protocol.tuning import Sweep, expected_trials
from holdsup._protocol.verdict import FREE_COST, cost_ratio
from holdsup._report import Arm, Caution, CheckResult, Comparison, Cost, Curve, Neighbour, Role

SIGNATURE_RUNS = 16  # the signature is measured on the evaluation seeds up to this many


@dataclass(frozen=True)
class Race:
    """What a study is to find out."""

    idea: Contender
    baseline: Contender
    controls: Sequence[Contender]
    rules: Rules
    metric: str
    higher_is_better: bool
    tuning_higher_is_better: bool
    counts_flops: bool


@dataclass(frozen=True)
class Findings:
    comparisons: list[Comparison]
    arms: list[Arm]
    signature: list[CheckResult]
    warnings: list[Caution]


def study(race: Race, lab: Lab) -> Findings:
    baseline, idea = _Runner(race.baseline, race), _Runner(race.idea, race)
    controls = [_Runner(control, race) for control in race.controls if race.rules.fair]
    most = race.rules.looks[-1]

    _tune([baseline, idea, *controls], idea, lab, "Tuning")
    lab.begin("Evaluating", (2 + len(controls)) * most)
    comparisons = [carry_out(_duel(idea, baseline, "main", race), lab)]
    rivals = [baseline]

    ratio = cost_ratio([baseline.summary(), idea.summary()]) or 1.0
    if race.rules.fair and comparisons[0].effect == "helps" and ratio > FREE_COST:
        name = f"{race.baseline.name} at {ratio:.3g}× steps"
        longer = _Runner(replace(race.baseline, name=name, role="equal_cost", stretch=ratio), race)
        _tune([longer], idea, lab, "Tuning at equal cost")
        lab.begin("Evaluating at equal cost", (1 + len(controls)) * most)
        comparisons.append(carry_out(_duel(idea, longer, "equal_cost", race), lab))
        rivals.append(longer)
    # Taken before the controls ask for more seeds, so that they cannot change the mechanism.
    signature = idea.signature()
    comparisons += [carry_out(_duel(idea, control, "control", race), lab) for control in controls]

    runners = [baseline, idea, *rivals[1:], *controls]
    warnings = [warning for comparison in comparisons for warning in cautions(comparison)]
    warnings += [warning for runner in runners for warning in runner.sweep.cautions()]
    warnings += _unequal_tuning(idea, [*rivals, *controls])
    return Findings(comparisons, [runner.summary() for runner in runners], signature, warnings)


def classic_knobs(arm: Contender, rates: Sequence[float]) -> Contender:
    """The arm as the classic protocol tunes it: three rates, no decay, other knobs as they come."""
    knobs = {name: Knob(knob.default, choices=(knob.default,)) for name, knob in arm.knobs.items()}
    classic = {
        "lr": Knob(rates[0], choices=tuple(rates)),
        "weight_decay": Knob(0.0, choices=(0.0,)),
    }
    return replace(arm, knobs={name: classic.get(name, knob) for name, knob in knobs.items()})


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


class _Runner:
    """An arm, with all that the study has learnt about it."""

    def __init__(self, arm: Contender, race: Race) -> None:
        self.arm = arm
        self.sweep = Sweep(arm, race.rules, race.tuning_higher_is_better)
        self.outcomes: list[Outcome] = []
        self._seeds = race.rules.evaluation_seeds
        self._counts_flops = race.counts_flops
        self._counted: list[Outcome] = []
        self._beside: list[list[float]] = []  # for each evaluation seed, the neighbours' scores

    def evaluate(self, runs: int, baseline: "_Runner | None" = None) -> Plan[None]:
        """Bring the evaluation up to `runs` seeds; given a baseline, measure the signature too."""
        knobs, trials = self.sweep.chosen, []
        for index in range(len(self.outcomes), runs):
            partner = None
            if baseline and index < SIGNATURE_RUNS and (kept := baseline.outcomes[index].weights):
                partner = baseline.sweep.chosen, kept
            trials.append(Trial(knobs, self._seeds[index], "evaluation", partner))
        count = [Trial(knobs, self._seeds[0], "cost")] if self._counts_flops else []
        outcomes, counted = yield from together(
            ask(self.arm, trials), ask(self.arm, [] if self._counted else count)
        )
        self.outcomes += outcomes
        self._counted += counted

    def evaluate_neighbours(self, runs: int) -> Plan[None]:
        settings, seeds = self.sweep.neighbours(), self._seeds[len(self._beside) : runs]
        trials = [Trial(knobs, seed, "evaluation") for seed in seeds for knobs in settings]
        outcomes = iter((yield from ask(self.arm, trials)))
        self._beside += [[next(outcomes).score for _ in settings] for _ in seeds]

    def neighbours(self, runs: int) -> list[Neighbour]:
        return [
            Neighbour(knobs=knobs, scores=[scores[index] for scores in self._beside[:runs]])
            for index, knobs in enumerate(self.sweep.neighbours() if self._beside else [])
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
            knobs=self.sweep.chosen,
            sweep=self.sweep.settings(),
            cost=Cost(seconds=seconds, **(self._counted[0].cost if self._counted else {})),
            curve=_curve(self.outcomes),
            accuracy=float(np.mean(accuracies)) if accuracies else None,
        )


def _tune(runners: Sequence[_Runner], idea: _Runner, lab: Lab, stage: str) -> None:
    rules = idea.sweep.rules
    least = expected_trials(idea.arm.knobs, rules)
    expected = [expected_trials(runner.arm.knobs, rules) for runner in runners]
    lab.begin(stage, sum(max(trials, least) for trials in expected if trials))
    carry_out(together(*(runner.sweep.tune() for runner in runners)), lab)
    carry_out(together(*(r.sweep.match(idea.sweep) for r in runners if r is not idea)), lab)


def _duel(idea: _Runner, rival: _Runner, role: Role, race: Race) -> Plan[Comparison]:
    """Look after more and more pairs, and stop at the first decision."""
    looks = race.rules.looks
    question = Question(
        metric=race.metric,
        higher_is_better=race.higher_is_better,
        baseline=rival.arm.name,
        idea=idea.arm.name,
        margin=Margin() if role == "control" else race.rules.margin,
        looks=len(looks),
        role=role,
    )
    neighbours: list[Neighbour] = []
    for pairs in looks:
        if role == "main" and idea.arm.has_signature:
            yield from rival.evaluate(pairs)
            yield from idea.evaluate(pairs, baseline=rival)
        else:
            yield from together(rival.evaluate(pairs), idea.evaluate(pairs))
        comparison = _look(question, idea, rival, pairs, race.rules)
        # Only a decided gap is worth the further runs that test it.
        if comparison.effect == "helps" or (comparison.effect == "hurts" and role == "main"):
            loser = rival if comparison.effect == "helps" else idea
            stable = (rival, idea) if loser is rival and role == "main" else ()
            yield from together(
                loser.evaluate_neighbours(pairs), *(arm.sweep.test_stability() for arm in stable)
            )
            neighbours = loser.neighbours(pairs)
            comparison = _look(question, idea, rival, pairs, race.rules, neighbours)
        if comparison.effect != "inconclusive" or comparison.limited_by == "rows":
            break
    comparison.neighbours = neighbours  # an earlier look may have rested on them
    return comparison


def _look(
    question: Question,
    idea: _Runner,
    rival: _Runner,
    pairs: int,
    rules: Rules,
    neighbours: Sequence[Neighbour] = (),
) -> Comparison:
    theirs, ours = rival.outcomes[:pairs], idea.outcomes[:pairs]
    # Divergences are compared on the tuning seeds that both arms have run.
    seeds = min(rival.sweep.seeds_run, idea.sweep.seeds_run)
    return judge(
        question,
        [outcome.score for outcome in theirs],
        [outcome.score for outcome in ours],
        seeds=rules.evaluation_seeds[:pairs],
        runoff_diverged=(rival.sweep.diverged(seeds), idea.sweep.diverged(seeds)),
        rows_interval=_over_rows(theirs, ours, question.level) if rules.fair else None,
        neighbours=neighbours,
    )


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


def _unequal_tuning(idea: _Runner, rivals: Sequence[_Runner]) -> Iterator[Caution]:
    for rival in rivals:
        if len(rival.sweep) < len(idea.sweep):
            yield Caution(
                code="unequal_tuning",
                message=f"{rival.arm.name} could be tried at only {max(1, len(rival.sweep))} "
                f"settings, and {idea.arm.name} was at {len(idea.sweep)}. Give it more knobs.",
            )
