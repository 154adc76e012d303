"""Ending a process together with all that it started."""

from contextlib import suppress

import psutil


def end_tree(pid: int) -> None:
    """Kill the descendants of `pid`, then the process itself."""
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        if pid != psutil.Process().pid:
            root.suspend()  # or it could start another child meanwhile
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                process.kill()
