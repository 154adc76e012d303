"""From training curves to one score a run, taken where all the runs had trained alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from holdsup._data.hints import At
from holdsup._data.runs import FINISHED, LOST, Curve, Mask, Runs, split, varies_within
from holdsup._errors import HoldsupError
from holdsup._stats import FEWEST_RUNS, Floats
from holdsup._text import listed, plural

_ALIKE = 0.05  # Ends that differ by less than this share are the same, as for episodes in RL.
_SHARED = 0.8  # A step that all runs logged is preferred, if it is this far on or further.
_BY_DESIGN = 0.25  # If over this share of each arm ends early, that is early stopping.


class Scored(NamedTuple):
    runs: Runs
    reading: str
    """Which step was judged, such as "each at its last of 40 steps"."""
    caveat: str = ""
    """A sentence for the verdict, if some runs went on beyond that step."""


def scored_at(runs: Runs, at: At, higher_is_better: bool) -> Scored:
    """Give each run its score. One that did not get as far as the others is lost."""
    lengths = np.array([len(curve.steps) for curve in runs.curves])
    if not lengths.any():
        return Scored(runs, "")
    ends, finals = np.array([_last_point(curve) for curve in runs.curves]).T
    has_diverged = ~np.isfinite(finals)
    limits, is_short = np.full(len(runs), np.inf), np.zeros(len(runs), dtype=bool)
    if isinstance(at, float):
        limits[:], is_short = at, ends < at
    for task in split(runs.task) if not isinstance(at, float) else ():
        is_short[task] = _broke_off([runs.curves[k] for k in task], ends[task])
        whole = task[runs.is_finished[task] & ~has_diverged[task] & ~is_short[task]]
        if len(whole) and at != "last" and lengths.max() > 1:
            arms = [whole[each] for each in split(runs.arm[whole])]
            # An arm that is too small for a test must not cut the others short.
            large = [each for each in arms if len(each) >= FEWEST_RUNS]
            by_arm = [ends[each] for each in (large if len(large) > 1 else arms)]
            is_short[task] |= ends[task] < _least_end(by_arm, None if at else ends[task])
            reached = [runs.curves[k] for k in whole if not is_short[k]]
            # For its best, a run may stop early, but no arm gets longer to find it.
            limits[task] = min(map(max, by_arm)) if at else _common_step(reached)
    limits[has_diverged & (at is None)] = np.inf

    sign = -1 if higher_is_better else 1
    limited = zip(runs.curves, limits.tolist(), strict=True)
    step, score = np.array([_chosen_point(curve, x, at, sign) for curve, x in limited]).T
    is_scored = runs.is_finished & ~np.isnan(step) & (has_diverged | ~is_short)
    status = np.where(is_scored, FINISHED, np.maximum(runs.status, LOST))
    runs, went_on = replace(runs, score=score, status=status), is_scored & (ends > limits)
    if isinstance(at, float):
        if not is_scored.any():
            first = min(curve.steps[0] for curve in runs.curves if len(curve.steps))
            raise HoldsupError(
                f"No run spans step {_shown(at)}. "
                f"Give --at with one from {_shown(first)} to {_shown(np.nanmax(ends))}."
            )
        which = "" if (step[is_scored] == at).all() else "its last score up to "
        return Scored(runs, f"each at {which}step {_shown(at)}")
    if went_on.any():
        if not all(curve.has_steps for curve in runs.curves if len(curve.steps)):
            raise _unlike("The runs have different numbers of scores, and their logs name no steps")
        if np.isnan(step[lengths > 0]).any():
            raise _unlike("Some runs have their first score after others have ended")
        runs = replace(runs, final=None if at else finals)
        return Scored(runs, *_cut(runs, limits[went_on], ends, went_on, at))
    lengths = lengths[is_scored] if is_scored.any() else lengths
    count = plural(int(lengths.max()), "step")
    if np.ptp(lengths):
        count = f"{lengths.min():,} to {count}"
    return Scored(runs, f"each at its {at or 'last'} of {count}" if lengths.max() > 1 else "")


def require_equal_training(runs: Runs, axes: Sequence[Floats]) -> None:
    """Refuse final scores if, by each of these measures, one arm trained longer than another."""

    def differs(steps: Floats) -> bool:
        tasks = (steps[each] for each in split(runs.task))
        return not varies_within(steps, runs.cell) and any(
            np.ptp(x) > _ALIKE * x.max() for x in tasks
        )

    if len(runs) and axes and all(map(differs, axes)):
        raise _unlike("The arms were scored after different numbers of steps")


def _last_point(curve: Curve) -> tuple[float, float]:
    return (curve.steps[-1], curve.values[-1]) if len(curve.steps) else (np.nan, np.nan)


def _broke_off(curves: list[Curve], ends: Floats) -> Mask:
    """Whether each run's scores gave way to blanks or a traceback, where others' go on."""
    silent = np.array([curve.broke_before for curve in curves])
    if not (silent > ends).any():
        return np.zeros(len(ends), dtype=bool)
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    return np.searchsorted(steps, silent, "right") > np.searchsorted(steps, ends, "right")


def _least_end(by_arm: list[Floats], every: Floats | None) -> float:
    """A run that ends before this was cut short.

    An arm was meant to reach its last end if another of `every` run ends there too, or else the end
    that most of its runs have.
    """

    def planned(ends: Floats) -> float:
        if every is not None and np.count_nonzero(every == ends.max()) > 1:
            return float(ends.max())
        middle = float(np.median(ends))
        is_usual = np.abs(ends - middle) <= _ALIKE * abs(middle)
        return middle if 2 * is_usual.sum() > len(ends) else float(ends.min())

    least = min(map(planned, by_arm)) * (1 - _ALIKE)
    stop_early = all(np.mean(ends < least) > _BY_DESIGN for ends in by_arm)
    return float(min(map(min, by_arm))) if stop_early else least


def _common_step(curves: list[Curve]) -> float:
    """The last step that all reached. It is infinite if each may count with its own last."""
    first, last = (float(end(curve.steps[-1] for curve in curves)) for end in (min, max))
    if first == last:
        return first
    shared = reduce(np.intersect1d, (curve.steps for curve in curves))
    if len(shared) and shared[-1] >= _SHARED * first:
        return float(shared[-1])
    return first if last > first + _ALIKE * abs(first) else np.inf


def _chosen_point(curve: Curve, limit: float, at: At, sign: int) -> tuple[float, float]:
    """The step and the score to judge. The best is among the finite scores."""
    curve = curve.take(slice(np.searchsorted(curve.steps, limit, "right")))
    if at != "best" or not np.isfinite(curve.values).any():
        return _last_point(curve)
    best = np.where(np.isfinite(curve.values), sign * curve.values, np.inf).argmin()
    return curve.steps[best], curve.values[best]


def _unlike(cause: str) -> HoldsupError:
    return HoldsupError(f"{cause}. If each run's own last score is a fair one, give --at last.")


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
