"""The lab for programs: every trial is one run of a command."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from holdsup._digest import digest
from holdsup._executors import Executor, Task
from holdsup._lab import Job, StoredLab
from holdsup._progress import Meter
from holdsup._protocol.trial import Request
from holdsup._script.command import Command
from holdsup._script.running import Launch
from holdsup._store import Store


class ScriptLab(StoredLab):
    def __init__(
        self,
        commands: Mapping[str, Command],
        scores: tuple[str, str],
        timeout: float | None,
        store: Store,
        executor: Executor,
        meter: Meter,
    ) -> None:
        """`commands` are by arm; `scores` name the metric and what to tune on."""
        super().__init__(None, store, executor, meter)
        self._commands, self._scores, self._timeout = commands, scores, timeout
        self._files = {arm: command.files() for arm, command in commands.items()}

    @property
    def watched(self) -> list[str]:
        return sorted({Path(path).name for files in self._files.values() for path in files})

    def fingerprint(self, arm: str) -> str:
        return digest([self._commands[arm].words, self._files[arm]])

    def jobs(self, request: Request) -> Iterator[Job]:
        arm, (metric, tune_on), folder = request.arm.name, self._scores, Path.cwd()
        for position, trial in enumerate(request.trials):
            words = self._commands[arm].filled(trial.seed, trial.knobs)
            # Tuning asks for the metric too, so that a wrong name shows at the first run.
            scores = (tune_on, metric) if trial.purpose == "tuning" else (metric,)
            identity = [words, str(folder), self._files[arm], scores[0]]
            log = self._store.folder / "logs" / f"{arm}-{trial.seed}-{digest(identity)[:10]}.log"
            run = Launch(words, folder, self._files[arm], scores, log)
            label = f"The run `{shlex.join(words)}` (log: {log.with_suffix('')}.*)"
            task = Task("holdsup._script.running:launch", run, label, self._timeout)
            yield Job([position], identity, task)
