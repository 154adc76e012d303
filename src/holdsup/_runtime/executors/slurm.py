"""Slurm, through submitit: each round of a study is one job array."""

import pickle
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holdsup._errors import HoldsupError, import_extra
from holdsup._runtime.executors.base import ATTEMPTS, Executor, Startup
from holdsup._runtime.executors.process import Worker
from holdsup._worker.task import Task

_JOBS = 16
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class _Batch:
    startup: Startup
    shared: bytes
    inbox: Path

    def run(self, tasks: dict[int, Task]) -> None:
        """What one Slurm job does."""
        self.inbox.mkdir(parents=True, exist_ok=True)
        with closing(Worker(self.startup)) as worker:
            for index, task in tasks.items():
                try:
                    result = worker.run(self.shared, task)
                except HoldsupError as error:
                    result = error
                (partial := self.inbox / f"{index}.partial").write_bytes(pickle.dumps(result))
                partial.replace(partial.with_suffix(".pickle"))


class SlurmCluster(Executor):
    def __init__(self, startup: Startup, options: str, jobs: int | None, folder: Path) -> None:
        """`options` are submitit's, as "slurm_partition=gpu,timeout_min=120"."""
        self._submitit = import_extra("submitit", "slurm")
        self._startup, self._jobs, self._folder = startup, jobs or _JOBS, folder
        self._running: dict[Any, tuple[dict[int, Task], int]] = {}
        pairs = (option.partition("=") for option in options.split(",") if option)
        parameters = {name: int(value) if value.isdigit() else value for name, _, value in pairs}
        kind = parameters.pop("cluster", "slurm")
        if kind == "slurm" and not shutil.which("sbatch"):
            raise HoldsupError("--cluster slurm needs sbatch, which is not on this machine's PATH.")
        try:
            self._executor = self._submitit.AutoExecutor(folder, cluster=kind)
            self._executor.update_parameters(**{"name": "holdsup", "timeout_min": 60, **parameters})
        except (AssertionError, NameError, TypeError, ValueError) as error:
            raise HoldsupError(f"submitit refuses the options {options!r}: {error}") from error

    def run(self, shared: object, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        # Each result comes back in a file of its own, so a job that is cut short loses none.
        inbox = self._folder / f"results-{uuid.uuid4().hex}"
        batch, waiting = _Batch(self._startup, pickle.dumps(shared), inbox), dict(enumerate(tasks))
        shares = [list(waiting)[k :: self._jobs] for k in range(min(self._jobs, len(tasks)))]
        self._submit(batch, [{index: waiting[index] for index in share} for share in shares], 1)
        while self._running:
            time.sleep(_POLL_SECONDS)
            ended = [job for job in self._running if job.done()]
            for path in inbox.glob("*.pickle"):
                result = pickle.loads(path.read_bytes())
                if isinstance(result, HoldsupError):
                    raise result
                if waiting.pop(int(path.stem), None):
                    yield int(path.stem), result
                path.unlink()
            for job in ended:
                share, attempt = self._running.pop(job)
                if not (left := {index: task for index, task in share.items() if index in waiting}):
                    continue
                if attempt == ATTEMPTS and left == share:
                    raise HoldsupError(
                        f"A Slurm job failed {ATTEMPTS} times; see {job.paths.stderr}. "
                        "Finished trials are kept."
                    )
                self._submit(batch, [left], attempt + 1 if left == share else 1)
        shutil.rmtree(inbox, ignore_errors=True)

    def _submit(self, batch: _Batch, shares: list[dict[int, Task]], attempt: int) -> None:
        try:
            with self._executor.batch():
                jobs = [self._executor.submit(batch.run, share) for share in shares]
        except self._submitit.core.utils.FailedJobError as error:
            raise HoldsupError(f"Slurm refused the jobs: {error}") from error
        self._running.update({job: (s, attempt) for job, s in zip(jobs, shares, strict=True)})

    def close(self) -> None:
        while self._running:
            self._running.popitem()[0].cancel(check=False)
