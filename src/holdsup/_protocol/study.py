"""A study: race the idea against the baseline, and test a win."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from holdsup._api.knob import setting_text
from holdsup._errors import HoldsupError
from holdsup._protocol.arm import ArmState, with_count
from holdsup._protocol.interim import Watcher
from holdsup._protocol.metering import MeteredRunner
from holdsup._protocol.race import Race, Standing
from holdsup._protocol.rules import MOST_STEP_MULTIPLIER
from holdsup._protocol.scores import mostly_diverged
from holdsup._protocol.speed_up import speed_up
from holdsup._protocol.trial import ArmSpec, Request, Runner, StudySpec, Trial
from holdsup._protocol.verdict import owed_step_multiplier
from holdsup._report import Arm, CheckResult, Comparison, ReportWarning, Role, SpeedUp, Spending
from holdsup._text import number

_FEWEST_FOR_A_RIVAL = 12  # runs
_RIVALS = {"control": "a control without its mechanism", "equal_cost": "which costs as many FLOPs"}


@dataclass(frozen=True)
class StudyResult:
    comparisons: Sequence[Comparison] = ()
    arms: Sequence[Arm] = ()
    signature: Sequence[CheckResult] = ()
    warnings: Sequence[ReportWarning] = ()
    runs: int | None = None
    spending: Spending | None = None
    speed_up: SpeedUp | None = None


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """The tuner's regressions are small, and idle BLAS threads would spin on the workers' cores."""
    with threadpool_limits(1, user_api="blas"):
        yield


@_on_one_thread()
def study(spec: StudySpec, given: Runner, watcher: Watcher | None = None) -> StudyResult:
    """`watcher` is told how the study stands before each round of runs."""
    runner, counts = MeteredRunner(given, watcher), int(spec.counts_flops)
    baseline = ArmState(spec.baseline, spec)
    idea = ArmState(spec.idea, spec, baseline)
    limit = spec.budget.runs - spec.reserved_runs - 2 * counts
    verb = "Tuning and comparing" if spec.baseline.knobs or spec.idea.knobs else "Comparing"
    runner.begin(f"{verb} {spec.idea.name} and {spec.baseline.name}", limit)
    race = Race(idea, baseline, spec.criteria[0].role, spec, runner)
    first = race.run(limit)
    race.tell("checks", first)
    has_ever_finished = first.rival.tuning and first.rival.tuning.score is not None
    if mostly_diverged(first.comparison.baseline_scores) and not has_ever_finished:
        raise HoldsupError(_no_baseline(first))
    comparisons = sorted(first.comparisons, key=lambda c: c.role != "main")
    main = comparisons[0]
    arms = _counted([(spec.baseline, first.rival), (spec.idea, first.idea)], spec, runner)
    warnings = [*baseline.tuner.warnings(), *idea.tuner.warnings()]

    owed, unraced = _owed_rivals(spec, main, arms), []
    for index, arm in enumerate(owed):
        share = (spec.budget.runs - runner.runs) // (len(owed) - index)
        if share < _FEWEST_FOR_A_RIVAL or arm.step_multiplier > MOST_STEP_MULTIPLIER:
            unraced.append(Arm(name=arm.name, role=arm.role))
            continue
        rival = ArmState(arm, spec, baseline)
        role: Role = "control" if arm.role == "control" else "equal_cost"
        runner.begin(f"Checking that the idea also beats {arm.name}, {_RIVALS[role]}", share)
        standing = Race(idea, rival, role, spec, runner).run(runner.runs + share - counts)
        if standing.idea.knobs != first.idea.knobs:
            standing.comparison.idea_knobs = standing.idea.knobs
        comparisons.append(standing.comparison)
        arms += _counted([(arm, standing.rival)], spec, runner)
        warnings += rival.tuner.warnings()
        race.tell("checks", first)

    faster = None
    if spec.measures_speed_up and main.effect == "helps":
        faster = speed_up(main, baseline, spec, runner, spec.budget.runs - runner.runs)
    spending = runner.spending(counting=2 * counts)
    return StudyResult(
        comparisons, [*arms, *unraced], first.signature, warnings, runner.runs, spending, faster
    )


def _owed_rivals(spec: StudySpec, main: Comparison, arms: Sequence[Arm]) -> list[ArmSpec]:
    """The arms that a winning idea must also beat: the baseline at equal cost, and its controls."""
    protocol = spec.rules.protocol
    owed = list(spec.controls) if protocol.runs_controls and main.effect == "helps" else []
    if ratio := owed_step_multiplier(protocol, main, arms):
        name = f"{spec.baseline.name} at {number(ratio, 3)}× steps"
        longer = replace(
            spec.baseline, name=name, role="equal_cost", step_multiplier=ratio, start={}
        )
        owed.insert(0, longer)
    return owed


def _counted(arms: Sequence[tuple[ArmSpec, Arm]], spec: StudySpec, runner: Runner) -> list[Arm]:
    """The arms with their FLOPs. Like a tuning trial, a counted run records no curve."""
    if not spec.counts_flops:
        return [summary for _, summary in arms]
    seed = spec.rules.evaluation_seeds[0]
    counts = runner.count([Request(arm, [Trial(x.knobs, seed, "tuning")]) for arm, x in arms])
    return [with_count(x, count) for (_, x), count in zip(arms, counts, strict=True)]


def _no_baseline(standing: Standing) -> str:
    main, knobs = standing.comparison, standing.rival.knobs
    setting = f" at {setting_text(knobs)}" if knobs else ""
    return (
        f"There is no verdict: {main.baseline_scores.count(None)} of {main.n_baseline} runs of "
        f"{main.baseline}{setting} ended in NaN or infinity, so the idea has nothing to beat. "
        "Look for NaN in the data, or for a mistake in the baseline."
    )
