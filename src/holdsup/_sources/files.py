"""Which files are the user's, and which of them the user's code reads."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]

_LARGE = 256 << 20  # bytes; a larger file does not travel, and is known by its size and time
_SYSTEM = ("/etc", "/proc", "/sys", "/usr/lib", "/usr/share")


def is_users(path: str) -> bool:
    """Whether a file belongs neither to Python, an installed package, holdsup nor the system."""
    return not path.startswith(_foreign_folders())


@cache
def _foreign_folders() -> tuple[str, ...]:
    installed = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    return "<frozen", *(f"{folder}{os.sep}" for folder in (*installed, PACKAGE, *_SYSTEM))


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


_watchers: list[dict[str, bool]] = []  # for each file opened, whether it was written


@contextmanager
def files_read() -> Iterator[set[str]]:
    """Collect the user's data files that Python opens meanwhile. Logs, being written, are not."""
    _install_hook()
    read: set[str] = set()
    opened: dict[str, bool] = {}
    _watchers.append(opened)
    try:
        yield read
    finally:
        _watchers.pop()
    paths = {_source_of(path) for path, written in opened.items() if not written}
    read |= {path for path in paths if is_users(path) and Path(path).is_file()}


def _source_of(path: str) -> str:
    with suppress(ValueError):
        return source_from_cache(path) if path.endswith(".pyc") else path
    return path


@cache
def _install_hook() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watchers and not isinstance(arguments[0], int):
            path = os.path.normpath(Path(os.fsdecode(arguments[0])).absolute())
            written = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            _watchers[-1][path] = written or _watchers[-1].get(path, False)

    sys.addaudithook(hear)


@cache
def source_digest(*parts: str) -> str:
    """A digest of some of holdsup's own files and folders."""
    files: list[Path] = []
    for path in (PACKAGE / part for part in parts):
        # Passing over a part that has moved would keep stale trials and pages in use.
        files += path.rglob("*.*") if path.is_dir() else [path.resolve(strict=True)]
    contents = (file.read_bytes() for file in sorted(files) if "__pycache__" not in file.parts)
    return hashlib.sha256(b"\0".join(contents)).hexdigest()
