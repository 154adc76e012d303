"""An audit's own report: the recomputed figures, and what was found."""

from collections.abc import Mapping
from typing import Any

from holdsup._audit import foreign, native
from holdsup._audit.classic import NATIVE, Answer, as_classic
from holdsup._audit.findings import Findings
from holdsup._audit.reading import validated
from holdsup._report import Report, mains
from holdsup._text import listed, plural, spaced

# The fields that an audit's report copies from the recomputed report.
_KEPT = (
    *("verdict", "gate", "mechanism", "comparisons", "overall", "idea", "design", "arms"),
    *("checks", "signature", "claim", "attempt", "runs", "spending"),
)


def audited(data: Mapping[str, Any], source: str, command: str | None) -> Report:
    findings = Findings()
    recomputed = _recompute(data, source, findings)
    won = recomputed.gate != "failed" and any(
        c.effect == "helps" for c in mains(recomputed.comparisons)
    )
    unestablished = won and bool(findings.mismatches or findings.gravest)
    return Report(
        kind="audit",
        title=f"Audit of {recomputed.title}",
        summary=_sentence(recomputed, findings, unestablished),
        unestablished=unestablished,
        next_step=_next_step(findings),
        warnings=findings.by_gravity(),
        command=command,
        **{field: getattr(recomputed, field) for field in _KEPT},
    )


def _recompute(data: Mapping[str, Any], source: str, findings: Findings) -> Report:
    if "bench_report" not in data:
        return native.recompute(validated(Report, data, source), findings)
    if NATIVE not in data["bench_report"]:
        return foreign.recompute(validated(Answer, data, source), findings)
    # holdsup wrote this answer: audit the full report inside it, then check the classic keys
    # against that report.
    stated = validated(Report, data["bench_report"][NATIVE], source)
    recomputed = native.recompute(stated, findings)
    classic = as_classic(stated)
    for key in ("bench_report", "worked", "system_verdict", "practical_verdict", "mechanism_ok"):
        if key in data:
            _expect_all(key, data[key], classic[key], findings)
    return recomputed


def _expect_all(where: str, stated: Any, computed: Any, findings: Findings) -> None:
    if isinstance(stated, Mapping) and isinstance(computed, dict) and not where.endswith("cfg"):
        for key, value in computed.items():
            if key != NATIVE:
                _expect_all(f"{where}.{key}", stated.get(key), value, findings)
    else:
        findings.expect(where, stated, computed)


def _sentence(recomputed: Report, findings: Findings, unestablished: bool) -> str:
    effects = dict.fromkeys(c.effect for c in recomputed.comparisons)
    outcome = spaced(recomputed.verdict or ", ".join(effects) or "no verdict")
    flaws = list(dict.fromkeys(warning.code for warning in findings.flaws))
    doubts = f"{plural(len(flaws), 'warning')} ({listed(flaws)})"
    if wrong := len(findings.mismatches):
        sentence = (
            f"The report contradicts its own numbers in {plural(wrong, 'place')}"
            f"{f', and has {doubts}' if flaws else ''}. Recomputed, its result is: {outcome}."
        )
        return f"{sentence} That win is not established." if unestablished else sentence
    if unestablished:
        return (
            f"The win is not established: {findings.gravest}. The report's figures follow from "
            f"its numbers, but it has {doubts}."
        )
    rest = f", but it has {doubts}" if flaws else ", and no flaw was found"
    return f"The report's figures and its result ({outcome}) follow from its numbers{rest}."


def _next_step(findings: Findings) -> str | None:
    if findings.mismatches:
        return "Do not rely on this report. Ask for the original, or run the study again."
    unfair = {"knob_at_edge", "shared_seeds", "unequal_tuning", "no_sweep"}
    if unfair & {warning.code for warning in findings.flaws}:
        return (
            "Tuning alone may explain this result. Race the idea again under the fair protocol, "
            "with holdsup run or holdsup script."
        )
    return None
