"""From training curves to one score a run, taken where all the runs had trained alike."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from holdsup._data.hints import At
from holdsup._data.runs import FINISHED, LOST, NONE, Curve, Indices, Mask, Runs, split
from holdsup._errors import HoldsupError
from holdsup._stats import Floats
from holdsup._text import listed, plural

_ALIKE = 0.05  # Ends that differ by less than this share are the same, as for episodes in RL.
_SHARED = 0.8  # A step that all runs logged is preferred, if it is this far on or further.


class Scored(NamedTuple):
    runs: Runs
    reading: str
    """Which step was judged, such as "each at its last of 40 steps"."""
    caveat: str = ""
    """A sentence for the verdict, if some runs went on beyond that step."""


def scored_at(runs: Runs, at: At, higher_is_better: bool) -> Scored:
    """Give each run its score. One that did not get as far as the others is lost."""
    if not (lengths := [len(curve.steps) for curve in runs.curves if len(curve.steps)]):
        return Scored(runs, "")
    ends = np.array([curve.steps[-1] if len(curve.steps) else np.nan for curve in runs.curves])
    has_diverged = np.array([not np.isfinite(curve.values[-1:]).all() for curve in runs.curves])
    limits, is_short = np.full(len(runs), np.inf), np.zeros(len(runs), dtype=bool)
    if isinstance(at, float):
        limits[:], is_short = at, ends < at
    elif at != "last" and max(lengths) > 1:
        for task in split(runs.task):
            if len(whole := task[runs.is_finished[task] & ~has_diverged[task]]):
                arms = [ends[whole[each]] for each in split(runs.arm[whole])]
                planned = min(_planned_end(each, None if at else ends[task]) for each in arms)
                is_short[task] = ends[task] < planned - _ALIKE * abs(planned)
                reached = [runs.curves[k] for k in whole if not is_short[k]]
                # For its best, a run may stop early, but no arm gets longer to find it.
                limits[task] = min(map(max, arms)) if at else _common_step(reached)
        limits[has_diverged & (at is None)] = np.inf

    sign = -1 if higher_is_better else 1
    limited = zip(runs.curves, limits.tolist(), strict=True)
    chosen = np.array([_choose(curve, limit, at, sign) for curve, limit in limited])
    is_scored = runs.is_finished & (chosen != NONE) & (has_diverged | ~is_short)
    if isinstance(at, float) and runs.is_finished.any() and not is_scored.any():
        first = min(curve.steps[0] for curve in runs.curves if len(curve.steps))
        raise HoldsupError(
            f"No run spans step {_shown(at)}. "
            f"Give --at with one from {_shown(first)} to {_shown(np.nanmax(ends))}."
        )
    step, score = np.full((2, len(runs)), np.nan)
    for run in np.flatnonzero(is_scored).tolist():
        steps, values, _ = runs.curves[run]
        step[run], score[run] = steps[chosen[run]], values[chosen[run]]
    status = np.where(is_scored, FINISHED, np.maximum(runs.status, LOST))
    runs = replace(runs, score=score, status=status)
    went_on = is_scored & (ends > limits)
    if isinstance(at, float):
        which = "" if (step[is_scored] == at).all() else "its last score up to "
        return Scored(runs, f"each at {which}step {_shown(at)}")
    if went_on.any():
        _require_steps(runs, chosen)
        return Scored(runs, *_cut(runs, limits[went_on], ends, went_on, at))
    lengths = [len(runs.curves[k].steps) for k in np.flatnonzero(is_scored).tolist()] or lengths
    count = plural(max(lengths), "step")
    if min(lengths) < max(lengths):
        count = f"{min(lengths):,} to {count}"
    return Scored(runs, f"each at its {at or 'last'} of {count}" if max(lengths) > 1 else "")


def _planned_end(ends: Floats, of_all_arms: Floats | None) -> float:
    """Where an arm's runs were meant to end: where most do, or the last if another ends there too.

    If they stop all over, as with early stopping, it is where the first does.
    """
    middle = float(np.median(ends))
    if of_all_arms is not None and np.count_nonzero(of_all_arms == ends.max()) > 1:
        return float(ends.max())
    is_usual = np.abs(ends - middle) <= _ALIKE * abs(middle)
    return middle if 2 * is_usual.sum() > len(ends) else float(ends.min())


def _common_step(curves: list[Curve]) -> float:
    """The last step that all reached. It is infinite if each may count with its own last."""
    first, last = (float(end(curve.steps[-1] for curve in curves)) for end in (min, max))
    if first == last:
        return first
    shared = reduce(np.intersect1d, (curve.steps for curve in curves))
    if len(shared) and shared[-1] >= _SHARED * first:
        return float(shared[-1])
    return first if last > first + _ALIKE * abs(first) else np.inf


def _choose(curve: Curve, limit: float, at: At, sign: int) -> int:
    """The index of the score to judge. The best is among the finite ones."""
    last = int(np.searchsorted(curve.steps, limit, "right")) - 1
    losses = sign * curve.values[: last + 1]
    if at != "best" or not np.isfinite(losses).any():
        return last
    return int(np.where(np.isfinite(losses), losses, np.inf).argmin())


def _require_steps(runs: Runs, chosen: Indices) -> None:
    if not all(curve.has_steps for curve in runs.curves if len(curve.steps)):
        cause = "The runs have different numbers of scores, and their logs name no steps"
    elif ((chosen == NONE) & np.array([len(curve.steps) > 0 for curve in runs.curves])).any():
        cause = "Some runs have their first score after others have ended"
    else:
        return
    raise HoldsupError(f"{cause}. If each run's own last score is a fair one, give --at last.")


def _cut(runs: Runs, limits: Floats, ends: Floats, went_on: Mask, at: At) -> tuple[str, str]:
    step = f"step {_shown(limits[0])}, " if len(set(limits)) == 1 else ""
    where = f"{step}the last step that all runs reached"
    if at == "best":
        where = f"its best up to {step}the last step that all arms reached"
    arms = listed([runs.arms[arm] for arm in np.unique(runs.arm[went_on])], 4)
    beyond = f"runs of {arms} went on, to step {_shown(ends[went_on].max())}"
    return f"each at {where}", f"Each run counts at {where}; {beyond}."


def _shown(step: float) -> str:
    return f"{step:,.10g}"
