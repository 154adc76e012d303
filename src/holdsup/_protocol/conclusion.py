"""From a study's findings to its report: the verdict, its sentence, and what to do next."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from holdsup._protocol import wording as words
from holdsup._protocol.rules import FAIR, MOST_SEEDS, PROTOCOLS, Protocol
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import BASELINE, StudySpec
from holdsup._protocol.verdict import (
    cost_ratio,
    gate_of,
    mechanism_of,
    uncounted_work,
    verdict_of,
)
from holdsup._report import (
    Caution,
    CheckResult,
    Comparison,
    Design,
    Report,
    Subject,
    by_role,
    main_of,
)

MEND_THE_TOY = "Mend the idea or its toy, not the tolerance."


def design_of(spec: StudySpec, track: str, tuned_on: str | None, **where: Any) -> Design:
    rules = spec.rules
    return Design(
        track=track,
        protocol=rules.protocol.name,
        seed=rules.seed,
        margin=str(rules.margin),
        looks=rules.looks,
        tuning_seeds=list(rules.tuning_seeds) if tuned_on else [],
        tuned_on=tuned_on,
        tuning_higher_is_better=spec.tuning_higher_is_better,
        **where,
    )


def conclude(
    kind: Literal["run", "script"],
    idea: Subject,
    design: Design,
    checks: Sequence[CheckResult],
    result: StudyResult,
    warnings: Iterable[Caution] = (),
) -> Report:
    gate, mechanism = gate_of(checks), mechanism_of(result.signature)
    protocol, main = PROTOCOLS[design.protocol], main_of(result.comparisons)
    report = Report(
        kind=kind,
        title=idea.about.title or idea.name,
        summary="",
        verdict=verdict_of(protocol, gate, mechanism, result.comparisons, result.arms),
        gate=gate,
        mechanism=mechanism,
        comparisons=list(result.comparisons),
        idea=idea,
        design=design,
        arms=list(result.arms),
        checks=list(checks),
        signature=list(result.signature),
    )
    report.warnings = [*_cautions(report, protocol, main), *warnings, *result.warnings]
    if main is None or gate == "failed":
        report.summary, report.next_step = _failed_gate(report), MEND_THE_TOY
        report.next_step += " --force runs stage 2 regardless."
    else:
        report.summary = _sentence(report, design.track, protocol, main)
        report.next_step = _next_step(report, protocol, main)
    return report


def _cautions(report: Report, protocol: Protocol, main: Comparison | None) -> Iterator[Caution]:
    if protocol.caveat:
        message = f"the {protocol.name} protocol {protocol.caveat}"
        yield Caution(code=f"{protocol.name}_protocol", message=message)
    if main is None:
        return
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


def _failed_gate(report: Report) -> str:
    failed = [check.name for check in report.checks if not check.passed]
    rest = "no result of stage 2 counts" if report.comparisons else "stage 2 was not run"
    return (
        f"{len(failed)} of {len(report.checks)} toy checks failed "
        f"({', '.join(failed[:3])}{', ...' * (len(failed) > 3)}), so {rest}."
    )


def _sentence(report: Report, track: str, protocol: Protocol, main: Comparison) -> str:
    baseline = "the baseline" if main.baseline == BASELINE else f"the baseline {main.baseline}"
    if not protocol.caveat and by_role(report.arms)["baseline"].sweep:
        baseline = baseline.replace("the", "the tuned", 1)
    finding = f"On {track}, {words.finding(main, 'the idea', baseline)}"
    if report.verdict == "holds_up":
        return f"{finding}; its signature is confirmed and it beats every control."
    if report.verdict == "helps" and report.kind == "run":
        return f"{finding}, but the cause is not shown."
    if report.verdict == "helps_at_a_cost":
        if uncounted_work(report.arms):
            return f"{finding}, but at a cost that could not be counted."
        cost = f"{cost_ratio(report.arms):.2g}× the FLOPs"
        return f"{finding}, but it takes {cost}, and no gain is shown at equal cost."
    return f"{finding}."


def _next_step(report: Report, protocol: Protocol, main: Comparison) -> str:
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
    missing = [f"use the {FAIR.name} protocol"] if protocol.caveat else _missing_for_cause(report)
    return f"To earn holds_up, {' and '.join(missing)}."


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
    if report.mechanism == "absent":
        yield "add a signature"
    elif report.mechanism == "not_confirmed":
        yield "find out why the signature is not confirmed"
    controls = [c for c in report.comparisons if c.role == "control"]
    if not controls:
        yield "add a control"
    elif unbeaten := [c.baseline for c in controls if c.effect != "helps"]:
        yield f"beat {', '.join(unbeaten)}, which may explain the gain"
