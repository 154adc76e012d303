"""From each run's files to one curve of the metric."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from holdsup._data import names
from holdsup._data.logs.configs import Configs
from holdsup._data.logs.finding import Run
from holdsup._data.logs.labels import arm_of
from holdsup._data.logs.log import Format, Log, NotOneRunError
from holdsup._data.runs import Curve
from holdsup._data.tables.table import NoRowsError
from holdsup._errors import HoldsupError
from holdsup._report import ReportWarning
from holdsup._text import listed

REPEATED = ReportWarning(
    code="repeated_steps",
    message="a step has several values, and the last counts. That is right for a resumed run, and "
    "wrong if one log holds several runs, or a later score is of another model or other data.",
)
_SEVERAL = ReportWarning(
    code="several_runs",
    message="its log starts anew several times, and each part counts as a run. If they are folds "
    "or stages of one run, put its seed or its number into the log's name.",
)


@dataclass(frozen=True)
class Trace:
    """A run's curve of the metric, on one task. It is empty if the run left no score."""

    path: Path
    home: Path
    """The path of its log, which `path` extends if that holds several runs."""
    format: Format
    source: str
    """The log's file as in --metric FILE:NAME, or empty if the format does not separate files."""
    metric: str
    curve: Curve
    task: str = ""
    config: dict[str, object] = field(default_factory=dict)
    state: str = ""
    higher_is_better: bool | None = None
    doubts: Sequence[ReportWarning] = ()

    def settled(self) -> "Trace":
        """Drop the points that were overwritten, as when a run resumes from an earlier step."""
        steps, values, *_ = self.curve
        if not len(steps):
            return self
        stands = np.append(steps[:-1] < np.minimum.accumulate(steps[::-1])[::-1][1:], True)
        kept = self.curve.take(stands)
        successors = kept.values[np.searchsorted(kept.steps, steps).clip(max=len(kept.steps) - 1)]
        is_rewritten = not np.allclose(successors, values, atol=0, equal_nan=True)
        doubts = [*self.doubts, REPEATED] if is_rewritten else self.doubts
        return replace(self, curve=kept, doubts=doubts)

    def runs(self) -> list["Trace"]:
        """Split a log to which several runs were appended: both steps and scores start anew.

        A log with a seed or a number of its own, or that a framework wrote, is one run.
        """
        steps, values, has_steps, _ = self.curve
        labels = map(names.kind, self.config)
        has_seed = names.split_seed(self.path.as_posix())[1] or names.SEEDS.intersection(labels)
        is_one = (
            has_seed or self.format.is_framework or re.search(r"(run|[-_])\d{1,3}$", self.home.name)
        )
        if is_one or not (has_steps and len(steps)):
            return [self]
        is_anew = ~(np.abs(values[1:] - values[0]) >= np.abs(np.diff(values)))
        starts = 1 + np.flatnonzero((steps[1:] == steps[0]) & (steps[:-1] > steps[0]) & is_anew)
        parts = enumerate(np.split(np.arange(len(steps)), starts) if len(starts) else ())
        found = [
            replace(self, path=self.path / f"run_{k}", curve=self.curve.take(x), doubts=[_SEVERAL])
            for k, x in parts
        ]
        return found or [self]


@dataclass
class Harvest:
    traces: list[Trace] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    """The metrics that the logs hold, to suggest in an error."""
    errors: list[HoldsupError] = field(default_factory=list)
    """The errors of files that could not be read, and were left out."""


class _RivalsError(HoldsupError):
    pass


def harvest(runs: Sequence[Run], metric: str) -> Harvest:
    found, (source, _, name) = Harvest(), metric.partition(":")
    is_chosen = bool(name) and any(_only(run, source).files for run in runs)
    name = name if is_chosen else metric
    configs = Configs(lambda known: bool(_alike(name, known)), found.errors)
    for run in runs:
        try:
            traces = _traces(_only(run, source) if is_chosen else run, name, found)
        except HoldsupError as error:
            is_fatal = _is_surely_a_run(run) or isinstance(error, _RivalsError)
            if is_fatal and not isinstance(error, NotOneRunError):
                raise
            found.errors.append(error)
            continue
        beside = configs.of(run.path) if traces and any(run.files.values()) else {}
        for trace in traces:
            label = f"{source}:{trace.metric}" if is_chosen else trace.metric
            whole = replace(trace, metric=label, config=beside | trace.config)
            found.traces += [each.settled() for each in whole.runs()]
    return found


def _is_surely_a_run(run: Run) -> bool:
    suffixes = {file.suffix for files in run.files.values() for file in files}
    is_numbered = names.split_seed(run.path.name)[1] or run.path.name[-1:].isdigit()
    return run.is_framework or bool(is_numbered or suffixes & {".log", ".out"})


def _source(run: Run, file: Path) -> str:
    """A file's path within its run, or else its suffix, so that it is the same in every run."""
    is_inside = file.is_relative_to(run.path)
    return file.relative_to(run.path).as_posix() if is_inside else file.suffix[1:]


def _only(run: Run, *sources: str) -> Run:
    files = {k: [f for f in each if _source(run, f) in sources] for k, each in run.files.items()}
    return Run(run.path, {kind: each for kind, each in files.items() if each})


def _logs(
    run: Run, metric: str | None, is_framework: bool, errors: list[HoldsupError]
) -> Iterator[tuple[Format, Log]]:
    for each, files in run.files.items():
        if each.is_framework == is_framework:
            try:
                yield from ((each, log) for log in each.read(run.path, files, metric))
            except NoRowsError:  # the run ended before it logged anything
                continue
            except HoldsupError as error:
                errors.append(error)


def _traces(run: Run, metric: str, found: Harvest) -> list[Trace]:
    """A run's curves of the metric.

    A framework's logs take priority over other files, even over files that fail to parse.
    """
    errors: list[HoldsupError] = []
    every = _candidates(run, metric, True, found, errors)
    if any(len(trace.curve.steps) for trace in every):
        # A `loss` in val.csv may differ from the framework's `loss`, so read it too and warn.
        if not names.names_split(metric):
            sources = [_source(run, file) for files in run.files.values() for file in files]
            beside = _only(run, *filter(names.names_held_out, sources))
            every += _candidates(beside, metric, False, Harvest(), [])
    else:
        every += [] if errors else _candidates(run, metric, False, found, errors)
        if errors:
            raise errors[0]
    found.errors += errors
    rivals: dict[tuple[Path, str], list[Trace]] = {}
    is_one_run = any(len(trace.curve.steps) and trace.path == run.path for trace in every)
    for trace in (trace for trace in every if trace.path == run.path or not is_one_run):
        rivals.setdefault((trace.path, trace.task), []).append(trace)
    if not rivals and run.files:  # It ended before it logged anything.
        return [Trace(run.path, run.path, next(iter(run.files)), "", metric, Curve.of([]))]
    return [_one_of(each) for each in rivals.values()]


def _candidates(
    run: Run, metric: str, is_framework: bool, found: Harvest, errors: list[HoldsupError]
) -> list[Trace]:
    traces = []
    for kind, log in _logs(run, metric, is_framework, errors):
        name = _match(metric, list(log.curves), run.path)
        try:
            curve = log.curves[name]() if name else Curve.of([])
        except HoldsupError as error:
            errors.append(error)
            continue
        found.names.update(log.curves)
        name = name or metric
        traces.append(
            Trace(
                path=run.path / log.name.replace("..", "…").lstrip("/"),
                home=run.path,
                format=kind,
                source=_source(run, log.file) if log.file else "",
                metric=name,
                curve=curve,
                task=log.task,
                config=dict(log.config),
                state=log.state,
                higher_is_better=log.higher_is_better.get(
                    name, log.higher_is_better.get(name.lower())
                ),
                doubts=[log.doubt] if log.doubt else [],
            )
        )
    return traces


def _one_of(every: list[Trace]) -> Trace:
    """Choose among several logs of one run: a framework's first, then the one with the most steps.

    If their final scores disagree, raise or warn.
    """
    config = {name: value for trace in reversed(every) for name, value in trace.config.items()}
    state = max(trace.state for trace in every)
    traces = [trace for trace in every if len(trace.curve.steps)]
    best = max(traces, key=lambda t: (t.format.is_framework, t.curve.steps[-1]), default=every[0])
    odd = [t for t in traces if t.source and t is not best and not agree(t.curve, best.curve)]
    if any(t.format is best.format or not best.format.is_framework for t in odd):
        choices = listed(sorted(f"{t.source}:{t.metric}" for t in traces if t.source))
        raise _RivalsError(
            f"The files of {best.path} differ on {best.metric}. Give --metric with: {choices}."
        )
    doubts = best.doubts
    if beside := [t for t in odd if not t.format.is_framework]:
        message = (
            f"{best.metric} was read from {best.format.name}, and {beside[0].source} has another. "
            f"To judge that, give --metric {beside[0].source}:{beside[0].metric}."
        )
        doubts = [*doubts, ReportWarning(code="other_logs", message=message)]
    return replace(best, config=config, state=state, doubts=doubts)


def agree(first: Curve, second: Curve) -> bool:
    """Whether two logs end on one score. If at one step, it may be printed with fewer digits."""
    one, other = first.values[-1], second.values[-1]
    if first.has_steps and second.has_steps and first.steps[-1] != second.steps[-1]:
        return bool(one == other)
    low, high = sorted((one, other), key=lambda x: len(f"{x:.12g}"))
    is_rounded = any(round(high, digits) == low for digits in range(2, 9))
    return is_rounded or math.isclose(one, other, rel_tol=1e-6) or str(one) == str(other)


def _alike(metric: str, known: list[str]) -> list[str]:
    """The names for `metric`, ignoring case and any prefix: "loss" finds "history.loss"."""
    return list(filter(re.compile(rf"(?i)(.+[./])?{re.escape(metric)}(,.+)?").fullmatch, known))


def _match(metric: str, known: list[str], run: Path) -> str | None:
    alike = _alike(metric, known)
    if metric in alike:
        return metric
    alike = [name for name in alike if len(name) == len(metric)] or alike
    if len(alike) > 1:
        raise HoldsupError(f"Which is {metric!r} in {run}? Give --metric with: {listed(alike)}.")
    return alike[0] if alike else None


def only_metric(runs: Sequence[Run]) -> str:
    """Infer the metric, if there is one candidate.

    A number that is constant in each arm is a setting, and no candidate.
    """
    finals: dict[str, set[float]] = {}
    errors: list[HoldsupError] = []
    has_framework = any(run.is_framework for run in runs)
    for run in runs:
        for _, log in _logs(run, None, has_framework, errors):
            try:
                for name in filter(names.may_be_metric, log.curves):
                    last = log.curves[name]().values[-1:]
                    finals.setdefault(name, set()).update(last)
            except HoldsupError as error:
                errors.append(error)
        if sum(names.lower_is_better([name]) for name in finals) > 1:
            break  # there are already two candidates, and more runs cannot remove one
    arms = len({arm_of(run.path.parent.name + "/" + run.path.name) for run in runs})
    found = [name for name in finals if names.lower_is_better([name]) or len(finals[name]) > arms]
    if len(found := found or list(finals)) == 1:
        return found[0]
    if found:
        raise HoldsupError(f"Which is the metric? Give --metric with: {listed(sorted(finals))}.")
    raise errors[0] if errors else HoldsupError("The logs hold no scores.")
