"""The final score of one run, from the file or the folder that it wrote."""

import math
from pathlib import Path

from holdsup._data.logs.finding import find_runs, format_of
from holdsup._data.logs.labels import CHECKPOINT
from holdsup._data.logs.reading import Trace, agree, harvest
from holdsup._data.scores import Score, last_score
from holdsup._data.tables.files import read_text
from holdsup._errors import HoldsupError
from holdsup._text import listed


def final_score(path: Path, metric: str) -> Score:
    if not path.exists():
        raise HoldsupError(f"it did not write {path}.")
    if path.is_file() and not format_of(path):  # such as YAML, or a file without a suffix
        if score := last_score([read_text(path)], metric):
            return score
        raise HoldsupError(f"{path} has no {metric}. Write it as `{metric}: 0.123`.")
    found = harvest(find_runs([path], [], has_ranks=True), metric)
    traces = [trace for trace in found.traces if len(trace.curve.steps)]
    if not traces:
        known = f" It has {listed(sorted(found.names))}." if found.names else ""
        raise found.errors[0] if found.errors else HoldsupError(f"{path} has no {metric}.{known}")
    # A folder may hold a score several times over: in checkpoints, a history and a summary.
    traces = [x for x in traces if not CHECKPOINT.search(_name(x, path))] or traces
    first, *others = traces
    if not all(agree(first.curve, other.curve) for other in others):
        names = listed(list(dict.fromkeys(_name(trace, path) for trace in traces)), 5)
        raise HoldsupError(
            f"{path} has several scores called {metric}, in {names}. Let --scores name one file, "
            "which holds one run."
        )
    has_failed = first.state == "failed" or first.curve.broke_before == math.inf
    if has_failed:
        raise HoldsupError(f"by its own record in {path}, it did not finish.")
    value, doubt = float(first.curve.values[-1]), next((x.message for x in first.doubts), None)
    return Score(value, f"{first.metric} of {_name(first, path)} ({first.format.name})", doubt)


def _name(trace: Trace, path: Path) -> str:
    """Where a trace lies below `path`."""
    if path.is_file():
        return path.name
    inner = trace.home.relative_to(path)
    is_a_suffix = trace.source and not trace.home.is_dir()
    return f"{inner}.{trace.source}" if is_a_suffix else (inner / trace.source).as_posix()
