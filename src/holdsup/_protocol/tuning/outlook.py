"""What a fit says about the settings around the chosen one: its regret, and what to try next."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from holdsup._protocol.tuning.cliffs import Cliffs, risk
from holdsup._protocol.tuning.heights import WALL
from holdsup._protocol.tuning.log import Log
from holdsup._protocol.tuning.model import Fit
from holdsup._protocol.tuning.posterior import DRAWS, discounts, run_variance
from holdsup._protocol.tuning.space import Space
from holdsup._stats import Floats

_COMBINED = 96  # surfaces whose best moves are combined
_MOST_DISTINCT = 32  # settings in a round; a larger round repeats them on further seeds


class Outlook:
    """`here` is the places of the chosen setting."""

    def __init__(
        self, fit: Fit, space: Space, log: Log, here: Floats, random: np.random.Generator
    ) -> None:
        self._fit, self._space, self._random, self._runs = fit, space, random, len(log)
        self.here = here
        self._finished = space.points(log.places[log.sound], here)
        self._failed = space.points(log.places[log.failed_for_their_setting()], here)
        self._cliffs = Cliffs(self._finished, self._failed, DRAWS, random)
        self.places = self._candidates()
        """The settings that were looked at. The first is the chosen one."""
        self._heights, self._reachable = fit.at(self.places), self._within_reach(self.places)
        self._reachable[0] = True
        reachable = np.where(self._reachable, self._heights, np.inf)
        self._best = reachable.argmin(axis=0)
        self.regrets = fit.heights.losses(self._heights[0]) - fit.heights.losses(reachable.min(0))
        """On each surface, how much lower the best setting's loss is than the chosen one's."""

    @property
    def best_places(self) -> Floats:
        """The best setting on each surface."""
        return np.asarray(self.places[self._best])

    def _within_reach(self, places: Floats) -> NDArray[np.bool_]:
        return self._cliffs.within_reach(self._space.points(places, self.here))

    def _candidates(self) -> Floats:
        """Lines along each knob, each surface's best moves made at once, and a cloud."""
        space, random = self._space, self._random
        lines, here = space.lines(self.here), np.tile(self.here, (_COMBINED, 1))
        along = np.vstack([self.here, *lines.values()])
        if len(lines) < 2:
            return along
        heights = np.where(self._within_reach(along), self._fit.at(along), np.inf)
        combined, start = here.copy(), 1
        for knob, line in lines.items():
            best = heights[start : start + len(line), :: DRAWS // _COMBINED].argmin(axis=0)
            combined[:, knob], start = line[best, knob], start + len(line)
        partly = np.where(random.random(here.shape) < 0.5, combined, here)
        return np.vstack([along, combined, space.scattered(np.vstack([partly, here]), random)])

    def gains(self, places: Floats) -> Floats:
        """How much lower each setting (a row) is than the chosen one, on each surface."""
        return np.asarray(self._heights[0] - self._fit.at(places))

    def risks(self, places: Floats) -> Floats:
        """About how often a run at each setting would fail."""
        return risk(self._space.points(places, self.here), self._finished, self._failed)

    def is_before_cliffs(self, places: Floats) -> NDArray[np.bool_]:
        return np.asarray(self._within_reach(places).mean(axis=1) > 0.95)

    def proposals(self, count: int) -> Iterator[Floats]:
        """Settings that are likely to be better, or that say most about those which might be."""
        heights, noise, distinct = self._heights, self._fit.noise, min(count, _MOST_DISTINCT)
        excess = np.maximum(heights.mean(axis=1) - heights[0].mean(), 0)
        variance = noise**2 + run_variance(
            noise, excess - 3 * noise, discounts(excess, noise, self._runs)
        )
        variance *= distinct / count
        chance = self._reachable.mean(axis=1) ** 2 * (excess < WALL * self._fit.heights.unit / 2)
        gains = (np.maximum(heights[0] - heights, 0) * self._reachable).mean(axis=1)
        is_greedy = gains.max() > noise / 4 and (count > 1 or self._random.random() < 0.5)
        rivals = self._best[np.argsort(-self.regrets, kind="stable")[: DRAWS // 4]]
        spread = heights - heights.mean(axis=1, keepdims=True)
        for index in range(distinct):
            if is_greedy and index == 0:
                pick = gains.argmax()
            else:
                covariances = spread @ (spread[0] - spread[rivals]).T
                worth = (covariances**2).mean(axis=1) / (spread.var(axis=1) + variance)
                pick = (worth * chance).argmax()
            yield self.places[pick]
            spread = _after_a_run(spread, spread[pick], variance[pick])


def _after_a_run(spread: Floats, seen: Floats, variance: float) -> Floats:
    """The surfaces' deviations from their mean, once the setting whose row is `seen` has run."""
    kept = np.sqrt(variance / (variance + seen.var()))
    return np.asarray(spread - (1 - kept) * np.outer(spread @ seen / (seen @ seen + 1e-300), seen))
