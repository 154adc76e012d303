"""The runner for Python functions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from holdsup._api.knob import setting_text
from holdsup._digest import digest
from holdsup._protocol.trial import Failure, Outcome, Trial
from holdsup._report import ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.caching import Job
from holdsup._runtime.programs import ProgramRunner
from holdsup._runtime.script import Script
from holdsup._worker.function import Call, Functions
from holdsup._worker.task import Lost, Task


class FunctionRunner(ProgramRunner):
    def __init__(self, script: Script, bench: Bench) -> None:
        code = {arm: function.code for arm, function in script.functions.items()}
        super().__init__(script, bench, Functions(code))
        self._states = {arm: digest([x.fingerprint, str(Path.cwd())]) for arm, x in code.items()}

    def _identity(self, arm: str, trial: Trial, score: str) -> list[object]:
        return [self._states[arm], trial.seed, trial.knobs, score]

    def _scope_of(self, arm: str) -> str:
        return self._states[arm]

    def _task(self, arm: str, trial: Trial, scores: tuple[str, ...], log: Path) -> Task:
        options, arguments = self._script.options, {"seed": trial.seed, **trial.knobs}
        call = Call(arm, arguments, scores, None if options.workers == 0 else log, options.is_timed)
        label = f"{self._script.functions[arm]} at {setting_text(arguments, gap='=')}"
        task = Task("holdsup._worker.function:call", call, label, options.trial_timeout)
        # An idea may flip a switch of its library, such as the precision of matrix products.
        return replace(task, may_be_lost=True, group=arm)

    def warnings(self) -> Iterator[ReportWarning]:
        if self._script.options.workers == 0:
            message = (
                "with workers=0 both arms ran in your process. If one changes a class or a "
                "library's setting, the other has it too. Use workers for a verdict."
            )
            yield ReportWarning(code="one_process", message=message)

    def _attempt(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        for index, result in self._executor.run(self._shared, [job.task for job in jobs]):
            is_lost = isinstance(result, Lost)
            outcome = Outcome(math.nan, failure=Failure(result.reason)) if is_lost else result[0]
            if failure := outcome.failure:
                told = f"A run of {jobs[index].task.label} failed: {failure.message}"
                outcome.failure = replace(failure, message=told)
            yield jobs[index], outcome
