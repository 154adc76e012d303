"""One run of the user's function. This is the task that a worker is given."""

import gc
import math
import os
import reprlib
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from holdsup._api.knob import Value
from holdsup._errors import HoldsupError
from holdsup._files import writing
from holdsup._protocol.rules import WALL_TIME
from holdsup._protocol.trial import Failure, Outcome
from holdsup._sources.files import UNSTAMPED, files_read, files_rewritten, is_users, stamps_of
from holdsup._sources.packages import imported_packages
from holdsup._sources.pickling import state_of
from holdsup._sources.references import Pickled
from holdsup._text import listed
from holdsup._worker.output import ends_of, failed_log, last_error, names_nan
from holdsup._worker.task import Lost

# A function is checked for changed state after every run, unless that takes over this many seconds
# and a tenth of the run.
_QUICK = 0.002
_FRAMES = 6  # of a traceback
_CHANGES_A_GLOBAL = (
    "A run of the {} changes a global or a bound argument, so each run would need a fresh copy, "
    "with cold caches, and its time would be unfair. Make that object inside the function, or "
    "load it through functools.cache."
)


@dataclass(frozen=True)
class Call:
    arm: str
    arguments: Mapping[str, Value]
    scores: tuple[str, ...]
    """The name of the run's score, and then those of its further scores."""
    log: Path | None
    """Where its output goes. None leaves it on the terminal, for a debugger."""
    is_timed: bool


class _Loaded:
    """A copy of the function, which is kept for as long as no run changes it.

    That keeps caches warm, such as those of `jax.jit`. But a function that trains a global model
    would go on from its last run, so it is loaded anew each time.
    """

    def __init__(self, code: Pickled) -> None:
        self.function: Callable[..., object] = code.load()
        self._state, self._seconds_to_check = state_of(self.function), 0.0

    def has_changed(self, run_seconds: float) -> bool:
        if self._seconds_to_check > max(_QUICK, run_seconds / 10):
            return False
        start = time.perf_counter()
        try:
            return state_of(self.function) != self._state
        except Exception:  # It now holds something that cannot be pickled.
            return True
        finally:
            self._seconds_to_check = time.perf_counter() - start


@dataclass
class Functions:
    """Both arms, as they travel to a worker, and what that worker then keeps from run to run."""

    code: Mapping[str, Pickled]
    folder: str = field(default_factory=os.getcwd)
    search_path: list[str] = field(default_factory=lambda: list(sys.path))
    loaded: dict[str, _Loaded] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    """All that any run has read here. A module is imported once, but later runs use it too."""


def call(functions: Functions, run: Call) -> list[Outcome] | Lost:
    sys.path += [folder for folder in functions.search_path if folder not in sys.path]
    with ExitStack() as stack:
        if Path(functions.folder).is_dir():  # A cluster's node may lack it.
            stack.enter_context(chdir(functions.folder))
        if run.log:
            stack.enter_context(_output_in(run.log))
        stack.callback(_free_the_gpu)
        try:
            outcome = _outcome(functions, run)
        except (Exception, SystemExit) as error:
            functions.loaded.pop(run.arm, None)
            message = _told(error)
        else:
            if functions.loaded[run.arm].has_changed(outcome.seconds):
                del functions.loaded[run.arm]
                if run.is_timed:
                    raise HoldsupError(_CHANGES_A_GLOBAL.format(run.arm))
            return [outcome]
    if run.log:
        printed = run.log.read_bytes() if run.log.exists() else b""
        with writing(kept := failed_log(run.log)):
            kept.write_bytes(printed + message.encode(errors="replace"))
    # Another error may have left this process unfit for more runs, as one of CUDA's does.
    return (
        [Outcome(math.nan, failure=Failure(message, "nan"))]
        if names_nan(last_error(message))
        else Lost(message)
    )


def _outcome(functions: Functions, run: Call) -> Outcome:
    with files_read() as read, files_rewritten() as rewritten:
        if run.arm not in functions.loaded:
            functions.loaded[run.arm] = _Loaded(functions.code[run.arm])
        loaded, start = functions.loaded[run.arm], time.perf_counter()
        returned = loaded.function(**run.arguments)
        try:
            # On a GPU or in JAX, the work may end only when its result is read.
            scores = _scores(returned, [name for name in run.scores if name != WALL_TIME])
            outcome = Outcome(math.nan, time.perf_counter() - start)
            scores[WALL_TIME] = outcome.seconds
            outcome.score, outcome.further = scores[run.scores[0]], scores
        except HoldsupError as error:
            outcome = Outcome(math.nan, failure=Failure(str(error), "no_score"))
    functions.read |= read
    modules, packages = _imported(len(sys.modules))
    outcome.opened = [stamps_of(functions.read | modules) | packages]
    outcome.rewritten = sorted(rewritten)
    return outcome


def _scores(returned: object, names: list[str]) -> dict[str, float]:
    if not names:
        return {}
    if not isinstance(returned, Mapping):
        if len(names) > 1:
            raise HoldsupError(f"it must return a dict with {listed(names)}.")
        return {names[0]: _number(returned, "it returned")}
    scores: dict[str, float] = {}
    for name in names:
        if name in returned:
            value = math.nan if returned[name] is None else returned[name]
            scores[name] = _number(value, f"its {name} is")
        elif math.isfinite(scores.get(names[0], 0)):  # It may stop at NaN, without other scores.
            raise HoldsupError(f"its dict has no {name}. Its keys are: {listed(list(returned))}.")
    return scores


def _number(value: Any, what: str) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise HoldsupError(f"{what} {reprlib.repr(value)}, which is not one number.") from None


@lru_cache(maxsize=1)
def _imported(_count: int) -> tuple[set[str], dict[str, str]]:
    """The user's modules and the packages. Found anew only when their count has changed."""
    modules = (module for name, module in list(sys.modules.items()) if name != "__main__")
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    own = {file for file in files if isinstance(file, str) and is_users(file)}
    return own, dict.fromkeys(imported_packages(), UNSTAMPED)


def _free_the_gpu() -> None:
    """Torch keeps the memory that a run has used, and the other arm's process needs it."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        with suppress(RuntimeError):  # The run has already failed with this error.
            torch.cuda.empty_cache()


def _told(error: BaseException) -> str:
    frames = (x for x in traceback.extract_tb(error.__traceback__) if x.filename != __file__)
    lines = [
        *traceback.format_list(list(frames)[-_FRAMES:]),
        *traceback.format_exception_only(error),
    ]
    return f"it raised {last_error(''.join(lines))}\n{''.join(lines).rstrip()}"


@contextmanager
def _output_in(log: Path) -> Iterator[None]:
    """Send what this process prints, even from C, to `log`. An empty log is not kept."""
    with writing(log):
        file = log.open("wb")
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in originals:
            os.dup2(file.fileno(), stream)
        yield
    finally:
        sys.stderr.flush()
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)
        file.close()
        with writing(log):
            if printed := ends_of(log):
                log.write_bytes(printed)
            else:
                log.unlink()
