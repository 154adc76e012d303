"""Weight noise, cooled as fast as the Cramér–Rao bound allows."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parameters_to_vector

import holdsup
from holdsup import Check
from holdsup.ideas._double_well import DoubleWell, geometric
from holdsup.ideas._shared import cpu_generator, precise_model, precise_rows, reference, trainable
from holdsup.methods import (
    AnnealedNoise,
    TemperatureController,
    saturation_ratio,
    temperature_score,
)

HOT, COLD = 0.25, 4.0
SIGMA = holdsup.knob(0.01, low=1e-4, high=0.1)


class CramerRao(holdsup.Idea):
    r"""Weight noise, cooled as fast as the Cramér–Rao bound allows.

    Gradients are taken at $\theta = m + \sigma\xi/\sqrt\beta$. The loss's response to $\beta$ is at
    most $\sqrt{VI}$, where $V$ is its variance under the noise and $I$ the noise's Fisher
    information. Each step raises $\beta$ by as much as keeps that response to 1% of the loss.
    """

    sigma: float = SIGMA

    track = "dynamics"
    about = holdsup.About(
        source="arXiv:2608.23455 (the stated source, which was not opened)",
        tags=["annealing", "weight noise", "information geometry"],
        formulas=[
            r"\rho = \frac{|\mu'|}{\sqrt{VI}} \le 1",
            r"|\Delta\beta| = \min\left(\frac{\delta}{\sqrt{VI + \epsilon}}, \Delta_{\max}\right)",
        ],
        prediction="The saturation ratio is at most 1, and near that of a quadratic loss.",
        limitations=[
            "The weight-noise form, the safeguard and every default are reconstructions.",
            "The bound limits the shift that temperature causes, not the one that training does.",
        ],
    )

    def step(self, run: holdsup.Run, batch: holdsup.Batch) -> None:
        if run.step == 0:
            self.noise = AnnealedNoise(run.optimizer, self.sigma, generator=run.generator)
        self.noise.step(lambda: self.loss(run.model, batch))
        run.log["beta"].append(self.noise.beta)

    def toy(self) -> Iterator[Check]:
        yield from _saturation_checks()
        yield from _schedule_checks()
        yield from _weight_noise_checks()

    def signature(self, trained: holdsup.Trained) -> Iterator[Check]:
        model, batch = precise_model(trained.model), precise_rows(trained.validation, 32)
        parameters = trainable(model)
        beta, holder = trained.log["beta"][-1], torch.optim.SGD(parameters)
        noise = AnnealedNoise(holder, self.sigma, beta=beta, generator=cpu_generator(trained))
        ratio = noise.saturation(lambda: self.loss(model, batch))
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            predicted = _quadratic_ratio(self.loss(model, batch), parameters, beta / self.sigma**2)
        yield Check("saturation ratio obeys the bound", ratio, at_most=1.05)
        yield Check("saturation ratio against a quadratic loss's", ratio, predicted, rtol=0.15)

    def controls(self) -> dict[str, type[holdsup.Idea]]:
        return {"fixed noise": FixedNoise, "centred-loss surrogate": CentredLoss}


class FixedNoise(holdsup.Idea):
    """The same weight noise, left at its starting temperature."""

    sigma: float = SIGMA

    def loss(self, model: nn.Module, batch: holdsup.Batch) -> Tensor:
        return _noisy_loss(model, batch, self.sigma / math.sqrt(HOT))


class CentredLoss(holdsup.Idea):
    """The first report's controller, in which centred losses stand in for the score, so I = V.

    The examples do not depend on β and the loss also moves with the weights, so the ratio that it
    logs is bound by nothing.
    """

    sigma: float = SIGMA

    def step(self, run: holdsup.Run, batch: holdsup.Batch) -> None:
        if run.step == 0:
            self.controller = TemperatureController(HOT, COLD, safeguard=False)
            self.previous: tuple[float, float, float] | None = None
        beta, losses = self.controller.beta, []

        def each_row(prediction: Tensor, y: Tensor) -> Tensor:
            losses.append(torch.vmap(batch.criterion)(prediction.detach()[:, None], y[:, None]))
            return batch.criterion(prediction, y)

        run.optimizer.zero_grad()
        recording = holdsup.Batch(batch.x, batch.y, each_row)
        _noisy_loss(run.model, recording, self.sigma / math.sqrt(beta)).backward()
        run.optimizer.step()
        mean, variance = float(losses[0].mean()), float(losses[0].var(correction=0))
        if self.previous and beta != self.previous[0]:
            old_beta, old_mean, old_variance = self.previous
            response = (mean - old_mean) / (beta - old_beta)
            run.log["ratio"].append(saturation_ratio(response, old_variance, old_variance))
        if math.isfinite(variance):
            self.controller.advance(variance, variance, lambda _: 0.0)
        self.previous = beta, mean, variance
        run.log["beta"].append(self.controller.beta)


def _noisy_loss(model: nn.Module, batch: holdsup.Batch, scale: float) -> Tensor:
    noisy = {name: p + scale * torch.randn_like(p) for name, p in model.named_parameters()}
    return batch.criterion(functional_call(model, noisy, batch.x), batch.y)


def _quadratic_ratio(loss: Tensor, parameters: list[nn.Parameter], precision: float) -> float:
    """|tr H| / √(d·(tr H² + 2·precision·‖g‖²)), from the exact Hessian, in blocks of rows."""
    slopes = parameters_to_vector(torch.autograd.grad(loss, parameters, create_graph=True))
    trace = squares = 0.0
    for rows in torch.arange(len(slopes)).split(128):
        axes = nn.functional.one_hot(rows, len(slopes)).to(slopes)
        parts = torch.autograd.grad(
            slopes, parameters, axes, retain_graph=True, is_grads_batched=True
        )
        block = torch.cat([part.flatten(1) for part in parts], dim=1)
        trace += float((block * axes).sum())
        squares += float(block.square().sum())
    spread = squares + 2 * precision * float(slopes.detach().square().sum())
    return saturation_ratio(trace, spread, len(slopes))


def _saturation_checks() -> Iterator[Check]:
    names = "mean energy", "variance", "Fisher information", "response", "saturation ratio"
    for label, tilt, figures in (
        ("equilibrium", 0.0, ("0.904798", "0.659511", "0.659511", "-0.659511", "1.000000")),
        ("tilted", 1.0, ("0.922858", "0.748797", "1.159910", "-0.705810", "0.757344")),
    ):
        well = DoubleWell(tilt)
        variance, information, response = well.moments(1.0)
        ratio = saturation_ratio(response, variance, information)
        observed = well.mean(1.0), variance, information, response, ratio
        for name, value, figure in zip(names, observed, figures, strict=True):
            yield reference(f"{label}: {name}", value, figure)


def _schedule_checks() -> Iterator[Check]:
    well = DoubleWell()
    for name, controller, steps, jump in (
        ("cooling", TemperatureController(HOT, COLD), 63, "0.029375"),
        ("unguarded heating", TemperatureController(COLD, HOT, safeguard=False), 59, "0.033284"),
        ("guarded heating", TemperatureController(COLD, HOT), 65, "0.029634"),
    ):
        betas = well.anneal(controller)
        yield Check(f"{name}: steps", len(betas) - 1, steps, atol=0)
        yield reference(f"{name}: largest jump", well.largest_jump(betas), jump)
    largest = well.largest_jump(geometric(HOT, COLD, 63))
    yield reference("geometric cooling: largest jump", largest, "0.046519")
    deltas = [0.001, 0.003, 0.01, 0.03]
    sizes = [well.step(TemperatureController(1.0, COLD, delta=delta)) - 1 for delta in deltas]
    slope = np.polyfit(np.log(deltas), np.log(sizes), 1)[0]
    yield Check("step against δ: log-log slope", slope, 1, atol=1e-6)


def _weight_noise_checks() -> Iterator[Check]:
    """H = diag(1, 2, 3, 4), g = 0, σ = 1 and β = 2, exactly by quadrature and then by sampling."""
    curvature = torch.arange(1.0, 5.0, dtype=torch.float64, device="cpu")

    def energy(theta: Tensor) -> Tensor:
        return theta.square() @ curvature / 2

    nodes, masses = map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(3))
    points = torch.cartesian_prod(*[nodes] * 4) / math.sqrt(2)
    weights = torch.cartesian_prod(*[masses / masses.sum()] * 4).prod(1)
    score = temperature_score(
        lambda beta: 2 * beta.log() - beta * points.square().sum(1) / 2, points.new_tensor(2.0)
    )
    centred = energy(points) - weights @ energy(points)
    variance, information, response = (
        float(weights @ product) for product in (centred**2, score**2, centred * score)
    )
    yield reference("weight noise: variance", variance, "3.750000")
    yield reference("weight noise: Fisher information", information, "0.500000")
    yield reference("weight noise: response", response, "-1.250000")
    ratio = saturation_ratio(response, variance, information)
    yield reference("weight noise: saturation ratio", ratio, "0.912871")

    theta, generator = torch.zeros_like(curvature, requires_grad=True), torch.Generator()
    noise = AnnealedNoise(torch.optim.SGD([theta]), 1, beta=2, generator=generator.manual_seed(0))
    sampled = noise.saturation(lambda: energy(theta), pairs=2048)
    yield Check("weight noise: sampled saturation ratio", sampled, ratio, rtol=0.1)
