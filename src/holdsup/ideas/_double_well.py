"""The toy for annealing: E = (x² − 1)² + y²/2, on a grid where every expectation is exact."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from holdsup.methods import TemperatureController, temperature_score

_MOST_STEPS = 10_000


def energy(z: Tensor) -> Tensor:
    return (z[..., 0] ** 2 - 1) ** 2 + z[..., 1] ** 2 / 2


class DoubleWell:
    """P ∝ exp(−β·(E − tilt·x)) on 121 × 121 points. Any tilt takes it out of equilibrium."""

    def __init__(self, tilt: float = 0.0) -> None:
        axis = torch.linspace(-3, 3, 121, dtype=torch.float64, device="cpu")
        self.points = torch.cartesian_prod(axis, axis)
        self.energy = energy(self.points)
        self._potential = self.energy - tilt * self.points[:, 0]

    def log_density(self, beta: Tensor | float) -> Tensor:
        return (-beta * self._potential).log_softmax(0)

    def mean(self, beta: float) -> float:
        return float(self.log_density(beta).exp() @ self.energy)

    def moments(self, beta: float) -> tuple[float, float, float]:
        """V, I, and dμ/dβ by differences, so that it owes nothing to the score."""
        weights, step = self.log_density(beta).exp(), 1e-5
        score = temperature_score(self.log_density, self.energy.new_tensor(beta))
        return (
            float(weights @ (self.energy - self.mean(beta)).square()),
            float(weights @ score.square()),
            (self.mean(beta + step) - self.mean(beta - step)) / (2 * step),
        )

    def step(self, controller: TemperatureController) -> float:
        weights = self.log_density(controller.beta).exp()
        return controller.step(self.energy, self.log_density, weights)

    def anneal(self, controller: TemperatureController) -> list[float]:
        betas = [controller.beta]
        while not controller.done and len(betas) <= _MOST_STEPS:
            betas.append(self.step(controller))
        return betas

    def largest_jump(self, betas: Sequence[float]) -> float:
        return max(abs(b - a) for a, b in pairwise(map(self.mean, betas)))


def geometric(start: float, end: float, steps: int) -> list[float]:
    return [start * (end / start) ** (k / steps) for k in range(steps + 1)]
