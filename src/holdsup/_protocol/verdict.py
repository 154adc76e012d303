"""The verdict, as a pure function of a study's checks and comparisons."""

from collections import defaultdict
from collections.abc import Sequence

from holdsup._report import Arm, CheckResult, Comparison, Gate, Mechanism, Verdict

WINS: tuple[Verdict, ...] = ("holds_up", "helps")
FREE_COST = 1.1  # up to this many times the baseline's FLOPs, an idea owes no equal-cost race
SIGNATURE_SEEDS = 8
SIGNATURE_SHARE = 0.75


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


def uncounted_work(arms: Sequence[Arm]) -> list[str]:
    """Operations of unknown cost that the idea runs and the baseline does not."""
    ops = {arm.role: set(arm.cost.uncounted) for arm in arms if arm.cost}
    return sorted(ops.get("idea", set()) - ops.get("baseline", set()))


def verdict_of(
    gate: Gate, mechanism: Mechanism, comparisons: Sequence[Comparison], arms: Sequence[Arm]
) -> Verdict:
    if gate == "failed":
        return "gate_failed"
    if comparisons[0].effect != "helps":
        return comparisons[0].effect
    equal_cost = [c.effect for c in comparisons if c.role == "equal_cost"]
    if uncounted_work(arms) or any(effect != "helps" for effect in equal_cost):
        return "helps_at_a_cost"
    controls = {c.effect for c in comparisons if c.role == "control"}
    return "holds_up" if mechanism == "confirmed" and controls == {"helps"} else "helps"
