"""A study's budget: how its runs are shared between tuning, the race and the tests of a win."""

from itertools import count

from holdsup._errors import HoldsupError
from holdsup._protocol.rules import DEFAULT_SEEDS, FIRST_LOOK
from holdsup._protocol.trial import ArmSpec
from holdsup._report import Budget

FEWEST_TUNING = 8
PROGRAM_BUDGET = 300
"""For a user's program, of whose cost nothing is known."""
AMPLE_BUDGET = 6000
"""Enough to tune the standard recipe in full, race 512 pairs, and test a win."""
STABLE_SEEDS = 32
"""On so many, a blow-up on one seed in ten escapes 1 time in 29."""

_IDEA_SHARE, _STABILITY_SHARE = 0.32, 0.04  # of what the race leaves; the baseline gets the rest
_MOST_STABILITY = 64  # with 8 pairs, a blow-up on one seed in ten escapes 1 time in 2,000
_CHEAP_FLOPS, _FLOPS_A_STEP, _LEAST_DEFAULT = 2e8, 5e5, 40


def _terms(knobs: int) -> int:
    """Of the surface through so many knobs."""
    return knobs * (knobs + 5) // 2


def ample_trials(knobs: int) -> int:
    """With fewer, what tuning leaves on the table is large enough to let decoys win."""
    return 64 * _terms(knobs)


def own_knobs(arm: ArmSpec) -> int:
    """How many follow its first that are not the recipe's, and so have no trusted value."""
    return sum(name not in arm.recipe_knobs for name in [*arm.knobs][1:])


def affordable_knobs(trials: int, own: int = 0) -> int:
    """The rate and an arm's `own` knobs are worth tuning on fewer trials than the recipe's are."""
    return next(
        knobs
        for knobs in range(1, trials + 2)
        if (2 if knobs <= own else 3) * _terms(knobs + 1) > trials
    )


def suitable_budget(flops: float, steps: int) -> int:
    """For a track that states none. Runs that cost 100 times more get a tenth as many."""
    runs = AMPLE_BUDGET * (_CHEAP_FLOPS / (flops + _FLOPS_A_STEP * steps)) ** 0.5
    return min(max(int(float(f"{runs:.1g}")), _LEAST_DEFAULT), AMPLE_BUDGET)


def share_out(
    runs: int | None,
    most_pairs: int | None,
    *,
    default: int,
    tunes: bool,
    counting: int = 0,
    own: int = 0,
) -> Budget:
    """`counting` runs go to counting FLOPs. The baseline's `own` knobs must all be tuned."""

    def suffices(budget: Budget) -> bool:
        return not own or affordable_knobs(budget.baseline_tuning, own) > own

    if suffices(budget := _shares(runs, most_pairs, default, tunes, counting)):
        return budget
    larger = count(10 * ((runs or default) // 10 + 1), 10)
    if runs is None:
        return next(
            filter(suffices, (_shares(None, most_pairs, n, tunes, counting) for n in larger))
        )
    needed = next(n for n in larger if suffices(_shares(n, most_pairs, n, tunes, counting)))
    raise HoldsupError(
        f"A budget of {runs} runs cannot tune {own + 1} knobs of the baseline, so no idea could "
        f"win. Give --budget {needed} or more, or fix some of them."
    )


def _shares(
    runs: int | None, most_pairs: int | None, default: int, tunes: bool, counting: int
) -> Budget:
    """Tuning depends only on what the race leaves.

    So a study that is given more pairs, and twice as many more runs, keeps its settings and all its
    runs; and every idea meets the same baseline.
    """
    total, fewest = default if runs is None else runs, 2 * FEWEST_TUNING * tunes
    needed = fewest + counting + 2 * (most_pairs if runs and most_pairs else FIRST_LOOK)
    if total < needed:
        aim = f"for {most_pairs} pairs" if runs and most_pairs else "to decide anything"
        raise HoldsupError(
            f"A budget of {total} runs is too small {aim}. Give --budget {needed} or more."
        )
    room = (total - fewest - counting) // 2
    pairs = min(max(int(0.8 * total**0.75), FIRST_LOOK) if tunes else room, room, DEFAULT_SEEDS)
    if most_pairs and runs is None:  # the default makes way, and tuning stays as it is
        total, pairs = total + 2 * (most_pairs - pairs), most_pairs
    elif most_pairs:
        pairs = most_pairs
    left = (total - counting - 2 * pairs) * tunes
    idea = max(int(_IDEA_SHARE * left), FEWEST_TUNING * tunes)
    stability = min(int(_STABILITY_SHARE * left), _MOST_STABILITY)
    stability *= stability >= FIRST_LOOK
    return Budget(
        runs=total,
        baseline_tuning=left - idea - 2 * stability,
        idea_tuning=idea,
        stability=stability,
        pairs=pairs,
    )


def fixed_budget(runs: int | None, pairs: int, tuning: int, counting: int) -> Budget:
    """For a protocol that always takes the same runs."""
    needed = 2 * (tuning + pairs) + counting
    if runs is not None and runs < needed:
        raise HoldsupError(f"This protocol takes {needed} runs. Give --budget {needed}, or none.")
    return Budget(runs=needed, baseline_tuning=tuning, idea_tuning=tuning, stability=0, pairs=pairs)


def stability_runs(budget: Budget, pairs: int) -> int:
    """For a win on so many pairs. An early one also gets the runs of pairs that it did not need."""
    # A smaller budget needs them all for the race at equal cost, and for controls.
    return max(budget.stability, (STABLE_SEEDS - pairs) * (budget.pairs >= STABLE_SEEDS))


def budget_for(budget: Budget, pairs: int) -> int:
    """The runs with which a study goes on to so many pairs, and keeps its tuning."""
    return budget.runs + 2 * (pairs - budget.pairs)
