"""What repeats a study in an empty folder: its command with short names, and the idea's files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from holdsup._options.declaring import each
from holdsup._options.ideas import RunOptions
from holdsup._render.cards.reproduce import short_names
from holdsup._report import Reproduction
from holdsup._sources.references import InFile, names_table
from holdsup._sources.snapshot import Snapshot
from holdsup._worker.messages import Preflight, Setup

MOST_BYTES = 100_000
"""A report carries this much source code. Files that do not fit are only named."""


def reproduction_of(
    options: RunOptions, preflights: Sequence[Preflight], verb: str = "run"
) -> Reproduction:
    snapshots = [preflight.setup.snapshot for preflight in preflights]
    paths = [Path(module.path) for s in snapshots for module in s.modules.values()]
    paths += (Path(path) for snapshot in snapshots for path in snapshot.files)
    # A file beside or below the idea's keeps its relative path, as the code may look there.
    folders = [str(entry.parent) for p in preflights for entry in _entries(p.setup)]
    folders += (*(folder for s in snapshots for folder in s.folders), snapshots[0].cwd)
    roots = {path: Path(next(filter(path.is_relative_to, folders), path.parent)) for path in paths}
    tables = (_resolved(track) for track in each(options.track) if names_table(track))
    names = short_names({table: table.parent for table in tables} | roots)

    def renamed(given: object) -> object:
        if isinstance(given, list | tuple):
            return [renamed(one) for one in given]
        if not isinstance(given, str | Path):
            return given
        attribute = re.search(r"(:\w+)?$", str(given))
        assert attribute
        path = _resolved(str(given)[: attribute.start()])
        name = names.get(path) if path.suffix else None
        return name + attribute[0] if name else given

    files, room = {}, MOST_BYTES
    for path, source in dict(pair for p in preflights for pair in _code(p.setup)).items():
        if len(source) <= room:
            files[names[path]], room = source.decode(errors="replace"), room - len(source)
    portable = options.changed(
        idea=renamed(options.idea),
        track=renamed(options.track),
        baseline=renamed(options.baseline),
    )
    needs = [name for name in names.values() if name not in files]
    idea, track = (
        str(x) if isinstance(x, str | Path) else None for x in (portable.idea, portable.track)
    )
    command = portable.command(verb)
    return Reproduction(command=command, files=files, needs=needs, idea=idea, track=track)


def _resolved(given: object) -> Path:
    return Path(str(given)).expanduser().resolve()


def _entries(setup: Setup) -> list[Path]:
    return [given.path for given in (setup.idea, setup.baseline) if isinstance(given, InFile)]


def _code(setup: Setup) -> Iterator[tuple[Path, bytes]]:
    """The idea's and the baseline's files, with what they import from their own folders."""
    for entry in _entries(setup):
        beside = {
            _module_name(Path(module.path), entry.parent): module
            for module in setup.snapshot.modules.values()
            if Path(module.path).is_relative_to(entry.parent)
        }
        own = _module_name(entry, entry.parent)
        imported = Snapshot(modules=dict(beside)).imports(own) & beside.keys()
        for name in sorted(imported, key=lambda name: (name != own, name)):
            yield Path(beside[name].path), beside[name].source


def _module_name(path: Path, folder: Path) -> str:
    return ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
