"""A process together with all that it started: timing them, and ending them."""

import time
from collections.abc import Set
from contextlib import suppress

import psutil

RUN = "HOLDSUP_RUN"
"""The environment variable that marks a run's processes. Its value ends in the worker's pid."""

_MOST_SWEEPS, _SWEEP_SECONDS = 100, 0.005
_NEW_SECONDS = 5  # an older process without variables is taken to have none


def cpu_seconds(pid: int) -> float:
    """The CPU time of `pid` and its descendants, including children that have ended."""
    seconds = 0.0
    with suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                seconds += sum(process.cpu_times()[:4])
    return seconds


def end_tree(pid: int) -> None:
    """Kill the descendants of `pid`, then the process itself."""
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        try:
            if pid != psutil.Process().pid:
                root.suspend()  # otherwise it could start another child while these are killed
            for process in root.children(recursive=True):
                with suppress(psutil.Error):
                    process.kill()
            end_marked(f".{pid}")
        finally:
            root.kill()  # Even after a second Ctrl-C, or it would stay suspended for ever.


def process_ids() -> set[int]:
    return set(psutil.pids())


def end_marked(ending: str, but: Set[int] = frozenset()) -> None:
    """Kill the processes whose `RUN` variable has this ending. `but` are known to be older.

    This finds orphans, which are no longer in their parent's process tree. One sweep can miss some:
    a process may start a child just before it is killed, and shows no variables during an `exec`.
    """
    for _ in range(_MOST_SWEEPS):
        doubts = [_end_if_marked(pid, ending) for pid in process_ids() - but]
        if not any(doubts):
            return
        time.sleep(_SWEEP_SECONDS)


def _end_if_marked(pid: int, ending: str) -> bool:
    """Returns whether this process calls for another sweep."""
    with suppress(psutil.Error, OSError):
        variables = (process := psutil.Process(pid)).environ()
        if variables.get(RUN, "").endswith(ending):
            process.kill()
            return True
        if not variables and process.status() != psutil.STATUS_ZOMBIE:
            return time.time() - process.create_time() < _NEW_SECONDS and bool(process.exe())
    return False
