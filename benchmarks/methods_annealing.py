"""Is the Cramér–Rao temperature controller better than geometric annealing?

    python benchmarks/methods_annealing.py

Both cool the double well E = (x² − 1)² + y²/2 with the same steps and end points, with δ = 0.03 and
β between 0.25 and 4. They do so exactly on a grid, with a neural sampler, and with 4,096 Langevin
particles. Figures for samplers are means over 8 seeds.

The neural sampler is a β-conditioned Gaussian mixture, trained by reverse KL. It passes if the
predicted jump in mean energy is off by at most 10% (median), 95% of jumps are within 1.1δ, and the
mean ρ is at most 1.05.
"""

import math
from collections import defaultdict

import numpy as np
import torch
from common import Results, table
from torch import nn
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from holdsup._stats import paired
from holdsup.ideas._double_well import DoubleWell, energy, geometric
from holdsup.methods import (
    TemperatureController,
    energy_response,
    saturation_ratio,
    temperature_score,
)

HOT, COLD, DELTA = 0.25, 4.0, 0.03
SEEDS = range(8)
AXIS = torch.linspace(-5, 5, 4001)


def rounded_table(header, rows):
    return table(header, [[f"{x:.4g}" if isinstance(x, float) else x for x in row] for row in rows])


def jumps(means):
    return np.abs(np.diff(means))


def on_the_grid():
    rows = []
    for name, tilt, controller in (
        ("cooling", 0, TemperatureController(HOT, COLD)),
        ("heating", 0, TemperatureController(COLD, HOT)),
        ("heating, no safeguard", 0, TemperatureController(COLD, HOT, safeguard=False)),
        ("cooling, tilted", 1, TemperatureController(HOT, COLD)),
    ):
        well = DoubleWell(tilt)
        betas = well.anneal(controller)
        plain = geometric(betas[0], betas[-1], len(betas) - 1)
        ratios = [saturation_ratio(r, v, i) for v, i, r in map(well.moments, betas)]
        largest = well.largest_jump(betas), well.largest_jump(plain)
        rows.append([name, len(betas) - 1, *largest, np.mean(ratios), max(ratios)])
    header = ["Schedule", "Steps", "Largest jump", "Geometric's", "Mean ρ", "Largest ρ"]
    deltas, well = np.geomspace(1e-4, 0.03, 9), DoubleWell()
    sizes = [well.step(TemperatureController(1.0, COLD, delta=d)) - 1 for d in deltas]
    slope = np.polyfit(*np.log([deltas, sizes]), 1)[0]
    return [rounded_table(header, rows), f"Log-log slope of the step against δ: {slope:.6f}."]


class Sampler(nn.Module):
    """A mixture of Gaussians in the plane, whose parameters a small network makes from log β."""

    components = 6

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 5 * self.components))
        self.centres = torch.linspace(-1.2, 1.2, self.components)[:, None] * torch.tensor([1, 0])

    def forward(self, beta):
        out = self.net(torch.as_tensor(beta).log()[..., None]).unflatten(-1, (-1, 5))
        parts = Normal(self.centres + out[..., :2] / 4, (out[..., 2:4] - 1).exp())
        return MixtureSameFamily(Categorical(logits=out[..., 4]), Independent(parts, 1))

    def fit(self, steps=600):
        """Reverse KL, summed over components so that the mixture's weights get a gradient."""
        optimizer = torch.optim.Adam(self.parameters(), lr=0.02)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            beta = torch.empty(32).uniform_(math.log(0.8 * HOT), math.log(1.2 * COLD)).exp()
            q = self(beta)
            z = q.component_distribution.rsample((4,)).movedim(2, 0)
            free_energy = (q.log_prob(z) + beta * energy(z)).mean(1)
            optimizer.zero_grad()
            (q.mixture_distribution.probs.T * free_energy).sum(0).mean().backward()
            optimizer.step()
            schedule.step()
        return self.requires_grad_(False)

    def draw(self, beta, size, generator):
        q = self(beta)
        parts, bounds = q.component_distribution.base_dist, q.mixture_distribution.probs.cumsum(0)
        k = torch.bucketize(torch.rand(size, generator=generator), bounds[:-1])
        return parts.loc[k] + parts.scale[k] * torch.randn(size, 2, generator=generator)

    def mean_energy(self, beta):
        """By Gauss–Hermite quadrature, which three nodes make exact for a quartic."""
        q, (nodes, masses) = (
            self(beta),
            map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(3)),
        )
        parts = q.component_distribution.base_dist
        each = masses @ energy(parts.loc + parts.scale * nodes[:, None, None]) / masses.sum()
        return float(each @ q.mixture_distribution.probs)


def anneal_sampler(sampler, size, generator):
    controller, covariances, ratios = TemperatureController(HOT, COLD), [], []
    betas = [HOT]
    while not controller.done:
        z = sampler.draw(controller.beta, size, generator)

        def density(beta, z=z):
            return sampler(beta).log_prob(z)

        score = temperature_score(density, torch.tensor(controller.beta))
        (variance, covariance), (_, information) = torch.stack([energy(z), score]).cov().tolist()
        response = energy_response(
            lambda beta: energy(sampler.draw(beta, size, generator)), controller.beta, generator
        )
        ratios.append(saturation_ratio(response, variance, information))
        covariances.append(covariance)
        betas.append(controller.step(energy(z), density))
    observed = np.diff([sampler.mean_energy(beta) for beta in betas])
    plain = [sampler.mean_energy(beta) for beta in geometric(HOT, COLD, len(betas) - 1)]
    error = np.median(abs(covariances * np.diff(betas) / observed - 1))
    within, ratio = np.mean(abs(observed) <= 1.1 * DELTA), np.mean(ratios)
    passed = error <= 0.1 and within >= 0.95 and ratio <= 1.05
    return len(betas) - 1, error, within, ratio, abs(observed).max(), jumps(plain).max(), passed


def with_a_neural_sampler():
    results = defaultdict(list)
    for seed in SEEDS:
        torch.manual_seed(seed)
        sampler = Sampler().fit()
        for size in 4096, 256:
            results[size].append(anneal_sampler(sampler, size, torch.Generator().manual_seed(seed)))
    rows = []
    for size, runs in results.items():
        *means, passes = np.array(runs, dtype=float).T
        low, high = paired(means[4] - means[5], 0.05).interval
        gap = f"{low:+.4f} to {high:+.4f}"
        rows.append([size, *np.mean(means, axis=1), gap, f"{passes.sum():.0f} of {len(runs)}"])
    header = ["Samples", "Steps", "Median error of Δμ", "Jumps ≤ 1.1δ", "Mean ρ", "Largest jump"]
    return [rounded_table([*header, "Geometric's", "Difference (95%)", "Seeds passing"], rows)]


def equilibrium(beta):
    """The distribution of x on a fine axis, and the mean energy over the whole plane."""
    well = (AXIS.double() ** 2 - 1) ** 2
    weights = (-beta * well).softmax(0)
    return weights, float(weights @ well) + 1 / (2 * beta)


def langevin(seed, next_beta, particles=4096, moves=50, dt=0.01):
    """Unadjusted Langevin from exact samples at the hot end, with annealed importance weights."""
    generator = torch.Generator().manual_seed(seed)
    x = AXIS[torch.multinomial(equilibrium(HOT)[0], particles, True, generator=generator)]
    z = torch.stack([x, torch.randn(particles, generator=generator) / HOT**0.5], dim=1)
    betas, means, log_weights = [HOT], [float(energy(z).mean())], torch.zeros(particles)
    while (beta := next_beta(energy(z))) is not None:
        log_weights -= (beta - betas[-1]) * energy(z)
        for noise in torch.randn(moves, particles, 2, generator=generator, dtype=torch.float32):
            force = torch.stack([4 * z[:, 0] * (z[:, 0] ** 2 - 1), z[:, 1]], dim=1)
            z = z - dt * force + math.sqrt(2 * dt / beta) * noise
        betas.append(beta)
        means.append(float(energy(z).mean()))
    targets = [equilibrium(beta)[1] for beta in betas]
    return {
        "Temperatures": len(betas) - 1,
        "Largest jump of the target's mean energy": jumps(targets).max(),
        "Largest jump of the particles' mean energy": jumps(means).max(),
        "Final error of the mean energy": abs(means[-1] - targets[-1]),
        "Variance of the log importance weights": float(log_weights.var()),
    }


def langevin_pair(seed):
    controller = TemperatureController(HOT, COLD)
    # The particles' own density is unknown, so the score is that of their Boltzmann target.
    controlled = langevin(
        seed, lambda e: None if controller.done else controller.step(e, lambda beta: -beta * e)
    )
    schedule = iter(geometric(HOT, COLD, controlled["Temperatures"])[1:])
    return controlled, langevin(seed, lambda _: next(schedule, None))


def with_langevin_particles():
    pairs, rows = [langevin_pair(seed) for seed in SEEDS], []
    for name in pairs[0][0]:
        controlled, plain = np.array([[run[name] for run in pair] for pair in pairs], dtype=float).T
        low, high = paired(controlled - plain, 0.05).interval
        rows.append([name, controlled.mean(), plain.mean(), f"{low:+.4f} to {high:+.4f}"])
    return [rounded_table(["", "Controller", "Geometric", "Difference (95%)"], rows)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.distributions.Distribution.set_default_validate_args(False)
    results = Results(__file__)
    for heading, measure in (
        ("Exact grid", on_the_grid),
        ("Neural sampler", with_a_neural_sampler),
        ("Langevin particles", with_langevin_particles),
    ):
        results.publish(heading, *results.once(heading, measure))
