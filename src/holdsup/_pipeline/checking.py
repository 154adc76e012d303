"""The report of `check`: the toy checks, and one untuned training run."""

import math

from holdsup._options.ideas import RunOptions
from holdsup._pipeline.ideas import describe, judged_idea, preflight_warnings
from holdsup._protocol.arm import check_result
from holdsup._protocol.verdict import gate_of
from holdsup._report import Arm, Report
from holdsup._runtime.executors import Executor
from holdsup._runtime.preflight import preflight_of
from holdsup._text import number
from holdsup._view.conclusion import MEND_THE_TOY
from holdsup._worker.messages import PreflightOptions


def checked(options: RunOptions, executor: Executor) -> Report:
    preflight = preflight_of(options, executor, PreflightOptions(full_rehearsal=True))
    checks = [check_result(check) for check in preflight.checks]
    idea, track, gate = judged_idea(preflight), preflight.track, gate_of(checks)
    toy = {"passed": "Its toy checks pass.", "failed": "A toy check FAILS.", "absent": ""}[gate]
    trained = f"diverged on {track.name}."
    if math.isfinite(score := preflight.rehearsal.score):
        trained = f"on {track.name} reached {track.metric} {number(score)}."
    arms = [
        Arm(
            name=arm.spec.name,
            role=arm.spec.role,
            engine="stacked" if arm.stacking else "loop",
            engine_reason=arm.loop_reason,
        )
        for arm in preflight.arms.values()
    ]
    report = Report(
        kind="check",
        title=idea.about.title or idea.name,
        summary=f"{toy} One untuned run {trained}".strip(),
        next_step=MEND_THE_TOY if gate == "failed" else f"To get a verdict: {options.command()}",
        gate=gate,
        checks=checks,
        signature=[check_result(check, seed=0) for check in preflight.rehearsal.checks],
        idea=idea,
        arms=arms,
        warnings=preflight_warnings(preflight),
    )
    describe(report, preflight, options, "check")
    return report
