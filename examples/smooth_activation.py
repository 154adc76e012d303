"""A complete idea: a toy check, a signature and a control."""

import torch
from torch import nn

import holdsup


def with_activation(model, activation):
    return nn.Sequential(*(activation() if isinstance(m, nn.ReLU) else m for m in model))


def roughness(model, x, step=0.05):
    """The mean squared second derivative along the first input, by central differences."""
    shift = torch.zeros_like(x)
    shift[:, 0] = step
    with torch.no_grad():
        return ((model(x + shift) - 2 * model(x) + model(x - shift)) / step**2).square().mean()


class KinkedSilu(nn.Module):
    """Straight pieces that keep SiLU's dip below zero and its live gradient there."""

    def forward(self, x):
        return x.relu() - 0.22 * (1.28 - (x + 1.28).abs()).relu()


class Kinked(holdsup.Idea):
    """The same dip, without the smoothness."""

    def model(self, base):
        return with_activation(base, KinkedSilu)


class SmoothActivation(holdsup.Idea):
    """Fit a smooth target with a smooth activation.

    A ReLU network is piecewise linear, so it spends its few units on kinks that the target does
    not have. With SiLU, $x\\,\\sigma(x)$, the fitted function is smooth from the start.
    """

    track = "tabular"
    about = holdsup.About(
        tags=["architecture", "activation"],
        limitations=["Friedman#1 is smooth by construction; a rough target may favour ReLU."],
    )

    def model(self, base):
        return with_activation(base, nn.SiLU)

    def toy(self):
        unit = self.model(nn.Sequential(nn.ReLU()))
        curvature = roughness(unit, torch.zeros(1, 1)).sqrt()
        yield holdsup.Check("a unit's curvature at 0 is 1/2", curvature, predicted=0.5, rtol=0.01)

    def signature(self, trained):
        x = trained.validation.x
        ratio = roughness(trained.model, x) / roughness(trained.baseline, x)
        yield holdsup.Check("roughness relative to the baseline", ratio, at_most=0.5)

    def controls(self):
        return {"kinked SiLU": Kinked}
