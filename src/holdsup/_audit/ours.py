"""Audit one of holdsup's own reports."""

from typing import Literal

from holdsup import __version__
from holdsup._audit import races, sweeps
from holdsup._audit.ledger import Ledger, agree, is_mismatch
from holdsup._compare import family, summary
from holdsup._compare.names import lower_is_better
from holdsup._errors import HoldsupError
from holdsup._protocol.conclusion import conclude
from holdsup._protocol.judge import cautions
from holdsup._protocol.study import Findings
from holdsup._protocol.verdict import FREE_COST, WINS, cost_ratio, gate_of, mechanism_of, verdict_of
from holdsup._report import CheckResult, Design, Report, Verdict


def recompute(stated: Report, ledger: Ledger) -> Report:
    """The report as its raw numbers make it. Every difference goes into the ledger."""
    if stated.kind == "audit":
        raise HoldsupError("This report is itself an audit. Audit the one that it was made from.")
    report = stated.model_copy(deep=True, update={"comparisons": []})
    _checks("checks", report.checks, ledger)
    _checks("signature", report.signature, ledger)
    if stated.kind == "compare":
        _table(stated, report, ledger)
    else:
        _study(stated, report, ledger)
    for index, pair in enumerate(zip(stated.comparisons, report.comparisons, strict=True)):
        races.check_figures(f"comparisons[{index}]", *pair, ledger)
    for field in ("gate", "mechanism", "verdict"):
        if stated.kind != "check" or getattr(stated, field) is not None:
            ledger.expect(field, getattr(stated, field), getattr(report, field))
    _sentence(stated, report, ledger)
    _warnings(stated, report, ledger)
    if report.claim and report.claim.worked is not None and report.verdict:
        report.claim.agrees = report.claim.worked == (report.verdict in WINS)
    return report


def _checks(where: str, checks: list[CheckResult], ledger: Ledger) -> None:
    for index, check in enumerate(checks):
        x, low, high = check.observed, check.low, check.high
        passed = x is not None and (low is None or low <= x) and (high is None or x <= high)
        if low is None and high is None:  # its bounds were NaN, which nothing passes, or infinite
            passed = passed and check.passed and check.predicted is None
        ledger.expect(f"{where}[{index}].passed", check.passed, passed)
        check.passed = passed
        if check.predicted is None or low is None or high is None:
            continue
        if not agree(check.predicted, low / 2 + high / 2, 1e-9 * abs(high - low)):
            message = f"The range of {where}[{index}] is not centred on its prediction."
            ledger.mismatch("check", message)


def _table(stated: Report, report: Report, ledger: Ledger) -> None:
    if not stated.comparisons:
        raise HoldsupError("The report cannot be audited: it has no comparisons.")
    report.comparisons = [races.judge_table(c) for c in stated.comparisons]
    family.correct(report.comparisons)
    report.overall = family.overall(report.comparisons)
    report.verdict = report.gate = report.mechanism = None
    said, computed = ([list(o.model_dump().values()) for o in r.overall] for r in (stated, report))
    ledger.expect("overall", said, computed)


def _study(stated: Report, report: Report, ledger: Ledger) -> None:
    report.gate, report.overall = gate_of(report.checks), []
    if stated.kind != "audit" and (stated.comparisons or stated.mechanism):
        report.mechanism = mechanism_of(report.signature)
    if not stated.comparisons:
        report.verdict = "gate_failed" if report.gate == "failed" else None
        return
    if (design := report.design) is None:
        raise HoldsupError("The report cannot be audited: it has comparisons, but no design.")
    for index, arm in enumerate(report.arms):
        sweeps.check_sweep(f"arms[{index}]", arm, design, ledger)
    report.comparisons = races.judge_study(stated, design, ledger)
    _method(report, design, ledger)
    report.verdict = _verdict(report, design, ledger)


def _method(report: Report, design: Design, ledger: Ledger) -> None:
    main = report.comparisons[0]
    evaluated = {seed for c in report.comparisons for seed in c.seeds or ()}
    if strays := {check.seed for check in report.signature} - evaluated:
        message = f"The signature has checks on {len(strays)} seeds that were never evaluated."
        ledger.mismatch("design", message)
    if design.tuned_on is None:
        return
    if shared := evaluated & set(design.tuning_seeds):
        ledger.flaw(
            "shared_seeds",
            f"Tuning and evaluation share {len(shared)} seeds, so luck in tuning counts twice.",
        )
    if not main.margin and main.baseline_mean:
        message = "There is no margin, so a gain as small as the luck of tuning counts as a win."
        ledger.flaw("no_margin", message)
    for arm in report.arms:
        sweeps.check_edge(arm, ledger)
        if arm.role == "idea":
            sweeps.check_effort(arm, [other for other in report.arms if other is not arm], ledger)


def _verdict(report: Report, design: Design, ledger: Ledger) -> Verdict:
    """The verdict, where a race that is owed but missing counts as not won."""
    assert report.gate and report.mechanism
    verdict = verdict_of(report.gate, report.mechanism, report.comparisons, report.arms)
    raced = {(c.role, c.baseline) for c in report.comparisons}
    for arm in report.arms:
        if arm.role == "control" and (arm.role, arm.name) not in raced:
            ledger.mismatch("design", f"The control {arm.name} was run, but its result is missing.")
            verdict = "helps" if verdict == "holds_up" else verdict
    ratio = cost_ratio(report.arms) or 1.0
    owed = design.protocol == "fair" and ratio > FREE_COST and verdict in WINS
    if owed and not any(role == "equal_cost" for role, _ in raced):
        message = f"The idea costs {ratio:.3g}× the FLOPs, but the race at equal cost is missing."
        ledger.mismatch("design", message)
        return "helps_at_a_cost"
    return verdict


def _sentence(stated: Report, report: Report, ledger: Ledger) -> None:
    """The sentence is what most readers see. Another version may word it otherwise."""
    if ledger.mismatches or stated.versions.get("holdsup") != __version__:
        return
    if stated.kind == "compare":
        sentence = summary.sentence(report.comparisons)
    elif (
        stated.kind not in ("check", "audit")
        and report.comparisons
        and report.idea
        and report.design
    ):
        findings = Findings(report.comparisons, report.arms, report.signature, [])
        kind: Literal["run", "script"] = "script" if stated.kind == "script" else "run"
        sentence = conclude(kind, report.idea, report.design, report.checks, findings, []).summary
    else:
        return
    if sentence not in stated.summary:
        ledger.mismatch("verdict", f"The summary does not say what the figures do: {sentence}")


def _warnings(stated: Report, report: Report, ledger: Ledger) -> None:
    """Keep the report's own warnings, which an audit cannot all derive, and restore lost ones."""
    told = {warning.code for warning in stated.warnings}
    derived = [warning for c in report.comparisons for warning in cautions(c)]
    if not ledger.mismatches:
        for code in sorted({warning.code for warning in derived} - told):
            ledger.mismatch("warning", f"The scores call for the warning {code}, which is missing.")
    for c in report.comparisons[:1]:
        if c.higher_is_better and lower_is_better([c.metric]):
            ledger.flaw("odd_direction", f"The report takes a higher {c.metric} to be better.")
    ledger.flaws += derived
    found = {warning.code for warning in ledger.flaws} - {"knob_at_edge"}  # only lr is derived
    ledger.flaws += [w for w in stated.warnings if w.code not in found and not is_mismatch(w)]
