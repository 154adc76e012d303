"""A track of your own: holdsup run examples/warmup.py --track examples/spirals_track.py"""

import torch
from torch import nn

import holdsup


class Spirals(holdsup.Track):
    """Tell two noisy spirals apart."""

    epochs = 20

    def data(self, seed):
        return self._draw(320), self._draw(1000), self._draw(2000)

    def _draw(self, rows):
        label, turn = torch.randint(2, (rows,)), 9 * torch.rand(rows).sqrt()
        angle = turn + torch.pi * label
        points = turn[:, None] / 4 * torch.stack([angle.cos(), angle.sin()], dim=1)
        return points + 0.1 * torch.randn(rows, 2), label

    def model(self):
        return nn.Sequential(
            nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 24), nn.ReLU(), nn.Linear(24, 2)
        )
