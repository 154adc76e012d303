"""What a program printed, kept in a file."""

import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from holdsup._data.logs.labels import own_run
from holdsup._data.logs.log import Format, Log
from holdsup._data.runs import Curve
from holdsup._data.scores import Score, find_scores
from holdsup._data.tables.files import read_text
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning

_NAME = re.compile(r"""(?<![\w/.-])([a-z][\w/]*)["']?(?: *[=:│] *-?\d| +-?\d+\.\d)""", re.I)
_STEPS = [
    re.compile(rf"""(?<![\w/.-])(?:{name})["']?[\s=:\[(]*(\d+(?:,\d{{3}}\b)*(?:\.\d+)?)""", re.I)
    for name in ("global_step|steps?|iter|iteration", "epoch")
]
# Some programs print their own source first. It runs on to a line that no source would have.
_SOURCE = re.compile(r"^(?:import [\w.]+(?: as \w+)?$|from [\w.]+ import |def \w+\(.*[:(,]$)", re.M)
_OUTPUT = re.compile(r"^(?:={10}|-{10}|\[?(?:(?i:step|iter|epoch)[: ]+)?\d|INFO)", re.MULTILINE)
_CRASH = "Traceback (most recent call last)"
# If the metric is absent, search this many final characters for other names to suggest.
_NAMED_IN = 100_000


def _read(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    return [_log(file, metric) for file in files]


def _without_source(text: str) -> str:
    parts, start = [], 0
    while (source := _SOURCE.search(text, start)) and (end := _OUTPUT.search(text, source.end())):
        parts.append(text[start : source.start()])
        start = end.start()
    return "".join(parts) + text[start:]


def _log(file: Path, metric: str | None) -> Log:
    text, state = _without_source(read_text(file)), ""
    try:
        scores = find_scores(text, metric) if metric else []
    except HoldsupError as error:
        try:  # a traceback may quote the line that prints the score
            scores, state = find_scores(text.partition(_CRASH)[0], metric or ""), "failed"
        except HoldsupError:
            raise HoldsupError(f"Cannot read a score from {file}: {error}") from None
    if not (metric and scores):
        others = {name for name in _NAME.findall(text[-_NAMED_IN:]) if name != metric}
        return Log({name: partial(_curve_or_none, text, name) for name in others}, file=file)
    warning = scores[-1].warning
    doubt = ReportWarning(code="qualified_score", message=warning) if warning else None
    has_crashed = text.rfind(_CRASH) > text.rfind(scores[-1].line[-40:])
    return Log({metric: partial(_curve, scores, has_crashed)}, file=file, state=state, doubt=doubt)


def _curve(scores: Sequence[Score], has_crashed: bool = False) -> Curve:
    axes = [[_step(pattern, score.line) for score in scores] for pattern in _STEPS]
    for axis in axes:  # a final score is often printed without its step
        if len(axis) > 1 and math.isnan(axis[-1]):
            axis[-1] = axis[-2]
    curve = Curve.of([score.value for score in scores], *axes)
    return curve._replace(broke_before=math.inf) if has_crashed else curve


def _curve_or_none(text: str, name: str) -> Curve:
    try:
        return _curve(find_scores(text, name))
    except HoldsupError:
        return Curve.of([])


def _step(pattern: re.Pattern[str], line: str) -> float:
    return float(found[1].replace(",", "")) if (found := pattern.search(line)) else math.nan


PLAIN = Format("plain logs", own_run(".log", ".out", ".txt"), _read, False)
