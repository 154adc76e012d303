"""The verdict, as a pure function of a study's checks and comparisons."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from holdsup import _stats as stats
from holdsup._protocol.facts import is_program
from holdsup._protocol.judge import is_met
from holdsup._protocol.rules import (
    MOST_STEP_MULTIPLIER,
    SIGNATURE_SEEDS,
    SIGNATURE_SHARE,
    WINS,
    Protocol,
)
from holdsup._report import (
    Arm,
    CheckResult,
    Comparison,
    Gate,
    Mechanism,
    Report,
    ReportWarning,
    Verdict,
    by_role,
    guards_of,
    main_of,
)

_SLOWER, _NOTICEABLE_SECONDS = 1.25, 0.1
_CLEARLY, _PERHAPS = 0.02, 0.25  # p-values below which an idea fails more often


def gate_of(checks: Sequence[CheckResult]) -> Gate:
    if not checks:
        return "absent"
    return "passed" if all(check.passed for check in checks) else "failed"


def tally(signature: Sequence[CheckResult]) -> dict[str, tuple[int, int]]:
    """For each check of a signature, on how many seeds it passed and was measured."""
    passed: dict[str, dict[int | None, bool]] = defaultdict(dict)
    for check in signature:
        passed[check.name][check.seed] = check.passed and passed[check.name].get(check.seed, True)
    return {name: (sum(seeds.values()), len(seeds)) for name, seeds in passed.items()}


def mechanism_of(signature: Sequence[CheckResult]) -> Mechanism:
    if not signature:
        return "absent"
    confirmed = all(
        measured >= SIGNATURE_SEEDS and passed >= SIGNATURE_SHARE * measured
        for passed, measured in tally(signature).values()
    )
    return "confirmed" if confirmed else "not_confirmed"


def cost_ratio(arms: Sequence[Arm]) -> float | None:
    """The idea's FLOPs over the baseline's, where both were counted."""
    flops = {arm.role: arm.cost.flops for arm in arms if arm.cost and arm.cost.flops}
    return flops["idea"] / flops["baseline"] if {"idea", "baseline"} <= flops.keys() else None


def slowdown(arms: Sequence[Arm]) -> float | None:
    """How many times the baseline's wall time a program's idea takes, if that is clearly more."""
    times = {arm.role: arm.cost.paired_seconds for arm in arms if arm.cost}
    pairs = list(zip(times.get("baseline", ()), times.get("idea", ()), strict=False))
    if not pairs or median(idea - _SLOWER * base for base, idea in pairs) <= _NOTICEABLE_SECONDS:
        return None
    return median(idea / max(base, 1e-9) for base, idea in pairs)


def fails_more(arms: Sequence[Arm]) -> bool:
    """Whether clearly more of the idea's attempts failed, among the runs that did finish."""
    return _p_of_failures(arms) < _CLEARLY


def may_fail_more(arms: Sequence[Arm]) -> bool:
    return _CLEARLY <= _p_of_failures(arms) < _PERHAPS


def _p_of_failures(arms: Sequence[Arm]) -> float:
    found = {role: arm.failures for role, arm in by_role(arms).items() if arm.failures}
    if len(found) < 2:
        return 1.0
    baseline, idea = found["baseline"], found["idea"]
    return stats.fisher_p(idea.passing, idea.attempts, baseline.passing, baseline.attempts)


def uncounted_work(arms: Sequence[Arm]) -> list[str]:
    """Operations of unknown cost that the idea runs and the baseline does not."""
    ops = {arm.role: set(arm.cost.uncounted) for arm in arms if arm.cost}
    return sorted(ops.get("idea", set()) - ops.get("baseline", set()))


def unraced(arms: Sequence[Arm]) -> list[Arm]:
    """The further rivals that a win called for, but for which the budget left no runs."""
    return [arm for arm in arms if arm.role in ("control", "equal_cost") and arm.cost is None]


def ignored_knobs(arms: Sequence[Arm]) -> list[str]:
    """Knobs that matter to the baseline, and make no difference to the idea."""
    tuned = {role: arm.tuning for role, arm in by_role(arms).items() if arm.tuning}
    if len(tuned) < 2:
        return []
    unread = tuned["idea"].unread
    return [name for name in tuned["baseline"].gains_from if name in unread]


def owed_step_multiplier(protocol: Protocol, main: Comparison, arms: Sequence[Arm]) -> float | None:
    """The baseline's step multiplier at equal cost, or None if the idea owes no such comparison."""
    if main.effect != "helps" or (cost_ratio(arms) or 1.0) <= protocol.free_cost:
        return None
    baseline, idea = (by_role(arms)[role].cost for role in ("baseline", "idea"))
    assert baseline and baseline.flops and idea and idea.flops
    # More steps do not make the baseline's predictions dearer.
    training = baseline.flops - baseline.prediction_flops
    return (idea.flops - baseline.prediction_flops) / (training or baseline.flops)


def is_too_dear_to_race(protocol: Protocol, main: Comparison, arms: Sequence[Arm]) -> bool:
    return (owed_step_multiplier(protocol, main, arms) or 1.0) > MOST_STEP_MULTIPLIER


def verdict_of(
    protocol: Protocol,
    gate: Gate,
    mechanism: Mechanism,
    comparisons: Sequence[Comparison],
    arms: Sequence[Arm],
    warnings: Sequence[ReportWarning] = (),
) -> Verdict:
    """The verdict. A comparison that is owed, but missing from `comparisons`, counts as not won."""
    if gate == "failed" or (main := main_of(comparisons)) is None:
        return "gate_failed"
    guards = guards_of(comparisons)
    if any(guard.effect == "hurts" for guard in guards):
        return "hurts"
    if is_met(main) and (fails_more(arms) or not all(map(is_met, guards))):
        return "inconclusive"
    if main.effect != "helps":
        return main.effect
    limits = {warning.at_best for warning in warnings}
    if "inconclusive" in limits:
        return "inconclusive"
    equal_cost = {c.effect for c in comparisons if c.role == "equal_cost"}
    owed = equal_cost or owed_step_multiplier(protocol, main, arms)
    if uncounted_work(arms) or slowdown(arms) or (owed and equal_cost != {"helps"}):
        return "helps_at_a_cost"
    effects = {c.baseline: c.effect for c in comparisons if c.role == "control"}
    controls = {effects.get(arm.name) for arm in arms if arm.role == "control"}
    beaten = controls.union(effects.values()) == {"helps"} and "helps" not in limits
    return "holds_up" if mechanism == "confirmed" and beaten else "helps"


def met_weaker_baseline(report: Report) -> bool:
    """Whether an idea's baseline lacked the fully tuned standard recipe.

    The question does not arise for a user's program, which brings its own baseline.
    """
    if report.design is None or is_program(report):
        return False
    tunings = (arm.tuning for arm in report.arms if arm.role == "baseline" and arm.tuning)
    return report.design.recipe != "standard" or any(tuning.untuned for tuning in tunings)


def agrees(worked: bool | None, verdict: Verdict | None) -> bool | None:
    """Whether a verdict bears out a claim. None if there is no claim, or no decision."""
    return None if worked is None or verdict == "inconclusive" else worked == (verdict in WINS)
