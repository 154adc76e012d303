"""One smooth surface through an arm's trials: a local, robust polynomial of the loss."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from holdsup._stats import Floats

CLEAR = 3.0  # standard errors, by which a difference is more than noise
NEAR = 1.5  # widths from the centre, beyond which a trial fades from the fit

# Ridge penalties: a term's prior variance is that of the noise, divided by these.
_LINEAR, _SQUARE, _PRODUCT, _CUBE, _CHOICE = 0.5, 1.0, 8.0, 8.0, 0.1
_BOWL = 0.3  # noise sds that one width is expected to cost, before any trial is seen
_DIVERGED = 8.0  # noise sds by which a diverged trial counts as worse than its seed's median
_CAUTION = 1.0  # standard errors
_DRAWS, _SURE = 400, 0.9


class Warp:
    """The scale on which losses are fitted: the log of their height above a floor."""

    def __init__(self, losses: Floats) -> None:
        finite = losses[np.isfinite(losses)]
        least, median = np.quantile(finite, [0, 0.5]) if len(finite) else (1.0, 1.0)
        spread = median - least or np.ptp(finite if len(finite) else 0) or 1.0
        self._floor = 0.0 if least > 0 else least - 4 * spread

    def __call__(self, losses: Floats) -> Floats:
        return np.log(losses - self._floor)

    def back(self, heights: ArrayLike) -> Floats:
        return np.asarray(np.exp(np.minimum(heights, 700)) + self._floor)


class Surface:
    """Fitted to warped losses. Each seed has a level of its own, and failed trials a bad score.

    A point has a coordinate for each knob: its distance from the centre in widths or, for the
    axes in `choices`, an index. The pure cubic terms fit a knob that is flat on one side.
    """

    def __init__(
        self,
        points: Floats,
        heights: Floats,
        seeds: np.ndarray,
        choices: Mapping[int, int],
        failed: np.ndarray,
    ) -> None:
        self._choices = choices
        self._ranges = [axis for axis in range(points.shape[1]) if axis not in choices]
        self._pairs = np.triu_indices(len(self._ranges))
        far = np.maximum(0, np.abs(points[:, self._ranges]) - NEAR)
        self.nearness = np.exp(-2 * np.square(far).sum(1)) + 1e-9
        self._fit(self._terms(points), heights, np.unique(seeds, return_inverse=True)[1], failed)

    def _terms(self, points: Floats) -> Floats:
        z, (i, j) = points[:, self._ranges], self._pairs
        marks = [points[:, [axis]] == np.arange(count) for axis, count in self._choices.items()]
        return np.hstack([z, z[:, i] * z[:, j], z**3 / 2, *marks])

    def _fit(self, terms: Floats, heights: Floats, seed: np.ndarray, failed: np.ndarray) -> None:
        ranges, (i, j) = len(self._ranges), self._pairs
        marks = sum(self._choices.values())
        ridge = np.r_[
            [_LINEAR] * ranges,
            np.where(i == j, _SQUARE, _PRODUCT),
            [_CUBE] * ranges,
            [_CHOICE] * marks,
        ]
        bowl = _BOWL * np.r_[np.zeros(ranges), i == j, np.zeros(ranges + marks)]
        typical = np.zeros(seed.max() + 1)
        for spoilt in np.unique(seed[failed]):
            if len(finished := heights[(seed == spoilt) & ~failed]):
                typical[spoilt] = np.median(finished)
        # A seed on which every setting diverged says nothing about settings.
        self.nearness[np.bincount(seed, ~failed)[seed] == 0] = 1e-9
        robust, self.noise = np.where(failed, 1e-6, 1.0), 0.0
        for _ in range(4):
            y = np.where(failed, typical[seed] + _DIVERGED * self.noise, heights)
            weights = self.nearness * robust
            shares, both = weights / np.bincount(seed, weights)[seed], np.c_[terms, y]
            levels = np.transpose([np.bincount(seed, shares * column) for column in both.T])
            both -= levels[seed]
            x, centred = both[:, :-1], both[:, -1]
            information = x.T @ (x * weights[:, None])
            inverse = np.linalg.inv(information + np.diag(ridge))
            self._slopes = inverse @ (x.T @ (weights * centred) + ridge * bowl * self.noise)
            self.residuals = centred - x @ self._slopes
            used = np.sum(shares * self.nearness) + np.trace(inverse @ information)
            inflation = np.sqrt(self.nearness.sum() / max(self.nearness.sum() - used, 0.5))
            size = _median(np.abs(self.residuals), self.nearness * ~failed + 1e-12)
            self.noise = max(1.48 * size * max(inflation, 1), 1e-9)
            robust = np.where(
                failed, 1, 2 * self.noise / np.abs(self.residuals).clip(2 * self.noise)
            )
        self.residuals += heights - y  # of the real scores, and so NaN for a divergence
        self._level = _median(y - terms @ self._slopes, weights)
        self._spread = self.noise * np.linalg.cholesky((inverse + inverse.T) / 2)

    def __call__(self, points: Floats) -> Floats:
        return np.asarray(self._level + self._terms(points) @ self._slopes)

    def lowest(self, start: Floats, candidates: Sequence[Floats]) -> Floats:
        """The best point that has one of its candidates on each axis.

        A gain is discounted by its uncertainty, or a flat knob would wander away from the trials.
        """
        point = start
        for _ in range(8):
            for axis, values in enumerate(candidates):
                options = line(point, axis, values)
                gains, errors = self.gains(start, options)
                point = options[(gains - _CAUTION * errors).argmax()]
        return point

    def gains(self, point: Floats, others: Floats) -> tuple[Floats, Floats]:
        """How much lower each of `others` lies than `point`, and the standard error of that."""
        change = self._terms(point[None]) - self._terms(others)
        return change @ self._slopes, np.linalg.norm(change @ self._spread, axis=1)

    def curvature(self, axis: int) -> float:
        step = line(np.zeros(len(self._ranges) + len(self._choices)), axis, np.arange(-1.0, 2))
        return float(self(step) @ [0.5, -1, 0.5])

    def regret(self, point: Floats, candidates: Sequence[Floats]) -> float:
        """How far `point` may lie above the true best: the 90% bound, over plausible surfaces."""
        normal = np.random.default_rng(0).standard_normal((len(self._slopes), _DRAWS))
        slopes, here = self._slopes[:, None] + self._spread @ normal, self._terms(point[None])
        gains = [
            ((here - self._terms(line(point, axis, values))) @ slopes).max(0).clip(0)
            for axis, values in enumerate(candidates)
        ]
        return float(np.quantile(np.sum(gains, axis=0), _SURE))


def line(point: Floats, axis: int, values: Floats) -> Floats:
    """Copies of a point, with each of `values` on one axis."""
    points = np.tile(point, (len(values), 1))
    points[:, axis] = values
    return points


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(below, below[-1] / 2)])
