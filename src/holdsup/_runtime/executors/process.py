"""One worker process, which can be timed, killed and replaced without touching any other.

Every executor runs its tasks in these, on clusters too, so crashes and time limits are handled in
one place. A pool from the standard library cannot end one task, nor tell which one crashed it.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any, NoReturn

from holdsup._errors import HoldsupError
from holdsup._processes import cpu_seconds, end_tree
from holdsup._runtime.executors.base import ATTEMPTS, Startup
from holdsup._worker.task import Lost, Task

_ERRORS = {"explained": HoldsupError, "unforeseen": RuntimeError}


class _Plain(pickle.Unpickler):
    """Loads numbers, strings, bytes and containers of them. With no global, it can call nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")


def _lost(task: Task, what: str) -> Lost:
    if task.may_be_lost:
        return Lost(f"it {what}")
    raise HoldsupError(f"{task.label} {what}") from None


class Worker:
    def __init__(self, startup: Startup, environment: Mapping[str, str] | None = None) -> None:
        self._startup, self._environment = startup, environment or {}
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()  # `close` and the timer come from other threads
        self._closed = False
        self._by_group: dict[str, Worker] = {}

    def start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise HoldsupError("The study was stopped.")
            if self._process is None:
                startup = self._startup
                # -P: a user's random.py in the working folder must not hide Python's own.
                command = [sys.executable, "-P", "-m", "holdsup._worker.serve", *startup.imports]
                environment = {**os.environ, **startup.environment, **self._environment}
                if startup.sandbox:
                    command, environment = startup.sandbox.around(command, environment)
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=environment,
                    start_new_session=True,  # Ctrl-C is for the coordinator to handle
                )
                self._ready = False
                self._shared: bytes | None = None
            return self._process

    def run(self, shared: bytes, task: Task) -> Any:
        """Run a task on the pickled `shared` value, in a new process whenever one dies."""
        with self._lock:
            if task.group not in self._by_group:
                is_first = self._closed or not self._by_group
                self._by_group[task.group] = (
                    self if is_first else Worker(self._startup, self._environment)
                )
        return self._by_group[task.group]._run(shared, task)

    def _run(self, shared: bytes, task: Task) -> Any:
        for _ in range(1 if task.may_be_lost else ATTEMPTS):
            process, expired = self.start(), threading.Event()
            try:
                error, result = self._exchange(process, shared, task, expired)
            except (EOFError, OSError, ValueError, pickle.UnpicklingError):
                self._end()
                if expired.is_set():
                    return _lost(
                        task,
                        f"did not end within {task.timeout:g} s and was stopped. "
                        "Look for an endless loop, or raise --trial-timeout.",
                    )
            else:
                if error:
                    raise error
                if isinstance(result, Lost):
                    self._end()
                return result
        times = "" if task.may_be_lost else f" {ATTEMPTS} times"
        return _lost(
            task,
            f"ended its worker process{times} (exit status {process.returncode}). "
            "It may have crashed in native code, or run out of memory.",
        )

    def _exchange(
        self, process: subprocess.Popen[bytes], shared: bytes, task: Task, expired: threading.Event
    ) -> tuple[Exception | None, Any]:
        assert process.stdin and process.stdout
        if not self._ready:
            self._reply(process.stdout)
            self._ready = True
        before = cpu_seconds(process.pid) if task.timed else 0.0
        request = pickle.dumps((None if shared == self._shared else shared, task))
        pickle.dump(request, process.stdin)  # as bytes, which the listening thread only passes on
        process.stdin.flush()
        self._shared = shared

        def expire() -> None:
            expired.set()
            self._end()

        timer = threading.Timer(task.timeout or 0, expire)
        if task.timeout is not None:
            timer.start()
        try:
            error, result = self._reply(process.stdout)
        finally:
            timer.cancel()
        return error, cpu_seconds(process.pid) - before if task.timed and not error else result

    def _reply(self, replies: IO[bytes]) -> tuple[Exception | None, Any]:
        try:
            kind, result = (pickle.Unpickler if self._startup.trusted else _Plain)(replies).load()
            return None if kind is None else _ERRORS[kind](str(result)), result
        except (TypeError, LookupError, AttributeError, OverflowError, MemoryError) as error:
            raise pickle.UnpicklingError from error

    def _end(self) -> None:
        with self._lock:
            if (process := self._process) is not None:
                self._process = None
                if process.poll() is None:
                    end_tree(process.pid)
                with suppress(OSError), process:  # closes the pipes and waits
                    pass

    def close(self) -> None:
        with self._lock:
            for worker in {self, *self._by_group.values()}:
                worker._closed = True
                worker._end()
