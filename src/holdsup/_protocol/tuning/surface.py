"""The shape that a loss is expected to have, as features and a prior on their weights.

Along each knob the loss is a bowl with wiggles. Pairs of knobs interact, and small bumps belong to
single settings.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from holdsup._protocol.tuning.space import Space
from holdsup._stats import Floats

Kind = Literal["bowl", "wiggles", "pair", "bumps"]

_KNOTS = np.arange(-4.5, 4.6, 1.5)  # steps from the centre, at which a knob's loss may wiggle
_WIGGLE_WIDTH, _BUMP_WIDTH = 1.1, 0.8  # steps
_SLOPE, _RATE_SLOPE = 3.0, 6.0  # Along the rate, the loss may fall steeply up to a cliff.
_BUMPS = 24  # random Fourier features
_MOST_INTERACTING = 10  # knobs


@dataclass(frozen=True)
class Term:
    """A group of features, each a column of `values`."""

    kind: Kind
    knobs: tuple[str, ...]
    values: Floats
    sd: Floats | float
    mean: Floats | float = 0.0
    """The prior of the weights, as multiples of the knobs' curvature."""


def terms(space: Space, places: Floats, centre: Floats) -> Iterator[Term]:
    steps = space.steps(places, centre)
    for name, x in steps.items():
        if space.knobs[name].choices:
            yield Term("wiggles", (name,), x, sd=4.0)
            continue
        bowl = 18 * (np.sqrt(1 + x**2 / 9) - 1)  # the square nearby, and a straight line far away
        shapes = np.hstack([bowl, bowl * np.sign(x), x])  # a curvature, its asymmetry and a slope
        slope = _RATE_SLOPE if name == space.rate else _SLOPE
        yield Term(
            "bowl", (name,), shapes, sd=np.array([0.7, 0.4, slope]), mean=np.array([1, 0, 0])
        )
        yield Term(
            "wiggles",
            (name,),
            np.exp(-0.5 * ((x - _KNOTS) / _WIGGLE_WIDTH) ** 2),
            sd=1.5,
        )
    near = {name: x.clip(-3, 3) for name, x in list(steps.items())[:_MOST_INTERACTING]}
    for one, other in combinations(near, 2):
        products = near[one][:, :, None] * near[other][:, None, :]
        products = products.reshape(len(places), near[one].shape[1] * near[other].shape[1])
        sd = 1.0 if one == space.rate else 0.5
        if one in space.novel or other in space.novel:  # It may pay only once another knob moves.
            sd = 1.5
        if one == space.rate and space.knobs[other].choices:  # Each option may want its own rate.
            sd = _RATE_SLOPE
        yield Term("pair", (one, other), products, sd)
    yield Term("bumps", (), _bumps(space, places), sd=1.0)


def _bumps(space: Space, places: Floats) -> Floats:
    """The features of a rough surface of variance 1."""
    random = np.random.default_rng(0)
    frequencies = random.standard_normal((len(space.knobs), _BUMPS)) / _BUMP_WIDTH
    frequencies[[name not in space.read for name in space.knobs]] = 0
    phases = random.uniform(0, 2 * np.pi, _BUMPS)
    return np.asarray(np.cos(places @ frequencies + phases) * (2 / _BUMPS) ** 0.5)
