"""Recompute someone's report from its per-seed scores, and list what is wrong with it."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from holdsup._audit import ours, theirs
from holdsup._audit.classic import OURS, Answer, as_classic
from holdsup._audit.ledger import Ledger
from holdsup._audit.reading import find_report, read_text, validated
from holdsup._errors import HoldsupError
from holdsup._report import Report

# What an audit shows of the report that it recomputed.
_KEPT = (
    *("verdict", "gate", "mechanism", "comparisons", "overall", "idea", "design", "arms"),
    *("checks", "signature", "claim", "attempt"),
)


def audit(report: str | os.PathLike[str] | Mapping[str, Any] | Report) -> Report:
    """Recompute a report: a classic one (`bench_version` 1) or one of holdsup's.

        found = holdsup.audit("bench_report.json")
        [warning.code for warning in found.warnings]

    `report` is a path, parsed JSON or a `Report`. The result holds the recomputed figures and
    verdict. Among its warnings, a code that ends in "_mismatch" marks something that the report's
    own numbers contradict; the others are flaws of method.
    """
    source, command = "The report", None
    if isinstance(report, str | os.PathLike):
        source = os.fspath(report)
        command = shlex.join(["holdsup", "audit", source])
        data = find_report(read_text(Path(source)), source)
    elif isinstance(report, Report | Mapping):
        data = find_report(report.model_dump() if isinstance(report, Report) else report, source)
    else:
        raise HoldsupError(f"Give a path, parsed JSON or a Report, not a {type(report).__name__}.")

    ledger = Ledger()
    recomputed = _recompute(data, source, ledger)
    return Report(
        kind="audit",
        title=f"Audit of {recomputed.title}",
        summary=_sentence(recomputed, ledger),
        next_step=_next_step(ledger),
        warnings=[*ledger.mismatches, *ledger.flaws],
        command=command,
        **{field: getattr(recomputed, field) for field in _KEPT},
    )


def _recompute(data: Mapping[str, Any], source: str, ledger: Ledger) -> Report:
    if "bench_report" not in data:
        return ours.recompute(validated(Report, data, source), ledger)
    if OURS not in data["bench_report"]:
        return theirs.recompute(validated(Answer, data, source), ledger)
    # Written by holdsup: audit the full report, then hold the classic keys to it.
    stated = validated(Report, data["bench_report"][OURS], source)
    recomputed = ours.recompute(stated, ledger)
    classic = as_classic(stated)
    for key in ("bench_report", "worked", "system_verdict", "practical_verdict", "mechanism_ok"):
        if key in data:
            _expect_all(key, data[key], classic[key], ledger)
    return recomputed


def _expect_all(where: str, stated: Any, computed: Any, ledger: Ledger) -> None:
    if isinstance(stated, Mapping) and isinstance(computed, dict) and not where.endswith("cfg"):
        for key, value in computed.items():
            if key != OURS:
                _expect_all(f"{where}.{key}", stated.get(key), value, ledger)
    else:
        ledger.expect(where, stated, computed)


def _sentence(recomputed: Report, ledger: Ledger) -> str:
    effects = dict.fromkeys(c.effect for c in recomputed.comparisons)
    outcome = (recomputed.verdict or ", ".join(effects) or "no verdict").replace("_", " ")
    flaws = len({warning.code for warning in ledger.flaws})
    doubts = f"{flaws} kind{'s' * (flaws != 1)} of flaw"
    if wrong := len(ledger.mismatches):
        return (
            f"The report contradicts its own numbers in {wrong} place{'s' * (wrong != 1)}"
            f"{f', and has {doubts}' if flaws else ''}. Recomputed, its result is: {outcome}."
        )
    rest = f", but it has {doubts}" if flaws else ", and no flaw was found"
    return f"The report's figures and its result ({outcome}) follow from its numbers{rest}."


def _next_step(ledger: Ledger) -> str | None:
    if ledger.mismatches:
        return "Do not rely on this report. Ask for the original, or run the study again."
    unfair = {"knob_at_edge", "shared_seeds", "unequal_tuning", "no_sweep"}
    if unfair & {warning.code for warning in ledger.flaws}:
        return (
            "Tuning alone may explain this result. Race the idea again under the fair protocol, "
            "with holdsup run or holdsup script."
        )
    return None
