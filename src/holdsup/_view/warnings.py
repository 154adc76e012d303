"""The warnings that go with a study or a comparison."""

import math
from collections.abc import Iterator, Sequence

from holdsup import _stats as stats
from holdsup._protocol.judge import counted_scores
from holdsup._protocol.rules import NORMAL_BELOW, Protocol
from holdsup._protocol.verdict import ignored_knobs, unraced
from holdsup._report import Comparison, Report, ReportWarning, by_role
from holdsup._text import listed
from holdsup._view.comparison import (
    ComparisonView,
)
from holdsup._view.details import ignored, is_a_win, seeds_run

_STABLE_SEEDS = 32


def score_warnings(comparisons: Sequence[Comparison]) -> list[ReportWarning]:
    """Of several comparisons. A guard has the same runs as the metric, and repeats no warning."""
    found = (warning for c in comparisons for warning in comparison_warnings(c))
    return list({warning.message: warning for warning in found}.values())


def comparison_warnings(comparison: Comparison) -> list[ReportWarning]:
    """What a reader should know about the scores behind a comparison."""
    c, found = comparison, []

    def warn(code: str, message: str) -> None:
        found.append(ReportWarning(code=code, message=f"{ComparisonView(c).arms}: {message}"))

    lost = c.baseline_scores.count(None), c.idea_scores.count(None)
    if any(lost):
        counted = "" if c.delta is None else " Each counts as the worst finite score."
        warn(
            "diverged",
            f"{lost[1]} of {c.n_idea} runs of {c.idea} and {lost[0]} of {c.n_baseline} of "
            f"{c.baseline} ended in NaN or infinity.{counted}",
        )
    if any(c.runoff_diverged):
        warn(
            "diverged",
            f"on tuning seeds, {c.idea} ended in NaN or infinity {c.runoff_diverged[1]} times "
            f"and {c.baseline} {c.runoff_diverged[0]}, at its chosen rate or lower ones.",
        )
    if c.limited_by == "runs" and not c.trials:
        warn("too_few_runs", f"a test needs at least {stats.FEWEST_RUNS} runs in each arm.")
    if c.test == "paired_t" and c.n_idea <= stats.MOST_FOR_SIGN_FLIP:
        warn(
            "normality_assumed",
            f"with only {c.n_idea} pairs, holdsup used the paired t test, which assumes that the "
            "differences are normally distributed.",
        )
    if c.test == "skewed_t" and c.n_idea < NORMAL_BELOW and c.effect != "inconclusive":
        warn(
            "normality_assumed",
            f"{c.n_idea} pairs of runs are too few to reveal a rare outlier. The verdict assumes "
            "that the noise between seeds is about normal.",
        )
    if c.paired and c.test not in (None, "skewed_t", "sign"):
        baseline, idea = counted_scores(c)
        if stats.is_skewed(idea - baseline):
            warn(
                "skewed",
                "the differences are lopsided, with a few seeds far out on one side. The "
                "p-value assumes symmetry, and may be too small.",
            )
    return found


def study_warnings(
    report: Report, protocol: Protocol, main: Comparison | None
) -> Iterator[ReportWarning]:
    if protocol.caveat:
        message = f"the {protocol.name} protocol {protocol.caveat}"
        yield ReportWarning(code=f"{protocol.name}_protocol", message=message)
    if main is None:
        return
    if main.idea_mean is not None and main.baseline_scores == main.idea_scores:
        message = "the idea scored exactly as the baseline on every seed."
        message += "" if main.asks_no_worse else " Does it change anything?"
        yield ReportWarning(code="no_change", message=message)
    yield from _tuning_warnings(report, main)
    seeds = seeds_run(report, main)
    if is_a_win(report) and seeds < _STABLE_SEEDS and not protocol.caveat:
        tuning = ", tuning included" if seeds > main.n_idea else ""
        message = (
            f"the idea ran on only {seeds} seeds{tuning}. If it diverged on one seed in ten, "
            f"the chance of missing that would be {0.9**seeds:.0%}."
        )
        yield ReportWarning(code="stability_untested", message=message)
    if uncounted := sorted({op for arm in report.arms if arm.cost for op in arm.cost.uncounted}):
        message = f"the FLOPs of {', '.join(uncounted)} are unknown, so the cost is understated."
        yield ReportWarning(code="cost_uncounted", message=message)
    for control in (c for c in report.comparisons if c.role == "control"):
        yield from _control_warnings(control, main)


def _control_warnings(control: Comparison, main: Comparison) -> Iterator[ReportWarning]:
    """Beating a control shows the cause only if the control could have won."""
    pairs = zip(control.baseline_scores, main.baseline_scores, strict=False)
    if all(a == b or (a and b and math.isclose(a, b, rel_tol=1e-5)) for a, b in pairs):
        message = f"the control {control.baseline} scored as the baseline does on every seed."
        yield ReportWarning(
            code="control_is_baseline", message=f"{message} It rules nothing out.", at_best="helps"
        )
    gap, gain = abs(control.delta or 0), abs(main.delta or 0)
    if control.effect == main.effect == "helps" and gap > 2 * gain + main.margin:
        message = f"{control.baseline} is far worse than the baseline; beating it shows little."
        yield ReportWarning(code="weak_control", message=message, at_best="helps")


def _tuning_warnings(report: Report, main: Comparison) -> Iterator[ReportWarning]:
    left: dict[str, list[str]] = {}
    for arm in report.arms:
        untuned = [x for x in arm.tuning.untuned if x not in ignored(arm)] if arm.tuning else []
        if untuned and not main.race:
            left.setdefault(listed(untuned), []).append(arm.name)
    if left:
        parts = (f"{knobs} of {' and '.join(arms)}" for knobs, arms in left.items())
        yield ReportWarning(
            code="knobs_untuned",
            message=f"the budget ran out before these knobs were tuned: {'; '.join(parts)}.",
        )
    if main.effect != "helps" and (missed := ignored_knobs(report.arms)):
        message = (
            f"the baseline gains from {listed(missed)}, which the idea ignores. To use them, read "
            "`self.recipe` and `self.weight_decay`, or build on `super()`."
        )
        yield ReportWarning(code="recipe_ignored", message=message)


def unequal_tuning(report: Report) -> Iterator[ReportWarning]:
    idea = by_role(report.arms).get("idea")
    if idea is None or not idea.sweep:
        return
    for rival in report.arms:
        if not rival.sweep and rival not in unraced(report.arms):
            message = f"{rival.name} has no knob to tune, and {idea.name} has. Give it some."
            yield ReportWarning(code="unequal_tuning", message=message, at_best="helps")
