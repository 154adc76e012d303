"""Logs as one table, with a row and a curve for each run."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from holdsup._data import names
from holdsup._data.hints import Hints
from holdsup._data.logs import labels
from holdsup._data.logs.finding import Run
from holdsup._data.logs.joining import with_checkpoints, with_resumed
from holdsup._data.logs.log import Format
from holdsup._data.logs.reading import Trace, harvest, only_metric
from holdsup._data.source import Source
from holdsup._data.tables import Table
from holdsup._data.tables.numbers import TEXT
from holdsup._errors import HoldsupError, unknown
from holdsup._report import ReportWarning
from holdsup._text import listed, plural


def tabled(runs: Sequence[Run], hints: Hints, warnings: list[ReportWarning]) -> Source:
    metric = hints.metric or only_metric(runs)
    found = harvest(runs, metric)
    if not (scored := [trace for trace in found.traces if len(trace.curve.steps)]):
        if found.errors or found.names:
            raise (
                found.errors[0] if found.errors else unknown("metric", metric, sorted(found.names))
            )
        raise HoldsupError(
            f"The logs hold no {metric}, and no other scores. Write each score as {metric}=0.5, "
            "or in a list of numbers or of records."
        )
    traces = _without_side_files(scored, hints)
    if len({trace.path for trace in traces}) < 2 and not hints.arm:
        raise HoldsupError(
            f"Found a single run with {metric}: {traces[0].path}. Give the folder above all the "
            "runs, laid out as ARM/seed_0, ARM/seed_1 and so on."
        )
    root = Path(os.path.commonpath([trace.path.parent for trace in traces]))
    beside = {trace.path for trace in scored} - {trace.path for trace in traces}
    traces = with_resumed(with_checkpoints(traces, root, hints), root)
    traces += _lost(found.traces, traces, root)
    unscored = {trace.task for trace in found.traces} - {trace.task for trace in scored} - {""}
    for code, what, items in (
        ("missing_tasks", f"tasks without {metric}", sorted(unscored)),
        ("other_logs", "logs that lie beside the runs", [_name(x, root) for x in sorted(beside)]),
        ("unread_files", "files that cannot be read", [str(e).rstrip(".") for e in found.errors]),
    ):
        if items:
            message = f"Left out {what} ({len(items):,}): {listed(items, 5)}."
            warnings.append(ReportWarning(code=code, message=message))
    warnings += _doubts(traces, root)
    return replace(_source(traces, root, hints), metrics=sorted(found.names))


def _without_side_files(traces: Sequence[Trace], hints: Hints) -> list[Trace]:
    """Drop what sums up runs: a file above them, or an unnumbered one among numbered ones."""
    traces = [trace for trace in traces if trace.format.is_framework] or traces
    homes = {trace.home: trace.format for trace in traces}
    inner = ((folder, _name(home, folder)) for home in homes for folder in home.parents)
    above = {folder for folder, rest in inner if not labels.CHECKPOINT.search(rest)}
    seeded = Counter(home.parent for home in homes if names.split_seed(home.name)[1])
    numbered = {(x.parent, kind) for x, kind in homes.items() if x.name[-1:].isdigit()}

    def is_side_file(home: Path, kind: Format) -> bool:
        is_odd = seeded[home.parent] > 1 or any(
            (home.parent, x) in numbered for x in kinds - {kind}
        )
        is_plain = not (
            re.search(r"\d", home.name) or hints.has_baseline([home.name]) or home.is_dir()
        )
        return home in above or (is_odd and is_plain)

    kinds = set(homes.values())
    return [trace for trace in traces if not is_side_file(trace.home, trace.format)]


def _lost(every: Sequence[Trace], runs: Sequence[Trace], root: Path) -> list[Trace]:
    """The logs without a score that lie where runs do, and are folders or are named like them."""
    known = {(trace.path, trace.task) for trace in runs}
    places = {(len(trace.path.parts), trace.task) for trace in runs}
    kinds, paths = {trace.source for trace in runs}, {trace.path for trace in runs}
    are_seeded = all(names.split_seed(trace.path.name)[1] for trace in runs)

    def is_a_run(trace: Trace) -> bool:
        path, name = trace.path, trace.path.name
        if (path, trace.task) in known or (len(path.parts), trace.task) not in places:
            return False
        if trace.format.is_framework or path != trace.home or path.is_dir():
            return True
        # seed3_args.json belongs to seed3.json.
        is_side_file = any(
            path.with_name(name[: x.end()]) in paths for x in re.finditer(r"\d+", name)
        )
        is_named = names.split_seed(name)[1] if are_seeded else re.search(r"\d", name)
        return bool(is_named) and not is_side_file and trace.source in {"", *kinds}

    empty = (x for x in every if not len(x.curve.steps) and x.path.is_relative_to(root))
    return list(filter(is_a_run, empty))


def _source(traces: Sequence[Trace], root: Path, hints: Hints) -> Source:
    named, metric = [_name(trace.path, root) for trace in traces], traces[0].metric
    columns = {"run": named, **labels.columns(named, [trace.config for trace in traces])}
    arm = hints.arm if hints.arm != "arm" else None
    if arm is None:
        arms = labels.arms(named, columns, hints)
        arm, columns = (
            (arms, columns) if isinstance(arms, str) else ("arm", columns | {"arm": arms})
        )
    # --baseline may name a run's folder instead of its arm.
    if (baseline := hints.baseline) and arm == "arm" and baseline not in columns[arm]:
        baseline = next(iter({labels.arm_of(f"{baseline}/version_0")} & {*columns[arm]}), baseline)
    if any(trace.task for trace in traces):
        columns["task"] = [trace.task for trace in traces]
    columns["state"] = [trace.state for trace in traces]
    columns[metric] = [str(x.curve.values[-1]) if len(x.curve.steps) else "" for x in traces]
    cells = ((name, np.array(each, TEXT)) for name, each in columns.items())
    table = Table("the logs", cells, named_by="run")
    seed = hints.seed or ("seed" if "seed" in columns else None)
    by = hints.task or labels.tasks(columns, table.find(arm), hints)
    ways = {trace.higher_is_better for trace in traces if len(trace.curve.steps)}
    return Source(
        table,
        replace(hints, metric=metric, arm=arm, seed=seed, task=by, baseline=baseline),
        logs=listed(list(dict.fromkeys(trace.format.name for trace in traces))),
        curves=[trace.curve for trace in traces],
        higher_is_better=ways.pop() if len(ways) == 1 else None,
    )


def _name(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _doubts(traces: Sequence[Trace], root: Path) -> list[ReportWarning]:
    """One warning for each code, with the message of the first run that raised it."""
    kinds: dict[str, dict[str, str]] = {}
    for trace in traces:
        for doubt in trace.doubts:
            kinds.setdefault(doubt.code, {})[_name(trace.path, root)] = doubt.message
    warnings = []
    for code, messages in kinds.items():
        (run, message), *others = messages.items()
        more = f" (and {plural(len(others), 'other run')})" if others else ""
        warnings.append(ReportWarning(code=code, message=f"In {run}{more}: {message}"))
    return warnings
