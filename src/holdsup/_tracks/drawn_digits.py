"""Digits drawn by an unsteady pen. Every seed gets new ones, so there are always enough to test."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from holdsup._api.track import Rows, Track
from holdsup._tracks.models import cnn_tiny

# The points that the pen passes for each digit: "27" is 2 to the right and 7 down, on a grid of 9.
_STROKES = (
    "40 21 14 27 48 67 74 61 40",
    "22 50 48",
    "12 30 50 72 64 18 78",
    "11 40 61 62 44 65 67 48 17",
    "75 15 50 58",
    "70 20 23 53 75 67 48 17",
    "60 31 14 27 48 67 65 44 15",
    "10 70 54 38",
    "44 22 40 62 44 16 48 76 44",
    "73 44 22 40 72 65 48",
)
_PIXELS, _DOTS, _BENDS = 8, 24, 5
_WOBBLE, _SKEW, _SHIFT, _PEN, _NOISE = 0.3, 0.13, 0.35, 0.55, 0.1  # lengths are in pixels


class DrawnDigits(Track):
    """Images of 8×8 pixels. Each digit is bent, turned, stretched and moved at random."""

    epochs = 8
    lr = 0.08
    run_budget = 6000
    _version = 2
    _recipe_start: ClassVar = {
        "weight_decay": 0.13,
        "warmup": 0.28,
        "beta2": 0.99,
        "beta1": 0.6,
        "clip": 1.0,
    }

    def data(self, seed: int) -> tuple[Rows, Rows, Rows]:
        return self.draw(1024), self.draw(1000), self.draw(2000)

    def draw(self, rows: int) -> Rows:
        digits = torch.randint(len(_STROKES), (rows,))
        bends = F.interpolate(torch.randn(rows, 2, _BENDS), _DOTS, mode="linear")
        dots = _dots()[digits] + _WOBBLE * bends
        dots = (torch.eye(2) + _SKEW * torch.randn(rows, 2, 2)) @ dots
        images = _inked(dots + _SHIFT * torch.randn(rows, 2, 1))
        return (images + _NOISE * torch.randn_like(images))[:, None], digits

    def models(self) -> Mapping[str, Callable[[], nn.Module]]:
        return {"cnn_tiny": cnn_tiny}


@cache
def _dots() -> Tensor:
    """Evenly spaced dots along each stroke, in pixels from the centre: (digit, axis, dot)."""
    digits = []
    for stroke in _STROKES:
        points = np.array([[int(x), int(y)] for x, y in map(tuple, stroke.split())])
        travelled = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
        places = np.linspace(0, travelled[-1], _DOTS)
        digits.append([np.interp(places, travelled, axis) for axis in points.T])
    return torch.tensor(0.7 * (np.array(digits) - 4), dtype=torch.float32)


def _inked(dots: Tensor) -> Tensor:
    """Each dot leaves a round blot. Where blots overlap, the ink saturates."""
    pixels = torch.arange(_PIXELS) - (_PIXELS - 1) / 2
    distances = (dots[:, :, None] - pixels[:, None]) / _PEN
    across, down = (1 - distances.square() / 4).clamp(min=0).square().unbind(1)
    return (down @ across.mT / 2).tanh()
