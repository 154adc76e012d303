"""Slurm, through submitit: each round of a study is one job array."""

import os
import pickle
import re
import shutil
import signal
import subprocess
import threading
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
_POLL_SECONDS = 0.25  # for results, which are files
_QUEUE_SECONDS = 10  # between questions to Slurm, which all of a cluster's users share
_ANSWER_SECONDS = 120
_MOST_SILENCES = 60  # so many questions in a row may fail, as while its controller restarts
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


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
        self._startup, self._jobs, self._folder = startup, jobs or _JOBS, folder / uuid.uuid4().hex
        self._running: dict[Any, tuple[dict[int, Task], int]] = {}
        parameters = parse_parameters(options)
        kind = parameters.pop("cluster", "slurm")
        for program in ("sbatch", "squeue") if kind == "slurm" else ():
            if not shutil.which(program):
                raise HoldsupError(f"--cluster slurm needs {program}, which is not on the PATH.")
        try:
            self._executor = self._submitit.AutoExecutor(self._folder, cluster=kind)
            self._executor.update_parameters(**{"name": "holdsup", "timeout_min": 60, **parameters})
        except (AssertionError, NameError, TypeError, ValueError) as error:
            raise HoldsupError(f"submitit refuses the options {options!r}: {error}") from error
        self._is_slurm, self._asked, self._silences, self._failed = kind == "slurm", 0.0, 0, False
        self._gone: set[str] = set()
        self._deferred: list[int] | None = None
        # These would end the process on the spot, and leave its jobs in the queue.
        is_main = threading.current_thread() is threading.main_thread()
        self._caught = [s for s in _SIGNALS if is_main and signal.getsignal(s) == signal.SIG_DFL]
        for number in self._caught:
            signal.signal(number, self._end_on_signal)

    def run(self, shared: object, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        # Each result comes back in a file of its own, so a job that is cut short loses none.
        inbox = self._folder / f"results-{uuid.uuid4().hex}"
        batch, waiting = _Batch(self._startup, pickle.dumps(shared), inbox), dict(enumerate(tasks))
        shares = [list(waiting)[k :: self._jobs] for k in range(min(self._jobs, len(tasks)))]
        self._submit(batch, [{index: waiting[index] for index in share} for share in shares], 1)
        while self._running:
            time.sleep(_POLL_SECONDS)
            ended = self._ended()
            for path in inbox.glob("*.pickle"):
                result = pickle.loads(path.read_bytes())
                if isinstance(result, HoldsupError):
                    raise result
                if waiting.pop(int(path.stem), None):
                    yield int(path.stem), result
                path.unlink()
            for job in ended:
                share, attempt = self._running.pop(job)
                job.paths.submitted_pickle.unlink(missing_ok=True)  # it holds the study's data
                if not (left := {index: task for index, task in share.items() if index in waiting}):
                    continue
                if attempt == ATTEMPTS and left == share:
                    self._failed = True
                    raise HoldsupError(
                        f"A Slurm job failed {ATTEMPTS} times; see {job.paths.stderr}. "
                        "Finished trials are kept."
                    )
                self._submit(batch, [left], attempt + 1 if left == share else 1)
        shutil.rmtree(inbox, ignore_errors=True)

    def _ended(self) -> list[Any]:
        """submitit's `done` needs sacct, misses a pre-empted job, and takes a suspended one."""
        if not self._is_slurm:
            return [job for job in self._running if job.done()]
        lost: set[str] = set()
        if time.monotonic() > self._asked + _QUEUE_SECONDS:
            gone = self._unqueued({job.job_id for job in self._running})
            # Only when it is missed twice, as its files may be slow to cross the network.
            lost, self._gone, self._asked = gone & self._gone, gone, time.monotonic()
        return [j for j in self._running if j.job_id in lost or j.paths.result_pickle.exists()]

    def _unqueued(self, jobs: set[str]) -> set[str]:
        words = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
        # Variables such as SQUEUE_STATES would hide jobs.
        plain = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        try:
            answer = subprocess.run(
                words,
                capture_output=True,
                text=True,
                env=plain,
                timeout=_ANSWER_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            self._silences += 1
            if self._silences > _MOST_SILENCES:
                cause = getattr(error, "stderr", None) or error
                raise HoldsupError(f"squeue keeps failing: {cause}".strip()) from error
            return set()
        self._silences = 0
        return jobs - set(answer.stdout.split())

    def _submit(self, batch: _Batch, shares: list[dict[int, Task]], attempt: int) -> None:
        self._deferred = []  # until the jobs are known, a signal could not cancel them
        try:
            with self._executor.batch():
                jobs = [self._executor.submit(batch.run, share) for share in shares]
            self._running.update({job: (s, attempt) for job, s in zip(jobs, shares, strict=True)})
        except self._submitit.core.utils.FailedJobError as error:
            raise HoldsupError(f"Slurm refused the jobs: {error}") from error
        finally:
            deferred, self._deferred = self._deferred, None
            for number in deferred:
                signal.raise_signal(number)

    def _end_on_signal(self, number: int, _: object) -> None:
        if self._deferred is not None:
            self._deferred.append(number)
            return
        self.close()
        signal.raise_signal(number)

    def close(self) -> None:
        while self._running:
            self._running.popitem()[0].cancel(check=False)
        while self._caught:
            signal.signal(self._caught.pop(), signal.SIG_DFL)
        for path in self._folder.glob("*.pkl"):
            path.unlink(missing_ok=True)
        if not self._failed:  # if so, the message pointed to a log
            shutil.rmtree(self._folder, ignore_errors=True)


def parse_parameters(options: str) -> dict[str, Any]:
    """From "mem_gb=1.5,slurm_partition=a,b": a comma ends a value only before the next name=."""
    parameters: dict[str, Any] = {}
    for option in re.split(r",\s*(?=\w+=)", options.strip(", ")) if options else ():
        name, _, text = option.partition("=")
        parameters[name] = text
        if re.fullmatch(r"\d+(\.\d*)?", text):
            parameters[name] = int(text) if text.isdigit() else float(text)
        elif text.lower() in ("true", "false"):
            # submitit would write a false flag as --exclusive=False, and leaves out a None.
            off = False if name.endswith("use_srun") else None
            parameters[name] = text.lower() == "true" or off
    return parameters
