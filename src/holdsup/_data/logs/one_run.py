"""The final score of one run, from the file or the folder that it wrote."""

import math
import re
from pathlib import Path

from holdsup._data.logs.finding import find_runs, format_of
from holdsup._data.logs.histories import JSON
from holdsup._data.logs.labels import CHECKPOINT
from holdsup._data.logs.reading import Trace, agree, harvest
from holdsup._data.scores import Score, last_score
from holdsup._data.tables.files import read_text
from holdsup._errors import HoldsupError
from holdsup._text import listed

_YAML_NAN = re.compile(r"(?i)(?<=[\s-])\.(nan|inf)\b")


def final_score(path: Path, metric: str) -> Score:
    if not path.exists():
        raise HoldsupError(f"it did not write {path}.")
    if path.is_file() and not format_of(path):  # such as YAML, or a file without a suffix
        if score := last_score([_YAML_NAN.sub(r"\1", read_text(path))], metric):
            return score
        raise HoldsupError(f"{path} has no {metric}. Write it as `{metric}: 0.123`.")
    runs = find_runs([path], [], has_ranks=True)
    for file in (file for run in runs for file in run.files.get(JSON, ())):
        if _ends_in_null(read_text(file), metric):
            return Score(math.nan, file.name)
    found = harvest(runs, metric)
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
    steps, values, _, goes_on_to = first.curve
    if first.state == "failed" or goes_on_to == math.inf:
        raise HoldsupError(f"by its own record in {path}, it did not finish.")
    value, doubt = float(values[-1]), next((each.message for each in first.doubts), None)
    # Pandas writes NaN as an empty cell. That is a divergence if a score was due by then.
    due = steps[-1] + (steps[-1] - steps[-2] if len(steps) > 1 else max(steps[-1], 1))
    if first.source.endswith(("csv", "tsv")) and goes_on_to >= due:
        value = math.nan
    elif goes_on_to > steps[-1]:
        doubt = f"the last {metric} is from step {steps[-1]:g}, but training went on after that."
    where = _name(first, path) if first.source else first.format.name
    return Score(value, f"{where}, as {first.metric}", doubt)


def _ends_in_null(text: str, metric: str) -> bool:
    """The readers take null for a score that was not logged. At the end, it is a run's NaN."""
    key = re.escape(metric.rpartition(".")[2])
    values = re.findall(rf'(?i)"(?:[^"]*[./])?{key}"\s*:\s*(\[[^\]]*|\w+|\S)', text)
    return bool(values) and values[-1].rstrip().endswith("null")


def _name(trace: Trace, path: Path) -> str:
    """Where a trace lies below `path`."""
    if path.is_file():
        return path.name
    inner = trace.home.relative_to(path)
    is_a_suffix = trace.source and not trace.home.is_dir()
    return f"{inner}.{trace.source}" if is_a_suffix else (inner / trace.source).as_posix()
