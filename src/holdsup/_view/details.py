"""The details of a study in words: its settings, its protocol, and what became of a claim."""

from collections.abc import Iterator

from holdsup._api.knob import setting_text
from holdsup._legacy.reports import recipe_of
from holdsup._protocol.facts import other_baseline
from holdsup._protocol.judge import is_met
from holdsup._protocol.rules import PROTOCOLS
from holdsup._report import (
    Arm,
    Band,
    Comparison,
    Design,
    Failures,
    Report,
    Spending,
    by_role,
    guards_of,
    main_of,
)
from holdsup._text import listed, number, plural
from holdsup._view.comparison import UNESTABLISHED
from holdsup._view.wording import amount, commit, direction


def settings(report: Report) -> Iterator[tuple[str, str]]:
    """Labelled lines on each arm's commit and on the knob values that tuning chose for it."""
    yield from _commits(report)
    arms = by_role(report.arms)
    baseline_knobs = arms["baseline"].knobs if "baseline" in arms else {}
    for role, arm in arms.items():
        if not arm.sweep:
            continue
        inherited, unread = arm.tuning.inherited if arm.tuning else [], ignored(arm)
        kept = [name for name in inherited if name not in unread]
        own = {k: x for k, x in arm.knobs.items() if k not in (*unread, *kept)}
        parts = [setting_text(own)] if own else []
        if kept and baseline_knobs:
            parts.append(f"{'the other' if own else 'all'} knobs at the baseline's values")
        if unread:
            parts.append(f"ignores {listed(unread)}")
        trials = plural(arm.tuning.trials, "trial") if arm.tuning else f"best of {len(arm.sweep)}"
        yield role.capitalize(), "; ".join(parts) + ("" if report.spending else f" ({trials})")


def ignored(arm: Arm) -> list[str]:
    """The knobs that an arm's code never read, or that tuning showed to change nothing."""
    idle = arm.tuning.unread if arm.tuning else []
    read = arm.training.values if arm.training else arm.knobs
    return [name for name in arm.knobs if name in idle or name not in read]


def effort(report: Report) -> Iterator[tuple[str, str]]:
    """Labelled lines on how sure the tuning is, where the runs went, and a win's stability."""
    main, design = main_of(report.comparisons), report.design
    if not (main and design and design.budget and report.spending):
        return
    tuned = next((c for c in report.comparisons if c.metric == design.tuned_for), main)
    if design.tuned_on and not PROTOCOLS[design.protocol].caveat and tuned.delta is not None:
        subject = f"for {tuned.metric}, " if design.guards else ""
        yield "Tuning", subject + _regrets(tuned)
    purposes = _purposes(report, report.spending, main)
    yield "Runs", f"{report.runs:,} of at most {design.budget.runs:,}: {purposes}"
    if failures := "; ".join(_failures(report)):
        yield "Failures", failures
    if is_a_win(report) and None not in main.idea_scores and not main.runoff_diverged[1]:
        where = ", at or near its chosen setting" if by_role(report.arms)["idea"].knobs else ""
        yield "Stability", f"the idea diverged on none of {seeds_run(report, main):,} seeds{where}"


def _purposes(report: Report, spent: Spending, main: Comparison) -> str:
    parts = {
        "tuning the baseline": spent.baseline_tuning,
        "tuning the idea": spent.idea_tuning,
        "comparing them" if spent.baseline_tuning else "comparing idea and baseline": spent.race,
        "counting FLOPs": spent.counting,
        "checking the win": spent.testing_a_win,
    }
    text = ", ".join(f"{runs:,} {purpose}" for purpose, runs in parts.items() if runs)
    if spent.race == report.runs:
        text = "all comparing idea and baseline"
    if report.ablation and report.ablation.runs:
        text += f"; and {report.ablation.runs:,} more for the ablation"
    used = main.n_baseline + main.n_idea
    if used < spent.race and (spent.baseline_tuning or spent.idea_tuning):
        text += (
            f". Of the comparison runs, {spent.race - used:,} do not count, as tuning later chose "
            "another setting."
        )
    return text


def is_a_win(report: Report) -> bool:
    """Whether the idea did what was asked of it against the baseline, and its guards held."""
    main = main_of(report.comparisons)
    return bool(main and is_met(main) and all(map(is_met, guards_of(report.comparisons))))


def _failures(report: Report) -> Iterator[str]:
    for role, arm in by_role(report.arms).items():
        counts = arm.failures or Failures()
        if counts.passing:
            yield f"{plural(counts.passing, 'attempt')} of the {role} failed, and passed on a retry"
        if counts.lasting:
            runs = plural(counts.lasting, "run")
            yield f"{runs} of the {role} failed on every retry (counted as diverged)"


def failure_rates(report: Report) -> str:
    baseline, idea = (by_role(report.arms)[role].failures for role in ("baseline", "idea"))
    assert baseline and idea
    return (
        f"it fails more often: in {idea.passing:,} of {idea.attempts:,} attempts, against "
        f"{baseline.passing:,} of {baseline.attempts:,}"
    )


def _regrets(main: Comparison) -> str:
    if main.regret == (0, 0) and main.baseline_scores == main.idea_scores:
        return (
            "the arms scored the same at every setting tried, so more tuning would help both alike."
        )
    baseline, idea = (
        "an unknown amount" if x is None else f"at most {amount(x, main, signed=False)}"
        for x in main.regret
    )
    is_widened = main.interval and None not in main.regret
    allowed = " The interval is widened to allow for these gains." if is_widened else ""
    return (
        f"more tuning could improve the baseline by {baseline}, and the idea by {idea} "
        f"(95% bounds).{allowed}"
    )


def seeds_run(report: Report, main: Comparison) -> int:
    """On how many seeds the idea ran at its chosen setting, or near it."""
    tuning = by_role(report.arms)["idea"].tuning
    return main.n_idea + (len(tuning.stability) + tuning.stable_seeds if tuning else 0)


def _commits(report: Report) -> Iterator[tuple[str, str]]:
    """The commit of each arm, unless both arms ran in the working tree."""
    sources = {role: arm.source for role, arm in by_role(report.arms).items() if arm.source}
    if any(source.commit for source in sources.values()):
        yield from ((role.capitalize(), commit(source)) for role, source in sources.items())


def rules_of(design: Design) -> str:
    return f"{design.protocol} (the name of holdsup's rules), revision {design.revision}"


def protocol(report: Report, design: Design) -> str:
    """The rules, the recipe and the score that tuning used."""
    parts = [rules_of(design)]
    if recipe := recipe_of(report, design):
        parts.append(f"{recipe} recipe")
    if name := other_baseline(report):
        parts.append(f"against {name}, not the standard baseline")
    if design.tuned_on:
        parts.append(f"tuned on {design.tuned_on} ({direction(design.tuning_higher_is_better)})")
    if design.ideas > 1:
        parts.append(f"corrected for {design.ideas} ideas")
    if design.budget and report.runs and not report.spending:
        parts.append(f"{report.runs:,} of {design.budget.runs:,} runs")
    return "; ".join(parts)


def adjustments(report: Report) -> str:
    """What the intervals and p-values were adjusted for, as "repeated looks at the scores"."""
    ideas = max(study.design.ideas if study.design else 1 for study in report.studies or [report])
    reasons = []
    if any(c.looks > 1 for c in report.comparisons):
        reasons.append("repeated looks at the scores")
    if ideas > 1:
        reasons.append(plural(ideas, "idea"))
    return " and ".join(reasons)


def on_claim(report: Report) -> tuple[str, str] | None:
    """Whether the verdict bears out an author's or agent's claim, as a style class and in words.

    An audit only checks a report's arithmetic, so it never says that holdsup agrees.
    """
    if not report.claim or report.claim.worked is None:
        return None
    agrees, is_audit = report.claim.agrees, report.kind == "audit"
    if is_audit and agrees is False:
        return "failed", "its own scores do not bear that out"
    if report.verdict == "inconclusive":
        return "inconclusive", "the study does not settle it"
    if is_audit and report.unestablished:
        return "caution", f"the win is {UNESTABLISHED}"
    if agrees is None:
        return None
    if is_audit:
        return "absent", "follows from its own scores"
    return ("passed", "holdsup agrees") if agrees else ("failed", "holdsup disagrees")


def tuning_curve(band: Band) -> str:
    """A search's best score after 1, 2, 4... trials, and after its last."""
    last = len(band.steps) - 1
    shown = sorted({*(2**k - 1 for k in range(last.bit_length())), last})
    points = (f"{number(band.mean[k])} after {band.steps[k]:,.0f}" for k in shown)
    return f"{band.arm}{f' on {band.task}' if band.task else ''}: {', '.join(points)} trials"
