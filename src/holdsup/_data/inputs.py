"""Whatever was given (files, folders of logs, frames, arrays) as one table."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from holdsup._data import names
from holdsup._data.tables import Table, read_table, table_of
from holdsup._data.tables.events import read_logs
from holdsup._data.tables.memory import from_columns
from holdsup._errors import HoldsupError


@dataclass(frozen=True)
class Source:
    table: Table
    origin: str | None = None
    """With several inputs, the column that says which of them a row came from."""
    last_steps: dict[str, dict[str, int]] = field(default_factory=dict)
    """For logs: by scalar and run, the step at which it was last written."""


def load(results: Sequence[Any]) -> Source:
    if not results:
        raise HoldsupError("Give the results to compare: a table, or one for each arm.")
    paths = [Path(item) for item in results if isinstance(item, str | os.PathLike)]
    if paths and len(paths) < len(results):
        raise HoldsupError("Give either files or values in memory, not some of each.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise HoldsupError("The same file is given twice. Its runs would count double.")
    if folders := [path for path in paths if path.is_dir()]:
        if len(folders) < len(paths):
            raise HoldsupError(f"{folders[0]} is a folder. Give either folders of logs or files.")
        return _logs(folders)
    if len(results) == 1:
        return Source(read_table(paths[0]) if paths else table_of(results[0], "the data"))
    if paths:
        return _stacked([read_table(path) for path in paths], _short_names(paths))
    ideas = ["idea"] if len(results) == 2 else [f"idea {i}" for i in range(1, len(results))]
    arms = ["baseline", *ideas]
    return _stacked([table_of(*pair) for pair in zip(results, arms, strict=True)], arms)


def _stacked(tables: Sequence[Table], labels: Sequence[str]) -> Source:
    taken = {names.kind(name) for table in tables for name in table.names}
    origin = "input_file" if "file" in taken else "file"
    added = {origin: labels}
    rests, seeds = zip(*map(names.split_seed, labels), strict=True)
    if all(seeds):  # one file a run
        added = {origin: rests} if taken & names.SEEDS else {origin: rests, "seed": seeds}
    return Source(Table.stacked(tables, **added), origin)


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Each path without the folders and the file name that all of them share."""
    full = [path.absolute() for path in paths]
    root = os.path.commonpath([path.parent for path in full])
    inner = [path.relative_to(root) for path in full]
    if len({path.name for path in inner}) == 1:
        return [path.parent.as_posix() for path in inner]
    bare = [path.with_suffix("").as_posix() for path in inner]
    return bare if len(set(bare)) == len(bare) else [path.as_posix() for path in inner]


def _logs(folders: Sequence[Path]) -> Source:
    runs = read_logs(folders)
    if len(runs) < 2:
        raise HoldsupError(
            f"{folders[0]} holds a single run. Give the folder above all the runs, laid out as "
            "ARM/seed_0, ARM/seed_1 and so on."
        )
    root = os.path.commonpath(list(runs))
    scalars = {run.relative_to(root).as_posix(): tags for run, tags in runs.items() if tags}
    tags = sorted({tag for each in scalars.values() for tag in each} - {"arm", "seed", "run"})
    if not tags:
        raise HoldsupError(f"The logs in {folders[0]} hold no scalars.")
    arms, seeds = zip(*map(_arm_and_seed, scalars), strict=True)
    columns: list[tuple[str, Sequence[object]]] = [("arm", arms), ("run", list(scalars))]
    columns += [("seed", seeds)] if any(seeds) else []
    columns += [(t, [each.get(t, (0, None))[1] for each in scalars.values()]) for t in tags]
    steps = {t: {run: each[t][0] for run, each in scalars.items() if t in each} for t in tags}
    return Source(from_columns("the logs", columns), last_steps=steps)


def _arm_and_seed(run: str) -> tuple[str, str]:
    """From "ema/seed_3" or "ema_seed3". In "ema/version_3" and "ema_3", 3 is not a seed."""
    rest, seed = names.split_seed(run)
    if seed:
        return re.sub(r"/version_\d+$", "", rest), seed
    return (run.rpartition("/")[0] or re.sub(r"[-_ ](run[-_]?)?\d+$", "", run)), ""
