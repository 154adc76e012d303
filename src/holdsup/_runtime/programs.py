"""The runner for programs: every trial is one run of a command."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from holdsup._digest import digest
from holdsup._protocol.trial import Request
from holdsup._runtime.caching import CachingRunner, Job
from holdsup._runtime.executors import Executor
from holdsup._runtime.progress import Meter
from holdsup._sources.program import Program
from holdsup._store import Store
from holdsup._worker.program import Launch
from holdsup._worker.task import Task


class ProgramRunner(CachingRunner):
    def __init__(
        self,
        programs: Mapping[str, Program],
        scores: tuple[str, str],
        timeout: float | None,
        store: Store,
        executor: Executor,
        meter: Meter,
    ) -> None:
        """`programs` are by arm; `scores` name the metric and what to tune on."""
        super().__init__(None, store, executor, meter)
        self._programs, self._scores, self._timeout = programs, scores, timeout
        self._files = {arm: program.files() for arm, program in programs.items()}

    @property
    def watched(self) -> list[str]:
        return sorted({Path(path).name for files in self._files.values() for path in files})

    def fingerprint(self, arm: str) -> str:
        return digest([self._programs[arm].words, self._files[arm]])

    def jobs(self, request: Request) -> Iterator[Job]:
        arm, (metric, tune_on), folder = request.arm.key, self._scores, Path.cwd()
        for position, trial in enumerate(request.trials):
            words = self._programs[arm].filled(trial.seed, trial.knobs)
            # Tuning asks for the metric too, so that a wrong name shows at the first run.
            scores = (tune_on, metric) if trial.purpose == "tuning" else (metric,)
            identity = [words, str(folder), self._files[arm], scores[0]]
            log = self._store.folder / "logs" / f"{arm}-{trial.seed}-{digest(identity)[:10]}.log"
            run = Launch(words, folder, self._files[arm], scores, log)
            label = f"The run `{shlex.join(words)}` (log: {log.with_suffix('')}.*)"
            task = Task("holdsup._worker.program:launch", run, label, self._timeout)
            yield Job([position], identity, task)
