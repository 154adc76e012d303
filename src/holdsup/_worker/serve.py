"""The program that a worker process runs: tasks in on stdin, results out on stdout."""

import gc
import os
import pickle
import sys
import threading
import time
import traceback
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

from holdsup._errors import HoldsupError

_COLLECT_EVERY = 0.2  # seconds at the least, as a collection may take longer than a short task


def serve(imports: list[str]) -> None:
    # Users' code gets an empty stdin, and what it prints goes to stderr, even from C.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    inbox: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    # Garbage collection during torch's import frees nothing, and takes a fifth of the time.
    gc.disable()
    for module in imports:
        import_module(module)
    gc.freeze()
    gc.enable()

    shared, collected = None, time.perf_counter()
    # The kind of error (None for success), and the result or message.
    reply: tuple[str | None, object] = None, "ready"
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        if time.perf_counter() - collected > _COLLECT_EVERY:
            gc.collect()  # a finished stack holds hundreds of MB in reference cycles
            collected = time.perf_counter()
        new, task = pickle.loads(inbox.get())
        try:
            shared = shared if new is None else pickle.loads(new)
            reply = None, task(shared)
        except HoldsupError as error:
            reply = "explained", str(error)
        except Exception:
            reply = "unforeseen", f"In a worker process:\n{traceback.format_exc()}"


def _listen(requests: IO[bytes], inbox: SimpleQueue[Any]) -> None:
    """Queue incoming requests, and end this worker when the pipe closes.

    The pipe closes when the main process dies, even by kill -9.
    """
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        from holdsup._processes import end_tree

        end_tree(os.getpid())


if __name__ == "__main__":
    serve(sys.argv[1:])
