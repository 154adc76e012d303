"""From a study's findings to its report: the verdict, its sentence, and what to do next."""

from collections.abc import Iterator, Sequence
from typing import Literal

from holdsup import _wording as words
from holdsup._protocol.rules import MOST_SEEDS
from holdsup._protocol.study import Findings
from holdsup._protocol.verdict import (
    cost_ratio,
    gate_of,
    mechanism_of,
    uncounted_work,
    verdict_of,
)
from holdsup._report import Caution, CheckResult, Comparison, Design, Report, Subject

BASELINE = "baseline"
"""The name of a track's own baseline. The verdict's sentence names any other."""

_CLASSIC = (
    "the classic protocol tunes three learning rates on test data and on the seeds that it "
    "reports. It calls a disguised learning rate a win; do not rely on this verdict."
)


def conclude(
    kind: Literal["run", "script"],
    idea: Subject,
    design: Design,
    checks: Sequence[CheckResult],
    findings: Findings,
    warnings: Sequence[Caution],
) -> Report:
    gate, mechanism = gate_of(checks), mechanism_of(findings.signature)
    report = Report(
        kind=kind,
        title=idea.about.title or idea.name,
        summary="",
        verdict=verdict_of(gate, mechanism, findings.comparisons, findings.arms),
        gate=gate,
        mechanism=mechanism,
        comparisons=findings.comparisons,
        idea=idea,
        design=design,
        arms=findings.arms,
        checks=list(checks),
        signature=findings.signature,
    )
    report.warnings = [*_cautions(report, design), *warnings, *findings.warnings]
    report.summary, report.next_step = _sentence(report, design), _next_step(report)
    return report


def _cautions(report: Report, design: Design) -> Iterator[Caution]:
    if design.protocol == "classic":
        yield Caution(code="classic_protocol", message=_CLASSIC)
    if not report.comparisons:
        return
    main = report.comparisons[0]
    if main.idea_mean is not None and main.baseline_scores == main.idea_scores:
        message = "the idea scored exactly as the baseline on every seed. Does it change anything?"
        yield Caution(code="no_change", message=message)
    if uncounted := sorted({op for arm in report.arms if arm.cost for op in arm.cost.uncounted}):
        message = f"the FLOPs of {', '.join(uncounted)} are unknown, so the cost is understated."
        yield Caution(code="cost_uncounted", message=message)
    for c in report.comparisons:
        if c.role == "control" and c.delta and main.delta and c.effect == main.effect == "helps":
            gain = abs(main.delta)
            if abs(c.delta) > 2 * gain + main.margin:
                message = f"{c.baseline} is far worse than the baseline; beating it shows little."
                yield Caution(code="weak_control", message=message)


def _sentence(report: Report, design: Design) -> str:
    if report.verdict == "gate_failed":
        failed = [check.name for check in report.checks if not check.passed]
        rest = "no result of stage 2 counts" if report.comparisons else "stage 2 was not run"
        return (
            f"{len(failed)} of {len(report.checks)} toy checks failed "
            f"({', '.join(failed[:3])}{', ...' * (len(failed) > 3)}), so {rest}."
        )
    main = report.comparisons[0]
    baseline = "the baseline" if main.baseline == BASELINE else f"the baseline {main.baseline}"
    if design.protocol == "fair" and report.arms[0].sweep:
        baseline = baseline.replace("the", "the tuned", 1)
    finding = f"On {design.track}, {words.finding(main, 'the idea', baseline)}"
    if report.verdict == "holds_up":
        return f"{finding}; its signature is confirmed and it beats every control."
    if report.verdict == "helps" and report.kind == "run":
        return f"{finding}, but the cause is not shown."
    if report.verdict == "helps_at_a_cost":
        if uncounted_work(report.arms):
            return f"{finding}, but at a cost that could not be counted."
        ratio = cost_ratio(report.arms)
        return (
            f"{finding}, but it takes {ratio:.2g}× the FLOPs, and no gain is shown at equal cost."
        )
    return f"{finding}."


def _next_step(report: Report) -> str:
    if report.verdict == "gate_failed":
        return "Mend the idea or its toy, not the tolerance. --force runs stage 2 regardless."
    main = report.comparisons[0]
    if report.verdict == "inconclusive":
        return _settle(main)
    if report.verdict == "helps_at_a_cost":
        return "Make the idea cheaper, or use it where steps are scarcer than FLOPs."
    if report.verdict == "no_gain":
        return "Record the result, or try a track where the mechanism should matter more."
    if report.verdict == "hurts":
        return "Drop the idea, or look for a mistake in it."
    if report.kind == "script":
        return "Repeat it with another --seed before you rely on it."
    if report.verdict == "holds_up":
        return "Repeat it on unused seeds with --confirm, then try another track."
    return "To earn holds_up, " + " and ".join(_missing_for_cause(report)) + "."


def _settle(main: Comparison) -> str:
    if main.limited_by == "rows":
        return "Get more rows: more seeds do not make more data."
    if main.limited_by == "divergence":
        return "Find out why runs diverge, and mend that first."
    if main.limited_by == "tuning":
        return f"More pairs may settle it: add --max-seeds {min(2 * main.n_idea, MOST_SEEDS)}."
    if main.seeds_needed is None or main.seeds_needed > MOST_SEEDS:
        return "The effect is too near the margin for any practical number of seeds to settle."
    return f"About {main.seeds_needed} pairs should settle it: add --max-seeds {main.seeds_needed}."


def _missing_for_cause(report: Report) -> Iterator[str]:
    if report.design and report.design.protocol == "classic":
        yield "use the fair protocol"
        return
    if report.mechanism == "absent":
        yield "add a signature"
    elif report.mechanism == "not_confirmed":
        yield "find out why the signature is not confirmed"
    controls = [c for c in report.comparisons if c.role == "control"]
    if not controls:
        yield "add a control"
    elif unbeaten := [c.baseline for c in controls if c.effect != "helps"]:
        yield f"beat {', '.join(unbeaten)}, which may explain the gain"
