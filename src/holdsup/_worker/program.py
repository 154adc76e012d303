"""One run of the user's program. This is the task that a worker is given."""

import os
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from holdsup._data.scores import last_score
from holdsup._errors import HoldsupError
from holdsup._files import writing
from holdsup._protocol.trial import Outcome
from holdsup._sources.files import DataFile

_TAIL_LINES = 15
_RECHECKED_BYTES = 1 << 20  # files up to this size are compared again after every run


@dataclass(frozen=True)
class Launch:
    words: list[str]
    folder: Path
    files: dict[str, DataFile]
    scores: tuple[str, ...]
    """The score that this run is for, then any other that it must print."""
    log: Path


def launch(_: None, run: Launch) -> list[Outcome]:
    start = time.perf_counter()
    # Under a name of its own until it is read: another command may share the store.
    partial = run.log.with_suffix(f".{os.getpid()}.running")
    with writing(run.log):
        with partial.open("wb") as log:
            try:
                status = subprocess.call(run.words, cwd=run.folder, stdout=log, stderr=log)
            except OSError as error:
                raise HoldsupError(f"Cannot run {shlex.join(run.words)}: {error}") from error
        seconds = time.perf_counter() - start
        output = partial.read_text(encoding="utf-8", errors="replace")
        partial.replace(run.log)
    try:
        _check_unedited(run.files)
        if status:
            raise HoldsupError(f"it ended with exit status {status}.")
        scores = [_required(output, name) for name in run.scores]
    except HoldsupError as problem:
        tail = "\n".join(f"  {line[:300]}" for line in output.splitlines()[-_TAIL_LINES:])
        raise HoldsupError(
            f"A run failed: {problem}\nCommand: {shlex.join(run.words)}\n"
            f"End of {run.log}:\n{tail or '  (it printed nothing)'}"
        ) from None
    return [Outcome(scores[0], seconds)]


def _required(output: str, name: str) -> float:
    if (score := last_score(output, name)) is None:
        raise HoldsupError(f"it printed no {name}. Print `{name}=0.123`, or a JSON line with it.")
    return score


def _check_unedited(files: dict[str, DataFile]) -> None:
    for path, file in files.items():
        large = Path(path).is_file() and Path(path).stat().st_size > _RECHECKED_BYTES
        if not (large or file.lies_at(path)):
            raise HoldsupError(
                f"{path} changed during the study. If you edited it, repeat the command. If the "
                "program writes it, pass it as --out, or put {seed} into its name."
            )
