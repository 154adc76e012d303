"""A Dask cluster. Each of its threads keeps a worker process, so trials share no generator."""

import pickle
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from holdsup._errors import HoldsupError, import_extra
from holdsup._runtime.executors.base import Executor, Startup
from holdsup._runtime.executors.process import Worker
from holdsup._worker.task import Task

_WAIT = 15  # seconds, for the scheduler and for its first worker
_WATCH_SECONDS, _MOST_SILENCES = 3, 10

_workers: dict[tuple[str, int], Worker] = {}  # on a Dask worker: by client and thread


class DaskCluster(Executor):
    def __init__(self, startup: Startup, address: str) -> None:
        self._dask = import_extra("distributed", "dask")
        self._startup, self._address = startup, address
        self._shared: tuple[object, Any] | None = None
        try:
            self._client = self._dask.Client(address, timeout=_WAIT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise HoldsupError(f"No Dask scheduler answers at {address}: {error}") from error
        try:
            self._client.wait_for_workers(1, timeout=_WAIT)
        except TimeoutError as error:
            self._client.close()
            raise HoldsupError(f"The Dask scheduler at {address} has no workers.") from error

    def run(self, shared: object, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        if self._shared is None or shared is not self._shared[0]:
            # Computed, not scattered, so that Dask can restore it when a worker dies.
            self._shared = shared, self._client.submit(bytes, pickle.dumps(shared), pure=False)
        common = self._client.id, self._startup, self._shared[1]
        futures = {
            self._client.submit(_run, *common, pickle.dumps(task), pure=False): index
            for index, task in enumerate(tasks)
        }
        for future in self._dask.as_completed(futures, loop=self._client.loop):
            try:
                result = future.result()
            except HoldsupError:
                raise
            except Exception as error:
                raise HoldsupError(
                    f"The Dask cluster at {self._address} failed: {error!r}. Is the same holdsup "
                    "installed on its workers? Finished trials are kept."
                ) from error
            yield futures[future], result

    def close(self) -> None:
        self._client.close()


def _run(owner: str, startup: Startup, shared: bytes, task: bytes) -> Any:
    if (key := (owner, threading.get_ident())) not in _workers:
        client = import_extra("distributed", "dask").get_client()
        _workers[key] = Worker(startup)
        threading.Thread(target=_outlive, args=(key, client), daemon=True).start()
    return _workers[key].run(shared, pickle.loads(task))


def _outlive(key: tuple[str, int], client: Any) -> None:
    """End a worker process once its command has left the scheduler, as a killed one does too."""
    silences = 0
    while silences < _MOST_SILENCES:
        time.sleep(_WATCH_SECONDS)
        silences += 1
        with suppress(Exception):  # the scheduler may be busy, or gone
            # A lambda travels whole, so the scheduler needs no holdsup.
            if not client.run_on_scheduler(lambda dask_scheduler: key[0] in dask_scheduler.clients):
                break
            silences = 0
    _workers.pop(key).close()
