"""A Bayesian model of an arm's validation loss, fitted to its runs and to another arm's.

An arm has the other's shape, plus a difference whose size is learnt. Along the learning rate,
and along a knob that only one of them reads, the two share nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from holdsup._protocol.tuning.heights import WALL, Heights
from holdsup._protocol.tuning.posterior import Regression, Sampler
from holdsup._protocol.tuning.space import Space
from holdsup._protocol.tuning.surface import Term, terms
from holdsup._stats import Floats

_LEVEL = 100  # units: the prior sd of an arm's level
# The scales that are learnt, after each knob's curvature. The sampler takes the last two by place.
_SCALES = "bumps", "wiggles", "difference", "noise", "luck"


@dataclass(frozen=True)
class Runs:
    """One arm's runs."""

    space: Space
    centre: Floats
    """The places of the chosen setting."""
    places: Floats
    seeds: Floats
    losses: Floats
    discounts: Floats
    """How many times less each run counts than one at the chosen setting."""


class Fit:
    """Surfaces drawn from the posterior. `arms` are the arm, and perhaps one to learn from."""

    def __init__(self, arms: Sequence[Runs], heights: Heights, sampler: Sampler) -> None:
        self._arms, self.heights = arms, heights
        own, other = arms[0].space, arms[-1].space
        self._scales = [*dict.fromkeys([*own.knobs, *other.knobs])]
        self._shared = {
            name
            for name in own.read
            if len(arms) > 1 and name in other.read and other.knobs[name] == own.knobs[name]
        }
        self._layout = [
            (arm, term)
            for arm, runs in enumerate(arms)
            for term in self._terms(runs.centre[None], arm)
        ]
        widths = [term.values.shape[1] for _, term in self._layout]
        self._columns = {
            (arm, term.kind, term.knobs): slice(end - width, end)
            for (arm, term), width, end in zip(
                self._layout, widths, accumulate(widths), strict=True
            )
        }
        self._width = sum(widths) + len(arms)
        self._weights, self.noise = sampler.draw(self._regression())

    def at(self, places: Floats, arm: int = 0) -> Floats:
        """The height of each setting (a row) on each surface (a column)."""
        return self._design(places, arm) @ self._weights

    def mean_at(self, places: Floats) -> Floats:
        return np.asarray(self._design(places, 0) @ self._weights.mean(axis=1))

    def moves_of_the_other(self, places: Floats) -> tuple[Floats, Floats]:
        """The other arm's setting with the shared knobs of each row, but for the rate.

        Also what it gains by that move. There is a row for each surface.
        """
        own, theirs = self._arms[0].space, self._arms[1]
        moved = np.tile(theirs.centre, (len(places), 1))
        for column, name in enumerate(theirs.space.knobs):
            if name in self._shared and name != theirs.space.rate:
                moved[:, column] = places[:, list(own.knobs).index(name)]
        before, after = self.at(theirs.centre[None], 1)[0], self.at(moved, 1).diagonal()
        return moved, np.maximum(self.heights.losses(before) - self.heights.losses(after), 0)

    def are_far_above(self, places: Floats, losses: Floats) -> NDArray[np.bool_]:
        """Whether the fit passed over each of these runs as too bad to be true.

        Such a run has failed as surely as one that diverged.
        """
        heights = self.heights
        surprise = heights.of(losses) - self.mean_at(places)
        explained = 4 * self.noise + 2 * heights.usual_excess + WALL * heights.margin / 8
        return np.asarray((surprise > explained) & (heights.excess(losses) > explained))

    def _terms(self, places: Floats, arm: int) -> list[Term]:
        """A shape that the arms share has one centre. Each arm has its own for the rate."""
        runs, own = self._arms[arm], self._arms[0]
        common = dict(zip(own.space.knobs, own.centre, strict=True))
        centre = [
            common[name] if name in self._shared and name != runs.space.rate else place
            for name, place in zip(runs.space.knobs, runs.centre, strict=True)
        ]
        return list(terms(runs.space, places, np.array(centre)))

    def _is_common(self, term: Term) -> bool:
        """Whether the arm takes this term from the other, and has only a difference itself."""
        is_own = term.knobs in ((), (self._arms[0].space.rate,))
        return not is_own and self._shared.issuperset(term.knobs)

    def _design(self, places: Floats, arm: int) -> Floats:
        design = np.zeros((len(places), self._width))
        for term in self._terms(places, arm):
            for block in {arm, 1} if self._is_common(term) else {arm}:
                if columns := self._columns.get((block, term.kind, term.knobs)):
                    design[:, columns] = term.values
        design[:, -1 - arm] = 1
        return design

    def _regression(self) -> Regression:
        parts = []
        for arm, runs in enumerate(self._arms):
            sound = self.heights.are_sound(runs.losses)
            losses = runs.losses[sound]
            design = self._design(runs.places[sound], arm)
            excesses = self.heights.excess(losses), runs.discounts[sound]
            parts.append((design, self.heights.of(losses), runs.seeds[sound], *excesses))
        columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
        order = np.argsort(columns[2], kind="stable")
        design, targets, seeds, excess, discounts = (each[order] for each in columns)
        priors = self._weights_prior(), *_scales_prior(len(self._scales), self.heights.unit)
        usual = 2 * self.heights.usual_excess
        return Regression(design, targets, seeds, excess, usual, discounts, *priors)

    def _weights_prior(self) -> Callable[[Floats], tuple[Floats, Floats]]:
        """Each weight's sd is a constant times a product of powers of the scales."""
        count = len(self._scales)
        named = {name: count + index for index, name in enumerate(_SCALES)}
        mean, sd, floor = np.zeros((3, self._width))
        powers = np.zeros((self._width, count + len(_SCALES)))
        for arm, term in self._layout:
            columns = self._columns[arm, term.kind, term.knobs]
            sd[columns] = term.sd
            for name in term.knobs:
                powers[columns, self._scales.index(name)] = 1 / len(term.knobs)
            if term.kind in named:
                powers[columns, named[term.kind]] = 1
            if arm == 0 and self._is_common(term):
                powers[columns, named["difference"]] = 1
            else:
                mean[columns] = term.mean
            # A gain may lie anywhere in the range of an idea's own knob, however flat the rest is.
            if term.kind == "wiggles" and term.knobs[0] in self._arms[arm].space.novel:
                floor[columns] = self.heights.margin
        for arm, runs in enumerate(self._arms):
            mean[-1 - arm] = np.nanmin(self.heights.of(runs.losses))
            sd[-1 - arm] = _LEVEL * self.heights.unit

        def prior(log_scales: Floats) -> tuple[Floats, Floats]:
            factors = np.exp(powers @ log_scales)
            return mean * factors, np.hypot(sd * factors, floor)

        return prior


def _scales_prior(knobs: int, unit: float) -> tuple[Floats, Floats]:
    """The mean and covariance of the logarithms of each knob's curvature, and of `_SCALES`."""
    typical = [
        unit,
        *[0.4 * unit] * (knobs - 1),
        0.2 * unit,
        1.0,
        0.6,
        unit / 2,
        unit / 2,
    ]
    covariance = np.diag([*[0.8**2] * (knobs + 1), 0.6**2, 1.0, 0.7**2, 0.7**2])
    covariance[: knobs + 1, : knobs + 1] += 1  # Where one knob matters much, others do too.
    covariance[-2:, -2:] += 1.5**2
    return np.log(typical), covariance
