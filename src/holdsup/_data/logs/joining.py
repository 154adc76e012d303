"""Logs that are pieces of one run: its checkpoints' scores, or its sessions if it was resumed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from holdsup._data import names
from holdsup._data.hints import Hints
from holdsup._data.logs import labels
from holdsup._data.logs.reading import Trace
from holdsup._data.runs import Curve
from holdsup._report import ReportWarning

# The settings that resuming a run may change.
_OF_RESUMING = {"resume", "ckpt", "checkpoint", "dir", "path", "out", "output", "epochs", "steps"}
_RESUMED = ReportWarning(
    code="resumed_runs",
    message="a later log of the same arm and seed goes on from this one, so they count as one run.",
)


def with_checkpoints(traces: Sequence[Trace], root: Path, hints: Hints) -> list[Trace]:
    """Join checkpoints' scores into curves: ema/step_100 and ema/step_200 are two steps of ema.

    A run that has a log of its own uses that log instead.
    """
    pieces: dict[tuple[str, str], list[tuple[int, Trace]]] = {}
    whole: dict[tuple[str, str], Trace] = {}
    for trace in traces:
        name = trace.path.relative_to(root).as_posix()
        if place := _checkpoint(name, len(trace.curve.steps) == 1, hints):
            pieces.setdefault((place[0], trace.task), []).append((place[1], trace))
        else:
            whole[name, trace.task] = trace
    if len({names.split_seed(name)[0] for name, _ in (*pieces, *whole)}) < 2:
        return list(traces)  # all checkpoints belong to one run, so they are the arms to compare
    for (name, task), each in pieces.items():
        in_order = [
            t if len(t.curve.steps) > 1 else replace(t, curve=Curve.of(t.curve.values, [step]))
            for step, t in sorted(each, key=lambda piece: piece[0])
        ]
        whole.setdefault((name, task), replace(_joined(in_order), path=root / name))
    return sorted(whole.values(), key=lambda trace: trace.path)


def _checkpoint(name: str, is_one_score: bool, hints: Hints) -> tuple[str, int] | None:
    """The run and the step that a checkpoint's path names, or None.

    "epoch_10" is read as a setting if a seed follows it, or if its log has a whole curve.
    """
    if hints.rows == "runs" or not (found := [*labels.CHECKPOINT.finditer(name)]):
        return None
    before, after = name[: found[-1].start()], name[found[-1].end() :]
    level = names.split_seed(name[: found[-1].end()])[0].count("/") + 1
    is_step = is_one_score or found[-1][1].lower() in ("checkpoint", "ckpt")
    if not is_step or names.split_seed(after)[1] or f"folder{level}" in (hints.arm, hints.task):
        return None
    run = (before + after).strip("-_/")
    return (run, int(found[-1][2])) if run else None


def with_resumed(traces: Sequence[Trace], root: Path) -> list[Trace]:
    """Logs of one arm, seed and config are one run if each starts later than the one before."""
    runs = [trace.path.relative_to(root).as_posix() for trace in traces]
    seeds = labels.columns(runs, [trace.config for trace in traces]).get("seed", [""] * len(runs))
    groups: dict[object, list[Trace]] = {}
    for trace, run, arm, seed in zip(traces, runs, labels.arms_of(runs), seeds, strict=True):
        config = [item for item in trace.config.items() if _stays(item[0])]
        key = arm, seed, trace.task, re.sub(r"\d+", "", run), repr(sorted(config))
        groups.setdefault(key if seed else id(trace), []).append(trace)
    found = []
    for each in groups.values():
        in_order = sorted(each, key=lambda trace: trace.curve.steps[0])
        goes_on = [one.curve.steps[0] < then.curve.steps[0] for one, then in pairwise(in_order)]
        if goes_on and all(goes_on):
            joined = _joined(in_order)
            found.append(replace(joined, path=in_order[0].path, doubts=[*joined.doubts, _RESUMED]))
        else:
            found += each
    return found


def _stays(setting: str) -> bool:
    return not _OF_RESUMING & set(names.words(setting))


def _joined(pieces: Sequence[Trace]) -> Trace:
    steps, values, *_ = zip(*(piece.curve for piece in pieces), strict=True)
    curve = Curve(np.concatenate(steps), np.concatenate(values))
    return replace(pieces[-1], curve=curve).settled()
