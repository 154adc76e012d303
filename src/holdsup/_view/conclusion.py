"""From a study's findings to its report: the verdict, its sentence, and what to do next."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from holdsup._protocol.facts import track_label
from holdsup._protocol.judge import is_met
from holdsup._protocol.rules import PROTOCOLS, Protocol
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import BASELINE, StudySpec
from holdsup._protocol.verdict import (
    cost_ratio,
    fails_more,
    gate_of,
    is_too_dear_to_race,
    mechanism_of,
    slowdown,
    uncounted_work,
    verdict_of,
)
from holdsup._report import (
    CheckResult,
    Comparison,
    Design,
    JudgedIdea,
    Report,
    ReportWarning,
    by_role,
    guards_of,
    main_of,
)
from holdsup._text import number
from holdsup._view import details
from holdsup._view.advice import next_step
from holdsup._view.comparison import (
    ComparisonView,
)
from holdsup._view.warnings import score_warnings, study_warnings, unequal_tuning

MEND_THE_TOY = "Fix the idea or its toy check, and do not just loosen the tolerance."
_AT_EQUAL_COST = {
    "hurts": "it loses to a baseline that is given as many",
    "no_gain": "it does not beat a baseline that is given as many",
    "inconclusive": "it is not shown to beat a baseline that is given as many",
    None: "the budget left no runs to compare the two at equal cost",
}


def design_of(
    spec: StudySpec, result: StudyResult, track: str, tuned_on: str | None, **where: Any
) -> Design:
    rules, first = spec.rules, spec.rules.first_tuning_seed
    (main,) = (each for each in spec.criteria if each.role == "main")
    seeds = max((arm.tuning.seeds for arm in result.arms if arm.tuning), default=0)
    return Design(
        track=track,
        protocol=rules.protocol.name,
        revision=rules.protocol.revision,
        budget=spec.budget,
        seed=rules.seed,
        margin=str(main.margin),
        looks=rules.looks,
        ideas=rules.ideas,
        tuning_seeds=list(range(first, first + seeds)),
        tuned_on=tuned_on,
        tuning_higher_is_better=spec.tuning_higher_is_better,
        guards={each.name: str(each.margin) for each in spec.criteria if each.role == "guard"},
        tuned_for=None if main.name == spec.metric else spec.metric,
        **where,
    )


def conclude(
    kind: Literal["run", "script"],
    idea: JudgedIdea,
    design: Design,
    checks: Sequence[CheckResult],
    result: StudyResult,
    warnings: Iterable[ReportWarning] = (),
) -> Report:
    report = Report(
        kind=kind,
        title=idea.about.title or idea.name,
        summary="",
        gate=gate_of(checks),
        mechanism=mechanism_of(result.signature),
        comparisons=list(result.comparisons),
        idea=idea,
        design=design,
        arms=list(result.arms),
        checks=list(checks),
        signature=list(result.signature),
        runs=result.runs,
        spending=result.spending,
        speed_up=result.speed_up,
    )
    found = study_warnings(report, PROTOCOLS[design.protocol], main_of(result.comparisons))
    of_scores = score_warnings(result.comparisons)
    report.warnings = [*found, *warnings, *of_scores, *result.warnings, *unequal_tuning(report)]
    decide(report)
    return report


def decide(report: Report) -> None:
    """Set a study's verdict, its sentence and its advice, from its figures and its warnings."""
    design, gate, main = report.design, report.gate, main_of(report.comparisons)
    assert design and gate and report.mechanism
    protocol = PROTOCOLS[design.protocol]
    report.verdict = verdict_of(
        protocol, gate, report.mechanism, report.comparisons, report.arms, report.warnings
    )
    if main is None or gate == "failed":
        report.summary = _failed_gate(report)
        report.next_step = f"{MEND_THE_TOY} --force runs the study anyway."
        return
    is_doubted = any(warning.at_best == "inconclusive" for warning in report.warnings)
    report.unestablished = main.effect == "helps" and is_doubted
    report.summary = _sentence(report, design, protocol, main)
    report.next_step = next_step(report, design, protocol, main)


def _failed_gate(report: Report) -> str:
    failed = [check.name for check in report.checks if not check.passed]
    rest = "its scores do not count" if report.comparisons else "the study was not run"
    return (
        f"{len(failed)} of {len(report.checks)} toy checks failed "
        f"({', '.join(failed[:3])}{', ...' if len(failed) > 3 else ''}), so {rest}."
    )


def _baseline_in_words(report: Report, design: Design, protocol: Protocol, main: Comparison) -> str:
    arm, name = (
        by_role(report.arms)["baseline"],
        "" if main.baseline == BASELINE else f" {main.baseline}",
    )
    if protocol.caveat or design.tuned_on is None:
        return f"the baseline{name}"
    if not arm.sweep:
        return f"the untuned baseline{name}"
    if design.recipe == "plain":
        return f"the plain baseline{name} (no tuned warm-up, betas or clipping)"
    is_rate_fixed = design.recipe and "lr" not in arm.knobs
    partly = "partly " if is_rate_fixed or (arm.tuning and arm.tuning.untuned) else ""
    return (
        f"the {partly}tuned {'standard recipe' if design.recipe and not name else 'baseline'}{name}"
    )


def _on_guards(report: Report, main: Comparison) -> str:
    """The guards that decide the verdict: those that broke, or else those that stand in its way."""
    guards = guards_of(report.comparisons)
    shown = [c for c in guards if c.effect == "hurts"]
    if is_met(main):
        shown = shown or [c for c in guards if not is_met(c)] or guards
    if not shown:
        return ""
    joint = "but" if is_met(main) and not is_met(shown[0]) else "and"
    return f", {joint} " + ", and ".join(ComparisonView(c).guarding for c in shown)


def _sentence(report: Report, design: Design, protocol: Protocol, main: Comparison) -> str:
    baseline = _baseline_in_words(report, design, protocol, main)
    where = track_label(design) + (", with nothing tuned" if design.tuned_on is None else "")
    finding = f"On {where}, {ComparisonView(main).finding('the idea', baseline)}"
    finding += _on_guards(report, main)
    if is_met(main) and fails_more(report.arms):
        return f"{finding}, but {details.failure_rates(report)}."
    if report.unestablished:
        doubt = next(w.message for w in report.warnings if w.at_best == "inconclusive")
        return f"{finding}, but that win is not established: {doubt}"
    if report.verdict == "holds_up":
        return f"{finding}; its predicted mechanism is confirmed, and it beats every control."
    if report.verdict == "helps" and report.kind == "run":
        return f"{finding}, but the cause is not shown."
    if report.verdict == "helps_at_a_cost":
        if ratio := slowdown(report.arms):
            return f"{finding}, but it takes {number(ratio, 2)}× the time."
        if uncounted_work(report.arms):
            return f"{finding}, but at a cost that could not be counted."
        cost = f"{number(cost_ratio(report.arms), 2)}× the FLOPs"
        race = next((c.effect for c in report.comparisons if c.role == "equal_cost"), None)
        if race is None and is_too_dear_to_race(protocol, main, report.arms):
            return f"{finding}, but it takes {cost}, too many to compare at equal cost."
        return f"{finding}, but it takes {cost}, and {_AT_EQUAL_COST[race]}."
    return f"{finding}."
