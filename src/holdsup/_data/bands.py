"""Each arm's mean curve, for plotting."""

from collections.abc import Collection, Sequence

import numpy as np

from holdsup._data.runs import Curve, Runs
from holdsup._report import Band

_DRAWN_STEPS = 64
_DRAWN_RUNS = 1_000


def bands(runs: Runs, wanted: Collection[tuple[str, str | None]]) -> list[Band]:
    """The mean and sd of each wanted (arm, task), over the steps that all its runs reached."""
    curves: dict[tuple[str, str | None], list[Curve]] = {key: [] for key in wanted}
    for arm, task, curve in zip(runs.arm, runs.task, runs.curves, strict=False):
        if len(curve.steps) > 1:
            curves.get((runs.arms[arm], runs.tasks[task]), []).append(curve)
    found = (_band(*key, each[:_DRAWN_RUNS]) for key, each in curves.items() if each)
    return [band for band in found if len(band.steps) > 1]


def _band(arm: str, task: str | None, curves: Sequence[Curve]) -> Band:
    first, last = max(c.steps[0] for c in curves), min(c.steps[-1] for c in curves)
    grid = max((curve.steps for curve in curves), key=len)
    grid = grid[(first <= grid) & (grid <= last)]
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, min(len(grid), _DRAWN_STEPS)).astype(int))]
    with np.errstate(all="ignore"):  # a diverged run makes the mean NaN, which needs no warning
        scores = np.array([np.interp(grid, curve.steps, curve.values) for curve in curves])
        mean, deviation = scores.mean(axis=0), scores.std(axis=0, ddof=min(1, len(curves) - 1))
    return Band(
        arm=arm, task=task, steps=grid.tolist(), mean=mean.tolist(), deviation=deviation.tolist()
    )
