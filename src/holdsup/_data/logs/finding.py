"""Grouping the log files under some folders into runs, with each run found only once."""

import filecmp
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from holdsup._data import names
from holdsup._data.logs import configs
from holdsup._data.logs.formats import FORMATS
from holdsup._data.logs.labels import CHECKPOINT
from holdsup._data.logs.log import MOST_RUNS, Format
from holdsup._errors import HoldsupError
from holdsup._files import reading
from holdsup._report import ReportWarning
from holdsup._text import listed

MOST_FILES = 500_000
MOST_LOG_BYTES = 5_000_000_000

_NUMBERED = re.compile(r"(version|run)[-_]?\d+")
_RANK = re.compile(r"(.*(?<![a-z])rank[-_]?)(\d+)([^/]*)(/[^/]*)?", re.IGNORECASE)
_COPY = re.compile(r"(?:[-_ ]+copy(?: \(?\d+\)?)?| \(\d+\))(?=$|[./])", re.IGNORECASE)
_SKIPPED = ("__pycache__", "__MACOSX", "wandb")  # W&B's folder holds copies of a run's output


@dataclass(frozen=True)
class Run:
    path: Path
    files: dict[Format, list[Path]] = field(default_factory=dict)
    """The run's files by format, in the order of `FORMATS`."""

    @property
    def is_framework(self) -> bool:
        return any(each.is_framework for each in self.files)


def format_of(file: Path) -> tuple[Format, Path] | None:
    """A file's format and the run that it belongs to, or None if it is not a log."""
    if file.name in configs.FILES:
        return None
    return next(((each, run) for each in FORMATS if (run := each.run_of(file))), None)


def find_runs(
    paths: Sequence[Path], warnings: list[ReportWarning], *, has_ranks: bool
) -> list[Run]:
    """Find the runs in `paths`, which are either all folders or all files."""
    roots = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100, as links keep their names
    is_walked = roots[0].is_dir()
    found = {}
    for file in sorted(_files(roots, warnings)) if is_walked else roots:
        if known := format_of(file):
            is_above = is_walked and not any(known[1].is_relative_to(root) for root in roots)
            found[file] = known[0], file.parent if is_above else known[1]
    if has_ranks and (others := _other_ranks([*found])):
        shown = listed([os.path.relpath(file, os.path.commonpath(roots)) for file in others], 5)
        message = (
            f"Left out the logs of processes other than rank 0 ({len(others):,}): {shown}. If each "
            "is a run of its own, give --rows runs."
        )
        warnings.append(ReportWarning(code="other_logs", message=message))
        for file in others:
            del found[file]
    homes = {home for kind, home in found.values() if kind.is_framework}
    # A stray log in the top folder must not turn everything below it into one run.
    homes -= set(roots) if len(roots) == 1 else set()
    runs: dict[Path, Run] = {}
    for file, (kind, home) in sorted(found.items(), key=lambda item: FORMATS.index(item[1][0])):
        owner = home if kind.is_framework and CHECKPOINT.match(home.name) else _owner(home, homes)
        # A framework's folder holds other files too, such as vocabularies. Keep only those with a
        # usual log's name, such as metrics.json, or the suffix .log.
        if kind.is_framework or home == owner or home == file.parent or file.suffix == ".log":
            runs.setdefault(owner, Run(owner)).files.setdefault(kind, []).append(file)
    _refuse_if_large(list(runs.values()))
    return [runs[path] for path in sorted(runs)]


def _other_ranks(files: Sequence[Path]) -> list[Path]:
    """The logs of distributed processes other than rank 0.

    Process ranks count 0, 1, 2 without gaps, which tells them from LoRA ranks such as rank_4 and
    rank_8.
    """
    runs: dict[tuple[str, ...], dict[int, list[Path]]] = {}
    for file in files:
        found = _RANK.fullmatch(file.as_posix())
        if found and not names.split_seed(found[4] or "")[1]:
            runs.setdefault((found[1], found[3]), {}).setdefault(int(found[2]), []).append(file)
    whole = [ranks for ranks in runs.values() if max(ranks) + 1 == len(ranks)]
    return [file for ranks in whole for rank, each in ranks.items() if rank for file in each]


def _owner(home: Path, homes: set[Path]) -> Path:
    """The outermost run folder that contains `home`.

    The search stops at a folder that is clearly a run of its own, such as seed_3 or version_2.
    """
    owner = home
    for inner, outer in zip((home, *home.parents), home.parents, strict=False):
        is_numbered = outer in homes and _NUMBERED.fullmatch(inner.name)
        if is_numbered or (names.split_seed(inner.name)[1] and not names.split_seed(outer.name)[1]):
            break
        owner = outer if outer in homes else owner
    return owner


def _files(roots: Sequence[Path], warnings: list[ReportWarning]) -> Iterator[Path]:
    """Yield each file once. Symlinks come last, so a run keeps its real name and not "latest"."""
    pending, seen, count = deque(roots), set[Path](), 0
    repeated, broken = list[Path](), list[Path]()
    while pending:
        path = pending.popleft()
        if not path.exists():
            broken.append(path)
        elif (real := path.resolve()) in seen or _is_named_copy(path):
            repeated += [path] if path.is_dir() or format_of(path) else []
        elif path.is_dir():
            seen.add(real)
            with reading(path):
                inside = sorted(path.iterdir(), reverse=True)
            if (count := count + len(inside)) > MOST_FILES:
                raise HoldsupError(
                    f"The folders are too large: they hold over {MOST_FILES:,} files. "
                    "Name only those with the runs."
                )
            for entry in inside:
                if not entry.name.startswith(".") and entry.name not in _SKIPPED:
                    (pending.append if entry.is_symlink() else pending.appendleft)(entry)
        elif path.is_file():
            seen.add(real)
            yield path
    for code, what, links in (
        ("duplicate_runs", "copies of, or links to, what is there under another name", repeated),
        ("unread_files", "links to nothing", broken),
    ):
        if links:
            shown = listed([os.path.relpath(link, os.path.commonpath(roots)) for link in links], 5)
            warnings.append(ReportWarning(code=code, message=f"Left out {what}: {shown}."))


def _is_named_copy(path: Path) -> bool:
    """Whether a file manager has made this file, as "seed_3 copy/log.txt" or "run_3 (1).json"."""
    original = Path(_COPY.sub("", path.as_posix()))
    return original != path and original.is_file() and filecmp.cmp(original, path, shallow=False)


def _refuse_if_large(runs: Sequence[Run]) -> None:
    size = 0
    for file in (file for run in runs for files in run.files.values() for file in files):
        with reading(file):
            size += file.stat().st_size
    if size > MOST_LOG_BYTES or len(runs) > MOST_RUNS:
        raise HoldsupError(
            f"The logs are too large: {len(runs):,} of them hold {size / 1e6:,.0f} MB, and the "
            f"limits are {MOST_RUNS:,} and {MOST_LOG_BYTES / 1e6:,.0f} MB. Name fewer folders."
        )
