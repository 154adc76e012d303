"""The title, the summary and the next step of a report from `compare`."""

from collections import Counter
from collections.abc import Sequence

from holdsup._protocol.judge import surplus_divergences
from holdsup._protocol.rules import LEVEL
from holdsup._report import Comparison, ReportWarning
from holdsup._stats import FEWEST_FOR_SIGN_FLIP, FEWEST_RUNS
from holdsup._text import listed, number, plural
from holdsup._view.comparison import (
    ComparisonView,
)
from holdsup._view.warnings import comparison_warnings

_VERBS = {
    "helps": "helps",
    "hurts": "hurts",
    "no_gain": "shows no gain",
    "inconclusive": "is inconclusive",
}


def title(comparisons: Sequence[Comparison]) -> str:
    ideas = list(dict.fromkeys(c.idea for c in comparisons))
    return f"{listed(ideas, 4)} against {comparisons[0].baseline}"


def sentence(comparisons: Sequence[Comparison]) -> str:
    first = comparisons[0]
    scope = ""
    if first.over_tasks:
        scope = " This is about tasks like these, and not about any one of them."
    if first.trials and max(max(c.n_baseline, c.n_idea) for c in comparisons) == 1:
        return (
            f"There is no verdict: each arm had a single search, and the best of its "
            f"{plural(first.trials, 'trial')} may be luck."
        )
    if first.trials:
        scope += f" This verdict is for searches of {plural(first.trials, 'trial')}."
    if len(comparisons) == 1:
        return f"{ComparisonView(first).finding(first.idea, first.baseline)}.{scope}"
    parts = [f"{idea} {outcome}" for idea, outcome in outcomes(comparisons).items()]
    more = f"; and {len(parts) - 8} more arms" if len(parts) > 8 else ""
    return (
        f"On {first.metric} against {first.baseline}, with Holm's correction: "
        f"{'; '.join(parts[:8])}{more}.{scope}"
    )


def outcomes(comparisons: Sequence[Comparison]) -> dict[str, str]:
    """Each arm's outcome, as "helps" or "helps on 2 tasks and hurts on 1 task"."""
    effects: dict[str, Counter[str]] = {}
    for c in comparisons:
        effects.setdefault(c.idea, Counter())[c.effect] += 1
    by_task = comparisons[0].task is not None
    return {idea: _outcome(counts, by_task) for idea, counts in effects.items()}


def _outcome(counts: Counter[str], by_task: bool) -> str:
    if not by_task:
        return _VERBS[next(iter(counts))]
    parts = [f"{verb} on {plural(counts[x], 'task')}" for x, verb in _VERBS.items() if counts[x]]
    return " and ".join(parts)


def next_step(comparisons: Sequence[Comparison]) -> str | None:
    """What would settle the comparisons that are still open."""
    steps, first = [], comparisons[0]
    unit, pairs = ("task", "tasks") if first.over_tasks else ("seed", "paired seeds")
    runs = "searches per arm" if first.trials else "runs per arm"
    diverging = [
        c for c in comparisons if c.effect == "inconclusive" and surplus_divergences(c) > 0
    ]
    if needs := [c for c in comparisons if c.seeds_needed and c not in diverging]:
        counts = [
            f"{c.seeds_needed:,} {pairs if c.paired else runs}"
            + (f" for {c.idea}{ComparisonView(c).on_task}" if len(comparisons) > 1 else "")
            for c in needs
        ]
        steps.append(
            f"If the gap stays as it is, a verdict needs a total of about {listed(counts, 6)}. "
            f"Choose the total before you run more: testing after each new {unit} makes false "
            "wins likelier."
        )
    limits = {c.limited_by for c in comparisons}
    if any(c.limited_by == "seeds" and not (c.margin or c.by_ranks) for c in comparisons):
        steps.append("The outcome no_gain needs a --margin: the smallest gain that matters.")
    if "runs" in limits and first.over_tasks:
        steps.append(f"Score each arm on at least {FEWEST_FOR_SIGN_FLIP} tasks, for an exact test.")
    elif "runs" in limits and first.trials:
        steps.append(
            f"Repeat each search at least {FEWEST_RUNS} times, and give --search with the column "
            "that tells them apart. Or let holdsup script tune each arm, and race the chosen "
            "settings on fresh seeds. If the rows are no trials, but repeats, give --pool with the "
            "settings in which they differ."
        )
    elif "runs" in limits:
        steps.append(
            f"Run each arm at least {FEWEST_RUNS} times; {FEWEST_FOR_SIGN_FLIP} shared seeds allow "
            "an exact test."
        )
    if "steps" in limits:
        steps.append(
            "Give --at last to judge each run at its own end, or --at with the step that matters."
        )
    if "lost" in limits:
        steps.append(
            "Run the lost seeds again. If they were lost for a cause outside the run, such as "
            "pre-emption, give --ignore-lost."
        )
    if diverging or "divergence" in limits:
        steps.append("Find out why runs diverge: more seeds will not settle that.")
    return " ".join(steps) or None


def doubts(c: Comparison) -> list[ReportWarning]:
    found = comparison_warnings(c)
    if c.effect in ("helps", "hurts") and (c.p_permutation or 0) > LEVEL:
        message = (
            f"{ComparisonView(c).arms}: the permutation "
            f"test gives p = {number(c.p_permutation, 2)}, so this effect rests on Welch's "
            "assumption that scores are normal."
        )
        found.append(ReportWarning(code="normality_assumed", message=message))
    return found
