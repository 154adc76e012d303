"""lm-evaluation-harness: a JSON file with one score for each task."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from holdsup._data import names
from holdsup._data.logs.log import Format, Log
from holdsup._data.runs import Curve
from holdsup._data.tables.files import read_json
from holdsup._files import reading

_DATED = re.compile(r"results_\d{4}-\d\d-\d\dT.*|results")
_OPENING = re.compile(rb'"results"\s*:\s*\{\s*"[^"]*"\s*:\s*\{')
_NO_METRICS = re.compile(r"_stderr\b|^sample_(len|count)")


def _run_of(file: Path) -> Path | None:
    if file.suffix.lower() != ".json":
        return None
    with reading(file), file.open("rb") as opened:
        head = opened.read(1 << 14)
    if not (_OPENING.search(head) and b"_stderr" in head):
        return None
    return file.parent if _DATED.fullmatch(file.stem) else file.with_suffix("")


def _read(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    scores: dict[str, dict[str, list[float]]] = {}
    stated: dict[str, Mapping[str, Any]] = {}
    # The file names hold timestamps, so the files are in order of time.
    for data in map(read_json, files):
        groups = {task for task, parts in _part(data, "group_subtasks").items() if parts}
        stated |= _part(data, "higher_is_better")
        results = _part(data, "results")
        # Skip groups: each is the mean of tasks that are also listed.
        for task in (task for task in results if task not in groups | {*_part(data, "groups")}):
            for key, value in _part(results, task).items():
                if isinstance(value, int | float) and not _NO_METRICS.search(key):
                    scores.setdefault(task, {}).setdefault(key, []).append(value)
    return [_log(task, each, _part(stated, task), metric) for task, each in scores.items()]


def _part(data: Any, key: str) -> Mapping[str, Any]:
    part = data.get(key) if isinstance(data, Mapping) else None
    return part if isinstance(part, Mapping) else {}


def _log(
    task: str, scores: dict[str, list[float]], stated: Mapping[str, Any], metric: str | None
) -> Log:
    """One task's log.

    The harness names a score "METRIC,FILTER", and the filter is dropped unless the metric has
    several.
    """
    bare = [key.partition(",")[0] for key in scores]
    keys = {
        name if bare.count(name) == 1 and key != metric else key: key
        for name, key in zip(bare, scores, strict=True)
    }
    ways = {name: stated.get(name.partition(",")[0], names.higher_is_better(name)) for name in keys}
    return Log(
        {
            name: partial(Curve.of, scores[key], [0] * len(scores[key]))
            for name, key in keys.items()
        },
        task=task,
        higher_is_better={name: bool(way) for name, way in ways.items() if way or name in stated},
    )


HARNESS = Format("lm-eval's results", _run_of, _read)
