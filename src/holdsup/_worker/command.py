"""One run of the user's command. This is the task that a worker is given."""

import math
import os
import secrets
import shlex
import shutil
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Literal

from holdsup._data.scores import Score, last_score
from holdsup._errors import HoldsupError
from holdsup._files import writing
from holdsup._processes import RUN, end_marked, end_tree, process_ids
from holdsup._protocol.rules import WALL_TIME
from holdsup._protocol.trial import Failure, Outcome
from holdsup._sources.files import UNSTAMPED, VARIABLE, DataFile, inputs_among, stamps_of
from holdsup._sources.packages import metadata_of
from holdsup._sources.program import OUT
from holdsup._worker.output import (
    blocks_from_the_end,
    ends_of,
    failed_log,
    last_error,
    names_nan,
    tail,
)

_RECHECKED_BYTES = 1 << 20  # files up to this size are compared again after every run
_RANKS = "RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"
_OTHER_RANKS = b"\n[holdsup: the other ranks printed]\n"
_STARTUP = str(Path(__file__).with_name("startup"))


@dataclass(frozen=True)
class Place:
    """Where a program runs."""

    folder: Path
    files: dict[str, DataFile]
    """The files that must not change while the program runs."""
    environment: dict[str, str] = field(default_factory=dict)
    wrapper: Sequence[str] = ()
    """A prefix for the command line, such as a launcher and its arguments."""


@dataclass(frozen=True)
class Launch:
    words: list[str]
    scores: tuple[str, ...]
    """The name of the run's score, and then those of its further scores."""
    log: Path
    timeout: float | None
    folders: Path | None = None
    """Where to make the run's own folder, if the command has {out}."""
    scores_in: str | None = None
    """The path below {out} that holds the scores, if they are not printed."""


def launch(_: None, given: tuple[Launch, Place]) -> list[Outcome]:
    run, place = given
    since, token = time.time_ns(), secrets.token_hex(4)
    # Write to unique temporary files until the run ends: another command may share the store.
    record = run.log.with_suffix(f".{token}.{os.getpid()}")
    output, other_ranks = (Path(f"{record}.{end}") for end in ("running", "ranks"))
    with writing(run.log), ExitStack() as cleanup:
        if folder := run.folders and run.folders / f"{run.log.stem}-{token}":
            run = _in_its_folder(run, folder)
        for path in (record, output, other_ranks):
            path.touch()
            cleanup.callback(path.unlink)
        with output.open("wb") as log:
            outcome = _call(run, place, log, str(record))
        _add_reads(outcome, record, since, place.folder, folder)
        printed, by_others = ends_of(output), ends_of(other_ranks)
        if not outcome.failure:
            try:
                _add_scores(outcome, run, output)
            except HoldsupError as error:
                outcome.failure = Failure(f"{error}{_hint(run, printed, folder)}", "no_score")
        kept = failed_log(run.log) if outcome.failure else run.log
        kept.write_bytes(printed + (_OTHER_RANKS + by_others if by_others else b""))
        if outcome.failure:
            outcome.failure = _explained(outcome.failure, run, printed, by_others)
    _check_unedited(place.files)
    return [outcome]


def _in_its_folder(run: Launch, folder: Path) -> Launch:
    folder.mkdir(parents=True)
    words = [word.replace(OUT, str(folder)) for word in run.words]
    return replace(
        run, words=words, scores_in=run.scores_in and run.scores_in.replace(OUT, str(folder))
    )


def _add_scores(outcome: Outcome, run: Launch, output: Path) -> None:
    def score(name: str) -> Score:
        if name == WALL_TIME:
            return Score(outcome.seconds, "the clock")
        if run.scores_in:
            from holdsup._data.logs.one_run import final_score  # late, as it loads NumPy

            return final_score(Path(run.scores_in), name)
        if found := last_score(blocks_from_the_end(output), name):
            return found._replace(line=f"the line: {found.line}")
        raise HoldsupError(f"it printed no {name}. Print `{name}=0.123`, or a JSON line with it.")

    first = score(run.scores[0])
    # A program may stop at NaN, before it has its other scores.
    further = {name: score(name) for name in run.scores[1:] if math.isfinite(first.value)}
    outcome.score, outcome.line = first.value, first.line[:200]
    outcome.further = {name: found.value for name, found in further.items()}
    outcome.doubt = next((x.warning for x in (first, *further.values()) if x.warning), None)


def _hint(run: Launch, printed: bytes, folder: Path | None) -> str:
    """Why a program that ended well may have given no score."""
    is_submitted = b"Submitted batch job" in printed or Path(run.words[0]).name == "sbatch"
    if is_submitted and not (run.scores_in and {"--wait", "-W"} & set(run.words)):
        return (
            " sbatch returns before its job has run, and does not pass on the job's output. Write "
            "`sbatch --wait --output {out}/job.log ...`, and add --scores '{out}/job.log'."
        )
    if folder and not run.scores_in and any(folder.iterdir()):
        return " To read it from the files that the run wrote, add --scores '{out}'."
    return ""


def _explained(failure: Failure, run: Launch, printed: bytes, by_others: bytes) -> Failure:
    shown = tail(printed) or "  (it printed nothing)"
    if by_others:
        shown += f"\nOnly rank 0 gives the score. The other ranks ended:\n{tail(by_others)}"
    command, log = shlex.join(run.words), failed_log(run.log)
    message = f"{failure.message}\nCommand: {command}\nEnd of {log}:\n{shown}"
    return replace(failure, message=message)


def _add_reads(outcome: Outcome, record: Path, since: int, folder: Path, out: Path | None) -> None:
    """Add to `outcome` what the run read, from the record that `startup/sitecustomize.py` wrote.

    The first character of each entry gives its kind.
    """
    noted, out = defaultdict(set), out and out.resolve()
    for entry in os.fsdecode(record.read_bytes()).split("\0")[:-1]:
        if not (out and Path(entry[1:]).is_relative_to(out)):  # It held no input.
            noted[entry[0]].add(entry[1:])
    variables = {VARIABLE + name for name in noted["$"]}
    inputs = stamps_of(inputs_among(noted["="] | noted["<"] | variables, since))
    outcome.opened = [inputs | dict.fromkeys(metadata_of(map(Path, noted["@"])), UNSTAMPED)]

    def is_new(path: Path) -> bool:
        with suppress(OSError):
            return since < path.stat().st_mtime_ns <= time.time_ns()
        return False

    own = (path for path in map(Path, noted["<"]) if path.is_relative_to(folder))
    outcome.rewritten = sorted(str(x) for x in own if x.suffix != ".pyc" and is_new(x))
    listed = (
        path for path in map(Path, noted["="]) if path.is_relative_to(folder) and path.is_dir()
    )
    outcome.folders_written = [str(x) for x in listed if is_new(x) or any(map(is_new, x.glob("*")))]


def _call(run: Launch, place: Place, log: IO[bytes], record: str) -> Outcome:
    """Run the program, and end any process that it leaves behind. The outcome has no score yet."""
    environment = {**os.environ, **place.environment, RUN: record}
    # A file that is older than this was not written by the run. The time is taken from the file
    # system's clock, which may differ from this machine's.
    environment["HOLDSUP_START"] = str(Path(record).stat().st_mtime_ns)
    # A cluster may have set a rank variable for the worker itself. Such a variable says nothing
    # about the program's processes, so it is not watched.
    environment["HOLDSUP_RANKS"] = " ".join(x for x in _RANKS if os.environ.get(x, "0") == "0")
    inherited = environment.get("PYTHONPATH")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, inherited]))
    program, *rest = run.words
    if Path(program).name == program:  # Windows would look beside holdsup's own Python first
        program = shutil.which(program, path=environment.get("PATH")) or program
    words = [*place.wrapper, program, *rest]
    older, start = process_ids(), time.perf_counter()
    try:
        process = subprocess.Popen(words, cwd=place.folder, stdout=log, stderr=log, env=environment)
    except OSError as error:
        return Outcome(math.nan, failure=Failure(f"it could not be started: {error}."))
    # `wait` with a time limit would poll, and so add up to 50 ms to a run's time.
    timer = threading.Timer(run.timeout or 0, end_tree, [process.pid])
    try:
        if run.timeout:
            timer.start()
        status = process.wait()
        outcome = Outcome(math.nan, time.perf_counter() - start)
    finally:
        timer.cancel()
        if process.poll() is None:
            end_tree(process.pid)
        end_marked(record, but=older)
        process.wait()
    if status and run.timeout and outcome.seconds >= run.timeout:
        outcome.failure = Failure(
            f"it did not end within {run.timeout:g} s and was stopped. Look for an endless loop, "
            "or raise --trial-timeout."
        )
    elif status:
        outcome.failure = Failure(f"it ended with exit status {status}.")
        if 0 < status < 128:  # After a signal, the last line is not why the program stopped.
            cause = last_error(ends_of(Path(log.name)).decode(errors="replace"))
            kind: Literal["nan", "crash"] = "nan" if names_nan(cause) else "crash"
            outcome.failure = replace(outcome.failure, kind=kind, cause=cause)
    return outcome


def _check_unedited(files: dict[str, DataFile]) -> None:
    for path, file in files.items():
        large = Path(path).is_file() and Path(path).stat().st_size > _RECHECKED_BYTES
        if not (large or file.lies_at(path)):
            raise edited(path)


def edited(path: str) -> HoldsupError:
    return HoldsupError(
        f"{path} changed during the study. If you edited it, repeat the command. If the program "
        "writes it, put {seed} into its name, or allow that with --share."
    )
