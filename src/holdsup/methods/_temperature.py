"""Annealing whose steps are sized by the Cramér–Rao bound."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from holdsup.methods._numerics import require_positive, widened

LogDensity = Callable[[Tensor], Tensor]
"""Maps β, a 0-dim tensor, to log P_β of each of a fixed set of samples."""

_EPSILON = 1e-12
_SHRINK = 0.9
_MOST_SHRINKS = 300  # 0.9³⁰⁰ ≈ 2e-14


class TemperatureController:
    """Moves an inverse temperature from `beta` to `end`, shifting mean energy by `delta` a step.

    With V the energy's variance and I the Fisher information of P_β, the Cramér–Rao bound is
    |dμ/dβ| ≤ √(V·I), so the step is

        |Δβ| = min(delta / √(V·I), max_step).

    That bound is first-order, and a step can overshoot it. The safeguard shrinks the step until
    √(V·χ²) ≤ delta, where χ² = mean (P_new / P_β − 1)², which bounds a finite step.

    >>> controller = TemperatureController(beta=1.0, end=2.0, delta=0.05)
    >>> steps = 0
    >>> while not controller.done:
    ...     energy = (torch.randn(100_000) / controller.beta**0.5) ** 2 / 2
    ...     _ = controller.step(energy, lambda beta: -beta * energy)
    ...     steps += 1
    >>> controller.beta, steps  # the mean energy fell from 0.5 to 0.25
    (2.0, 6)
    """

    def __init__(
        self,
        beta: float = 0.25,
        end: float = 4.0,
        *,
        delta: float = 0.03,
        max_step: float = 0.5,
        safeguard: bool = True,
    ) -> None:
        require_positive(beta=beta, end=end, delta=delta, max_step=max_step)
        self.beta, self.end = beta, end
        self.delta, self.max_step, self.safeguard = delta, max_step, safeguard

    @property
    def done(self) -> bool:
        return self.beta == self.end

    def step(
        self,
        energy: Tensor,
        log_density: LogDensity,
        weights: Tensor | None = None,
        *,
        difference: float | None = None,
    ) -> float:
        """Measure V and I on samples from P_β, move β, and return it.

        `energy` has one value a sample. `log_density` need not be normalised. `weights` are the
        samples' probabilities, if they are points of a grid. `difference` is as in
        `temperature_score`. Use thousands of samples: 256 are too few. If your sampler has no
        tractable density, pass its Boltzmann target, `lambda beta: -beta * energy`.
        """
        if energy.ndim != 1 or len(energy) < 2:
            shape = tuple(energy.shape)
            raise ValueError(f"energy must hold one value for each of 2+ samples, not {shape}.")
        energy = widened(energy.detach())
        share = torch.ones_like(energy) if weights is None else weights.detach().to(energy)
        share = share / share.sum()
        beta = energy.new_tensor(self.beta)
        score = temperature_score(log_density, beta, difference=difference).to(energy)
        if score.shape != energy.shape:
            raise ValueError(f"log_density must give {len(energy)} values, one for each energy.")
        with torch.no_grad():
            here = log_density(beta)

        @torch.no_grad()
        def chi_square(new: float) -> float:
            log_ratio = (log_density(beta.new_tensor(new)) - here).to(energy)
            ratio = (log_ratio - torch.logsumexp(log_ratio + share.log(), 0)).exp()
            return _variance(ratio, share)

        return self.advance(_variance(energy, share), _variance(score, share), chi_square)

    def advance(
        self, variance: float, information: float, chi_square: Callable[[float], float]
    ) -> float:
        """`step`, for V, I and χ² (as a function of the new β) that are known by other means."""
        if not 0 <= variance * information < math.inf:
            raise ValueError(
                f"The energy's variance ({variance}) and the Fisher information ({information}) "
                "must be finite. Look for NaN or infinity in the energies and the log density."
            )
        left = self.end - self.beta
        size = min(self.delta / math.sqrt(variance * information + _EPSILON), self.max_step)
        size = min(size, abs(left))
        for _ in range(_MOST_SHRINKS):
            new = self.end if size == abs(left) else self.beta + math.copysign(size, left)
            if not (self.safeguard and variance) or variance * chi_square(new) <= self.delta**2:
                self.beta = new
                return new
            size *= _SHRINK
        raise ValueError(
            f"No step from β = {self.beta:g} is small enough for the safeguard. The log density "
            "must be continuous in β, and must not draw new samples when it is called."
        )

    def state_dict(self) -> dict[str, float]:
        return {"beta": self.beta}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        self.beta = state["beta"]


def temperature_score(
    log_density: LogDensity, beta: Tensor, *, difference: float | None = None
) -> Tensor:
    """The score ∂/∂β log P_β(z) of each sample, with the samples held fixed.

    By autodiff, or by central differences at β·(1 ± `difference`) if that is given.

    >>> z = torch.tensor([0.0, 1.0, 2.0])
    >>> temperature_score(lambda beta: beta.log() / 2 - beta * z**2 / 2, torch.tensor(1.0))
    tensor([ 0.5000,  0.0000, -1.5000])
    """
    if difference is not None:
        require_positive(difference=difference)
        step = beta * difference
        with torch.no_grad():
            return (log_density(beta + step) - log_density(beta - step)) / (2 * step)
    try:
        # Strict, or a density that autograd cannot follow would pass for one with no information.
        _, score = torch.autograd.functional.jvp(
            log_density, beta, torch.ones_like(beta), strict=True
        )
    except RuntimeError as error:
        error.add_note("If autograd cannot follow the log density in β, pass difference=1e-3.")
        raise
    assert isinstance(score, Tensor)
    return score


@torch.no_grad()
def energy_response(
    sample_energy: Callable[[float], Tensor],
    beta: float,
    generator: torch.Generator,
    *,
    difference: float = 0.01,
) -> float:
    """dμ/dβ, by central differences at β·(1 ± `difference`) on common random numbers.

    `sample_energy(beta)` draws from P_β with `generator`, which is rewound between the two calls.
    The score plays no part, so this can test the bound: Cov(E, score) on the samples that gave V
    and I could never break it.

    >>> generator = torch.Generator().manual_seed(0)
    >>> def sample_energy(beta):
    ...     return torch.randn(100_000, generator=generator) ** 2 / (2 * beta)
    >>> round(energy_response(sample_energy, 1.0, generator), 1)
    -0.5
    """
    require_positive(beta=beta, difference=difference)
    state = generator.get_state()
    colder = widened(sample_energy(beta * (1 + difference)))
    generator.set_state(state)
    warmer = widened(sample_energy(beta * (1 - difference)))
    return float((colder - warmer).mean()) / (2 * beta * difference)


def saturation_ratio(response: float, variance: float, information: float) -> float:
    """ρ = |dμ/dβ| / √(V·I): at most 1, and exactly 1 for a Boltzmann distribution.

    A value well above 1 means that the three numbers do not describe one process.

    >>> saturation_ratio(-0.5, variance=0.5, information=0.5)
    1.0
    """
    bound = math.sqrt(variance * information)
    return abs(response) / bound if bound else math.nan


def _variance(values: Tensor, share: Tensor) -> float:
    return float(share @ (values - share @ values).square())
