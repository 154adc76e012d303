import math

import numpy as np
import pytest

import holdsup
from holdsup._api.check import passes
from holdsup._api.knob import Knob


@pytest.mark.parametrize(
    ("observed", "limits", "passed"),
    [
        (1.09, {"predicted": 1, "rtol": 0.1}, True),
        (1.11, {"predicted": 1, "rtol": 0.1}, False),
        (-1.14, {"predicted": -1, "rtol": 0.1, "atol": 0.05}, True),
        (1, {"at_most": 1}, True),
        (2, {"at_least": 0, "at_most": 1}, False),
        (math.nan, {"at_most": 1}, False),
        (math.inf, {"at_least": 1}, False),
        (1, {"predicted": math.nan, "atol": 1}, False),
    ],
)
def test_the_bench_decides_a_check(observed, limits, passed):
    assert passes(holdsup.Check("c", observed, **limits)) is passed


@pytest.mark.parametrize(
    ("knob", "ladder"),
    [
        (Knob(1.0, 0.25, 4.0, factor=4), (0.25, 0.5, 1, 2, 4)),
        (Knob(2, 1, 4), (1, 2, 3, 4)),
        (Knob(0.6, 0.0, 1.2), tuple(k / 10 for k in range(13))),
    ],
)
def test_ladders(knob, ladder):
    assert knob.ladder == pytest.approx(ladder)


def test_a_decay_is_searched_by_its_distance_from_one():
    gaps = 1 - np.array(Knob(0.99, 0.9, 0.999).ladder)
    assert gaps == pytest.approx(np.geomspace(0.1, 0.001, 13), rel=1e-3)
