"""Audit one of holdsup's own reports."""

import math

from holdsup._api.check import within
from holdsup._audit import comparisons, sweeps
from holdsup._audit.findings import Findings, agree, is_mismatch
from holdsup._audit.screened import judge_screening
from holdsup._data.names import lower_is_better
from holdsup._errors import HoldsupError
from holdsup._legacy.first_revision import protocol_of
from holdsup._legacy.reports import migrated
from holdsup._protocol import multiple_comparisons
from holdsup._protocol.rules import REVISION, WEAKER_BASELINE, is_screening
from holdsup._protocol.speed_up import estimated
from holdsup._protocol.verdict import (
    agrees,
    gate_of,
    mechanism_of,
    met_weaker_baseline,
    owed_step_multiplier,
    unraced,
    verdict_of,
)
from holdsup._report import CheckResult, Comparison, Design, Report, SpeedUp, main_of
from holdsup._version import __version__
from holdsup._view import compare as summary
from holdsup._view.conclusion import decide
from holdsup._view.screening import screening_sentence
from holdsup._view.warnings import comparison_warnings


def recompute(stated: Report, findings: Findings) -> Report:
    """Rebuild a report from its raw numbers, and note every difference in `findings`."""
    if stated.kind == "audit":
        raise HoldsupError("This report is itself an audit. Audit the one that it was made from.")
    if stated.design and protocol_of(stated.design).climbs:
        raise HoldsupError("A step of a climb claims nothing. Audit the morning's report.")
    if stated.kind == "series":
        raise HoldsupError("This report is a series. Audit each of its `studies` on its own.")
    report = stated.model_copy(deep=True, update={"comparisons": []})
    _checks("checks", report.checks, findings)
    _checks("signature", report.signature, findings)
    if stated.kind == "compare":
        _table(stated, report, findings)
    else:
        _study(stated, report, findings)
    for index, pair in enumerate(zip(stated.comparisons, report.comparisons, strict=True)):
        comparisons.check_figures(f"comparisons[{index}]", *pair, findings)
    for field in ("gate", "mechanism", "verdict"):
        if stated.kind != "check" or getattr(stated, field) is not None:
            findings.expect(field, getattr(stated, field), getattr(report, field))
    _sentence(stated, report, findings)
    _warnings(stated, report, findings)
    if report.claim and report.verdict:
        report.claim.agrees = agrees(report.claim.worked, report.verdict)
    return report


def _checks(where: str, checks: list[CheckResult], findings: Findings) -> None:
    for index, check in enumerate(checks):
        x, low, high = check.observed, check.low, check.high
        bounds = -math.inf if low is None else low, math.inf if high is None else high
        passed = x is not None and within(x, *bounds)
        # JSON stores NaN bounds (always fail) and infinite ones (always pass) both as null.
        if low is None and high is None:
            passed = passed and check.passed and check.predicted is None
        findings.expect(f"{where}[{index}].passed", check.passed, passed)
        check.passed = passed
        if check.predicted is None or low is None or high is None:
            continue
        if not agree(check.predicted, low / 2 + high / 2, 1e-9 * abs(high - low)):
            message = f"The range of {where}[{index}] is not centred on its prediction."
            findings.mismatch("check", message)


def _table(stated: Report, report: Report, findings: Findings) -> None:
    if not stated.comparisons:
        raise HoldsupError("The report cannot be audited: it has no comparisons.")
    count = len(stated.comparisons)
    report.comparisons = [comparisons.judge_table(c, count) for c in stated.comparisons]
    multiple_comparisons.correct(report.comparisons)
    report.overall = multiple_comparisons.overall(report.comparisons)
    report.verdict = report.gate = report.mechanism = None
    said, computed = ([list(o.model_dump().values()) for o in r.overall] for r in (stated, report))
    findings.expect("overall", said, computed)


def _study(stated: Report, report: Report, findings: Findings) -> None:
    report.gate, report.overall = gate_of(report.checks), []
    if stated.comparisons or stated.mechanism:
        report.mechanism = mechanism_of(report.signature)
    if not stated.comparisons:
        report.verdict = "gate_failed" if report.gate == "failed" else None
        return
    if (design := report.design) is None:
        raise HoldsupError("The report cannot be audited: it has comparisons, but no design.")
    if protocol_of(design).screens:
        report.comparisons = [judge_screening(stated.comparisons, design, findings)]
        report.verdict = report.comparisons[0].effect
        return
    for index, arm in enumerate(report.arms):
        sweeps.check_sweep(f"arms[{index}]", arm, design, findings)
    report.comparisons = comparisons.judge_study(stated, design, findings)
    main = main_of(report.comparisons)
    assert main and report.mechanism
    _method(report, design, main, findings)
    _missing_races(report, design, main, findings)
    if report.ablation:
        comparisons.judge_parts(report.ablation, design, findings)
    if stated.speed_up:
        report.speed_up = _speed_up(stated.speed_up, main, findings)
    judged = report.gate, report.mechanism, report.comparisons, report.arms, report.warnings
    report.verdict = verdict_of(protocol_of(design), *judged)


def _speed_up(stated: SpeedUp, main: Comparison, findings: Findings) -> SpeedUp | None:
    multipliers, scores = stated.stretches, stated.scores
    if len(multipliers) != len(scores) or min(multipliers, default=0) <= 0:
        message = "speed_up does not have a positive step multiplier for each list of scores."
        findings.mismatch("figure", message)
        return None
    pairs = len(scores[0])
    if not 0 < pairs <= len(main.idea_scores) or any(len(each) != pairs for each in scores):
        findings.mismatch("figure", "The scores of speed_up do not pair with the idea's.")
        return None
    found = estimated(main, multipliers, scores)
    computed = found and [found.estimate, found.interval]
    findings.expect("speed_up", [stated.estimate, stated.interval], computed)
    return found


def _method(report: Report, design: Design, main: Comparison, findings: Findings) -> None:
    evaluated = {seed for c in report.comparisons for seed in c.seeds or ()}
    if strays := {check.seed for check in report.signature} - evaluated:
        message = f"The signature has checks on {len(strays)} seeds that were never evaluated."
        findings.mismatch("design", message)
    if design.tuned_on is None:
        return
    if shared := evaluated & set(design.tuning_seeds):
        findings.flaw(
            "shared_seeds",
            f"Tuning and evaluation share {len(shared)} seeds, so luck in tuning counts twice.",
        )
    if not main.margin and main.baseline_mean:
        message = "There is no margin, so a gain as small as the luck of tuning counts as a win."
        findings.flaw("no_margin", message)
    # These checks need the whole sweep, which only a tuner that ranks its settings reports.
    if protocol_of(design).ranking_seeds:
        for arm in report.arms:
            sweeps.check_edge(arm, findings)
        sweeps.check_effort(report.arms, findings)
    if design.budget and (report.runs or 0) > design.budget.runs:
        findings.mismatch("design", f"The study took {report.runs} runs of {design.budget.runs}.")
    if met_weaker_baseline(report) and main.effect == "helps":
        findings.flaw("weaker_baseline", f"The win was made against {WEAKER_BASELINE}.")


def _missing_races(report: Report, design: Design, main: Comparison, findings: Findings) -> None:
    raced: set[tuple[str, str]] = {(c.role, c.baseline) for c in report.comparisons}
    spared = unraced(report.arms) if design.budget else []
    raced |= {(arm.role, arm.name) for arm in spared}
    for arm in report.arms:
        if arm.role == "control" and (arm.role, arm.name) not in raced:
            findings.mismatch("design", f"The control {arm.name} was run, but has no result.")
    ratio = owed_step_multiplier(protocol_of(design), main, report.arms)
    if ratio and not any(role == "equal_cost" for role, _ in raced):
        message = f"The idea costs {ratio:.3g}× the FLOPs, but the race at equal cost is missing."
        findings.mismatch("design", message)


def _sentence(stated: Report, report: Report, findings: Findings) -> None:
    """Check the summary, which is all that most people read, if this holdsup version wrote it."""
    is_older = any(c.revision != REVISION for c in stated.comparisons)
    if findings.mismatches or is_older or stated.versions.get("holdsup") != __version__:
        return
    if stated.kind == "compare":
        sentence = summary.sentence(report.comparisons)
    elif is_screening(report) and report.comparisons:
        sentence = screening_sentence(report.comparisons[0])
    elif stated.kind != "check" and report.comparisons and report.idea and report.design:
        # The summary of an agent's study was written while the report was still of the kind "run".
        kind = "script" if stated.kind == "script" else "run"
        decide(again := migrated(report).model_copy(update={"kind": kind}))
        sentence = again.summary
    else:
        return
    if sentence not in stated.summary:
        findings.mismatch("verdict", f"The summary does not say what the figures do: {sentence}")


def _warnings(stated: Report, report: Report, findings: Findings) -> None:
    """Keep the report's own warnings, which an audit cannot all derive, and restore lost ones."""
    told = {warning.code for warning in stated.warnings}
    derived = [warning for c in report.comparisons for warning in comparison_warnings(c)]
    if not findings.mismatches:
        for code in sorted({warning.code for warning in derived} - told):
            message = f"The scores call for the warning {code}, which is missing."
            findings.mismatch("warning", message)
    main = main_of(report.comparisons)
    if main and main.higher_is_better and lower_is_better([main.metric]):
        findings.flaw("odd_direction", f"The report takes a higher {main.metric} to be better.")
    findings.flaws += derived
    # The audit finds "knob_at_edge" only for the learning rate, so the report's own are all kept.
    found = {warning.code for warning in findings.flaws} - {"knob_at_edge"}
    findings.flaws += [w for w in stated.warnings if w.code not in found and not is_mismatch(w)]
