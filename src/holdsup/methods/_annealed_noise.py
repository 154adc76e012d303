"""Weight noise, cooled by the temperature controller."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from holdsup.methods._numerics import require_positive, widened
from holdsup.methods._temperature import TemperatureController, energy_response, saturation_ratio
from holdsup.methods._weights import Loss, restoring, trainable, write


class AnnealedNoise:
    """Wraps an optimizer, so that gradients are taken at θ = m + sigma·ξ/√β, with ξ ~ N(0, 1).

    The model holds m between steps. The energy is the loss at θ. In d dimensions

        I = d / (2β²),   χ² = (r / √(2r − 1))^d − 1   for r = β_new / β.

    Every `every` steps, `draws` draws on one batch measure the energy's spread as a share of its
    mean. After each step β moves towards `end`, by as much as keeps the shift that temperature
    alone causes under the share `delta` of the loss. Schedulers go on the wrapped optimizer.

    >>> model, x = torch.nn.Linear(3, 1), torch.randn(64, 3)
    >>> noise = AnnealedNoise(torch.optim.SGD(model.parameters(), lr=0.01))
    >>> for _ in range(50):
    ...     loss = noise.step(lambda: (model(x) - 1).square().mean())
    >>> noise.beta > 0.25
    True
    """

    def __init__(
        self,
        optimizer: Optimizer,
        sigma: float = 0.01,
        *,
        beta: float = 0.25,
        end: float = 4.0,
        delta: float = 0.01,
        draws: int = 32,
        every: int = 20,
        generator: torch.Generator | None = None,
    ) -> None:
        require_positive(sigma=sigma, every=every)
        if draws < 2:
            raise ValueError(f"A variance needs 2 or more draws, not {draws}.")
        self.optimizer, self.sigma, self.draws, self.every = optimizer, sigma, draws, every
        self._parameters = trainable(optimizer)
        self._dimension = sum(p.numel() for p in self._parameters)
        self._controller = TemperatureController(beta, end, delta=delta)
        if generator is None:
            seed = int(torch.randint(2**62, (), device="cpu"))
            generator = torch.Generator(self._parameters[0].device).manual_seed(seed)
        self._generator = generator
        self._steps, self._relative_variance = 0, math.nan

    @property
    def beta(self) -> float:
        return self._controller.beta

    def step(self, loss: Loss) -> Tensor:
        """One update. `loss()` returns one batch's loss, and does not call `backward`.

        It may be called many times, so dropout adds to the spread, and batch norm sees every call.
        """
        if not self._controller.done and self._steps % self.every == 0:
            energy = self._energies(loss, self.beta, self.draws)
            self._relative_variance = float(energy.var() / energy.mean().square())
        self.optimizer.zero_grad()
        with restoring(self._parameters) as mean:
            write(self._parameters, mean + self._noise(mean, self.beta))
            value = loss()
            value.backward()
        self.optimizer.step()
        self._steps += 1
        # A diverged run has no variance. It keeps its temperature and ends in NaN, like any other.
        if not self._controller.done and math.isfinite(self._relative_variance):
            self._controller.advance(self._relative_variance, self._information, self._chi_square)
        return value.detach()

    def saturation(self, loss: Loss, pairs: int = 512) -> float:
        """The ratio ρ at the present β, from antithetic pairs, with the weights and batch frozen.

        For a quadratic loss it is |tr H| / √(d·(tr H² + 2β‖g‖²/sigma²)).
        """
        require_positive(pairs=pairs)
        variances = []

        def sample_energy(beta: float) -> Tensor:
            energy = self._energies(loss, beta, pairs, signs=(1, -1))
            variances.append(float(energy.var()))
            return energy

        response = energy_response(sample_energy, self.beta, self._generator)
        return saturation_ratio(response, sum(variances) / 2, self._information)

    def state_dict(self) -> dict[str, Any]:
        """The temperature, the random stream and the wrapped optimizer's state."""
        return {
            "optimizer": self.optimizer.state_dict(),
            "controller": self._controller.state_dict(),
            "generator": self._generator.get_state(),
            "steps": self._steps,
            "relative_variance": self._relative_variance,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self._controller.load_state_dict(state["controller"])
        self._generator.set_state(state["generator"].cpu())
        self._steps, self._relative_variance = state["steps"], state["relative_variance"]

    @property
    def _information(self) -> float:
        return self._dimension / (2 * self.beta**2)

    def _chi_square(self, new: float) -> float:
        r = new / self.beta
        if r <= 0.5:
            return math.inf
        exponent = self._dimension / 2 * math.log1p((r - 1) ** 2 / (2 * r - 1))
        return math.expm1(exponent) if exponent < 700 else math.inf

    def _noise(self, mean: Tensor, beta: float) -> Tensor:
        unit = torch.empty_like(mean).normal_(generator=self._generator)
        return unit * (self.sigma / math.sqrt(beta))

    @torch.no_grad()
    def _energies(
        self, loss: Loss, beta: float, draws: int, signs: tuple[int, ...] = (1,)
    ) -> Tensor:
        energies = []
        with restoring(self._parameters) as mean:
            for _ in range(draws):
                noise = self._noise(mean, beta)
                for sign in signs:
                    write(self._parameters, mean + sign * noise)
                    energies.append(loss().clone())
        return widened(torch.stack(energies))
