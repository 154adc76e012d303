"""Which files are the user's, and which of them the user's code reads."""

import hashlib
import os
import re
import site
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from holdsup._digest import digest

PACKAGE = Path(__file__).parents[1]

# Bytes. A larger file is not sent to workers, and is identified by its size and time.
_LARGE = 256 << 20
ABSENT = "- absent"
"""The stamp of a file that a run tried to open, but that did not exist."""
UNSTAMPED = ""
"""A placeholder for a stamp that the main process fills in, as a worker's machine may differ."""
VARIABLE = "$"
"""Environment variables are tracked like files, under names such as $DROPOUT."""
# Variables that differ between two launches of the same experiment, and so are not tracked. If one
# does affect the score, rerunning a stored trial reveals it.
_OF_A_LAUNCH = re.compile(
    r"\$((OLD)?PWD|TMPDIR|SHLVL|_|COLUMNS|LINES|CUDA_VISIBLE_DEVICES|PYTEST_CURRENT_TEST)$|"
    r"\$(HOLDSUP|SLURM|SSH|GITHUB|RUNNER|TERM|TMUX|XDG_SESSION)"
)
_SYSTEM = ("/etc", "/proc", "/sys", "/usr/lib", "/usr/share")


def is_users(path: str) -> bool:
    """Whether a file belongs neither to Python, an installed package, holdsup nor the system."""
    return not (path.startswith(_foreign_folders()) or path in _installed_elsewhere())


@cache
def _foreign_folders() -> tuple[str, ...]:
    installed = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    return "<frozen", *(f"{folder}{os.sep}" for folder in (*installed, PACKAGE, *_SYSTEM))


@cache
def _installed_elsewhere() -> set[str]:
    """Files of packages installed outside site-packages, as by `pip install --target`.

    They are listed one by one, because the user's own files may be in the same folder.
    """
    folders = [x for x in sys.path if not f"{x}{os.sep}".startswith(_foreign_folders())]
    wheels = (found for found in distributions(path=folders) if found.read_text("RECORD"))
    return {str(Path(file.locate()).absolute()) for wheel in wheels for file in wheel.files or ()}


@dataclass(frozen=True)
class DataFile:
    digest: str
    content: bytes | None = None

    @classmethod
    def at(cls, path: str, *, carry: bool = False) -> "DataFile":
        status = Path(path).stat()
        if status.st_size > _LARGE:
            return cls(f"{status.st_size} bytes at {int(status.st_mtime)}")
        content = Path(path).read_bytes()
        return cls(hashlib.sha256(content).hexdigest(), content if carry else None)

    def lies_at(self, path: str) -> bool:
        return Path(path).is_file() and DataFile.at(path).digest == self.digest


def stamp(path: str) -> str:
    """A file's or folder's state: its size and times for a quick check, then its digest."""
    if path.startswith(VARIABLE):
        # Store only a digest, since the value may be a secret.
        return f"- {digest([path, os.environ.get(path[1:])])}"
    return _stamp(path, _status(path)) if _exists(path) else ABSENT


def stamps_of(inputs: Iterable[str]) -> dict[str, str]:
    """Stamps of the files and variables that a run read, for a worker to send back."""
    kept = (path for path in inputs if not _OF_A_LAUNCH.match(path))
    return {path: UNSTAMPED if path.startswith(VARIABLE) else stamp(path) for path in kept}


def _exists(path: str) -> bool:
    return os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113, as Path may raise


@cache
def _stamp(path: str, status: str) -> str:
    if Path(path).is_dir():
        names = {child.name for child in Path(path).glob("*")} - {"__pycache__"}
        return f"{status} {digest(sorted(names))}"
    return f"{status} {DataFile.at(path).digest}"


def _status(path: str) -> str:
    status = Path(path).stat()
    return f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"


def is_unchanged(path: str, stamped: str) -> bool:
    if _exists(path) and stamped.startswith(f"{_status(path)} "):
        return True
    return content_of(stamp(path)) == content_of(stamped)


def content_of(stamped: str) -> str:
    return stamped.partition(" ")[2]


def inputs_among(opened: Iterable[str], since: int) -> set[str]:
    """The opened paths that are inputs: the user's files, including missing ones.

    Files modified after `since` (in nanoseconds) are outputs, even if C code wrote them.
    """

    def is_input(path: str) -> bool:
        if not os.path.exists(path):  # noqa: PTH110
            return True
        return _exists(path) and not since < Path(path).stat().st_mtime_ns <= time.time_ns()

    return {path for path in map(_source_of, opened) if is_users(path) and is_input(path)}


# The methods that call os.environ[name] internally.
_LOOK_UPS = "get", "getenv", "setdefault", "pop", "__contains__"
# O_RDWR does not count as writing, since np.memmap reads with it.
_WRITING = os.O_WRONLY | os.O_CREAT
_watchers: list[dict[str, bool]] = []  # for each file opened, whether it was written
_readers: list[dict[str, int]] = []  # for each file read, when it had been written


@contextmanager
def files_read() -> Iterator[set[str]]:
    """Collect the files and variables that users' code reads in the block, but not its outputs."""
    read: set[str] = set()
    opened: dict[str, bool] = {}
    start = time.time_ns()
    with watching(opened):
        yield read
    read |= inputs_among((path for path, written in opened.items() if not written), start)


@contextmanager
def files_rewritten() -> Iterator[set[str]]:
    """Collect the user's files that the block reads as it found them, and then changes."""
    _install_hook()
    start, rewritten = time.time_ns(), set[str]()
    _readers.append(read := dict[str, int]())
    try:
        yield rewritten
    finally:
        _readers.pop()
    rewritten |= {
        path for path, then in read.items() if 0 < then <= start and _written_at(path) > then
    }


def _written_at(path: str) -> int:
    return Path(path).stat().st_mtime_ns if os.path.isfile(path) else 0  # noqa: PTH113


@contextmanager
def watching(opened: dict[str, bool]) -> Iterator[None]:
    _install_hook()
    _watchers.append(opened)
    try:
        yield
    finally:
        _watchers.pop()


def _source_of(path: str) -> str:
    with suppress(ValueError):
        return source_from_cache(path) if path.endswith(".pyc") else path
    return path


@cache
def _install_hook() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (_watchers or _readers) and not isinstance(arguments[0], int):
            path = os.path.normpath(Path(os.fsdecode(arguments[0])).absolute())
            written = bool(arguments[2] & _WRITING)
            for opened in _watchers:
                opened[path] = written or opened.get(path, False)
            for read in _readers:
                if path not in read and is_users(path) and not path.endswith(".pyc"):
                    read[path] = 0 if written else _written_at(path)

    def look_up(environment: Any, name: str) -> Any:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_name in _LOOK_UPS:
            if is_users(frame.f_code.co_filename):
                break
            frame = frame.f_back
        if _watchers and isinstance(name, str) and is_users(frame.f_code.co_filename):
            for opened in _watchers:
                opened[f"{VARIABLE}{name}"] = False
        return plainly(environment, name)

    is_users("")  # fill its caches now, since doing so reads environment variables
    plainly = type(os.environ).__getitem__
    type(os.environ).__getitem__ = look_up  # type: ignore[method-assign]
    sys.addaudithook(hear)


@cache
def source_digest(*parts: str) -> str:
    """A digest of some of holdsup's own files and folders."""
    files: list[Path] = []
    for path in (PACKAGE / part for part in parts):
        # Raise if a part is missing. Skipping it would let stale trials and pages pass as current.
        files += path.rglob("*.*") if path.is_dir() else [path.resolve(strict=True)]
    contents = (file.read_bytes() for file in sorted(files) if "__pycache__" not in file.parts)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()
