"""Slurm, through submitit: each round of a study is one job array."""

import pickle
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from holdsup._errors import HoldsupError, import_extra
from holdsup._executors.base import ATTEMPTS, Executor, Startup, Task
from holdsup._executors.worker import Worker

_JOBS = 16
_POLL_SECONDS = 0.25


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
        pickled, numbered = pickle.dumps(shared), list(enumerate(tasks))
        shares = [dict(numbered[k :: self._jobs]) for k in range(min(self._jobs, len(tasks)))]
        self._submit(pickled, shares, attempt=1)
        while self._running:
            time.sleep(_POLL_SECONDS)
            for job in [job for job in self._running if job.done()]:
                share, attempt = self._running.pop(job)
                try:
                    results, error = job.result()
                except self._submitit.core.utils.UncompletedJobError as failure:
                    if attempt == ATTEMPTS:
                        raise HoldsupError(
                            f"A Slurm job failed {ATTEMPTS} times; its logs are in "
                            f"{self._folder}.\n{failure}"
                        ) from failure
                    self._submit(pickled, [share], attempt + 1)
                    continue
                yield from results.items()
                if error is not None:
                    raise error

    def _submit(self, shared: bytes, shares: list[dict[int, Task]], attempt: int) -> None:
        try:
            with self._executor.batch():
                jobs = [self._executor.submit(_run, self._startup, shared, s) for s in shares]
        except self._submitit.core.utils.FailedJobError as error:
            raise HoldsupError(f"Slurm refused the jobs: {error}") from error
        self._running.update({job: (s, attempt) for job, s in zip(jobs, shares, strict=True)})

    def close(self) -> None:
        while self._running:
            self._running.popitem()[0].cancel(check=False)


def _run(
    startup: Startup, shared: bytes, tasks: dict[int, Task]
) -> tuple[dict[int, Any], HoldsupError | None]:
    """An error is returned, not raised, so that the tasks finished before it are not lost."""
    results = {}
    with closing(Worker(startup)) as worker:
        for index, task in tasks.items():
            try:
                results[index] = worker.run(shared, task)
            except HoldsupError as error:
                return results, error
    return results, None
