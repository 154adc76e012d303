import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from holdsup.methods import (
    AnnealedNoise,
    TemperatureController,
    energy_response,
    saturation_ratio,
    temperature_score,
)

pytestmark = pytest.mark.usefixtures("seeded", "float64")

Z = torch.tensor([-1.5, 0.2, 0.7], dtype=torch.float64)


def gaussian(beta):
    return torch.distributions.Normal(0, beta**-0.5).log_prob(Z)


def no_graph(beta):
    return torch.from_numpy(stats.norm.logpdf(Z.numpy(), scale=beta.item() ** -0.5))


@pytest.mark.parametrize("density, difference", [(gaussian, None), (no_graph, 1e-4)])
def test_score_of_a_gaussian(density, difference):
    score = temperature_score(density, torch.tensor(2.0), difference=difference)
    torch.testing.assert_close(score, 1 / 4 - Z**2 / 2, rtol=0, atol=1e-8)


def test_a_density_that_autograd_cannot_follow_is_refused_with_the_fix():
    with pytest.raises(RuntimeError, match="difference=1e-3"):
        temperature_score(no_graph, torch.tensor(2.0))


def test_a_step_works_under_no_grad_and_ignores_the_normaliser():
    energy, betas = Z**2 / 2, []
    with torch.no_grad():
        for density in gaussian, lambda beta: -beta * energy:
            betas.append(TemperatureController(1.0, safeguard=False).step(energy, density))
    assert betas == pytest.approx([1 + 0.03 / energy.var(correction=0).item()] * 2)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10_000), st.floats(0.01, 0.5), st.booleans())
def test_the_safeguard_bounds_every_jump_of_any_distribution(seed, delta, heating):
    energy, linear, wavy = torch.randn(3, 12, generator=torch.Generator().manual_seed(seed))

    def density(beta):
        return (beta * linear + beta**2 * wavy).log_softmax(0)

    controller = TemperatureController(*((2, 0.5) if heating else (0.5, 2)), delta=delta)
    while not controller.done:
        before = density(controller.beta).exp()
        after = density(controller.step(energy, density, before)).exp()
        assert abs((after - before) @ energy) <= delta * (1 + 1e-9)


def test_a_step_is_capped_and_lands_exactly_on_the_end():
    controller = TemperatureController(0.1, 1.3)
    betas = [controller.advance(0.0, 0.0, lambda _: math.inf) for _ in range(4)]
    assert betas[:2] == pytest.approx([0.6, 1.1])
    assert betas[2:] == [1.3, 1.3]
    assert controller.done


def test_common_random_numbers_cancel_the_sampling_noise():
    generator = torch.Generator().manual_seed(0)

    def sample_energy(beta):
        return 1 / beta + 100 * torch.randn(4, generator=generator)

    assert energy_response(sample_energy, 2.0, generator) == pytest.approx(-1 / 4, rel=1e-3)


def test_minibatches_of_a_boltzmann_sampler_saturate_the_bound():
    generator = torch.Generator().manual_seed(0)

    def sample_energy(beta):
        return torch.randn(200_000, generator=generator) ** 2 / (2 * beta)

    variance = sample_energy(2.0).var().item()
    response = energy_response(sample_energy, 2.0, generator)
    assert saturation_ratio(response, variance, 1 / 8) == pytest.approx(1, rel=0.02)
    assert math.isnan(saturation_ratio(0.0, 0.0, 1.0))


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: TemperatureController(beta=0), "beta must be above 0"),
        (lambda: TemperatureController(delta=math.nan), "delta must be above 0"),
        (lambda: TemperatureController().step(Z.mean(), gaussian), "one value for each"),
        (lambda: TemperatureController().step(Z[:2], gaussian), "must give 2 values"),
        (lambda: TemperatureController().step(Z * math.nan, gaussian), "must be finite"),
        (lambda: TemperatureController().advance(1, 1, lambda _: 1), "must not draw new samples"),
        (lambda: quadratic_noise([1.0], draws=1), "2 or more draws"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def quadratic_noise(start, lr=0.0, **options):
    theta = torch.tensor(start, requires_grad=True)
    return theta, AnnealedNoise(torch.optim.SGD([theta], lr=lr), **options)


def test_the_gradient_is_taken_at_noisy_weights_and_applied_to_the_mean():
    theta, noise = quadratic_noise([3.0] * 50_000, lr=1.0, sigma=0.2, beta=4.0)
    noise.step(lambda: theta.square().sum() / 2)  # m − (m + noise)
    assert theta.mean().item() == pytest.approx(0, abs=0.002)
    assert theta.std().item() == pytest.approx(0.2 / 2, rel=0.02)


def test_saturation_of_a_quadratic_with_a_gradient():
    h, m, sigma, beta = np.array([1.0, 2, 3, 4]), np.array([1.0, 0, -0.5, 0.2]), 0.7, 2.0
    theta, noise = quadratic_noise(m.tolist(), sigma=sigma, beta=beta)
    ratio = noise.saturation(lambda: theta.square() @ torch.from_numpy(h) / 2, pairs=2000)
    expected = h.sum() / np.sqrt(4 * (h @ h + 2 * beta * (h * m) @ (h * m) / sigma**2))
    assert ratio == pytest.approx(expected, rel=0.05)
    assert theta.tolist() == m.tolist()


@pytest.mark.parametrize("end", [0.01, 100.0])
def test_weight_noise_shifts_the_loss_by_about_its_allowed_share(end):
    """With equal curvatures the noise is Boltzmann, so the bound is tight, and μ ∝ 1/β."""
    theta, noise = quadratic_noise([0.0] * 10, beta=1.0, end=end, delta=0.05, draws=2000)
    noise.step(lambda: theta.square().sum())
    assert 0.04 <= abs(1 / noise.beta - 1) <= 0.053


@pytest.mark.parametrize("new", [1.3, 2.1, 5.0])
def test_chi_square_of_weight_noise_against_quadrature(new):
    old, changed = (stats.norm(scale=beta**-0.5) for beta in (2.0, new))
    one, _ = integrate.quad(lambda z: np.exp(2 * changed.logpdf(z) - old.logpdf(z)), -30, 30)
    _, noise = quadratic_noise([0.0] * 3, beta=2.0)
    assert noise._chi_square(new) == pytest.approx(one**3 - 1)
    assert noise._chi_square(1.0) == math.inf
