import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from torch import nn
from torch.autograd import gradcheck
from torch.func import functional_call

from holdsup.methods import (
    DiagonalSSM,
    linearised_gain,
    ode_step,
    rollout_distance,
    rollout_gain,
    rollout_penalty,
)

pytestmark = pytest.mark.usefixtures("seeded", "float64")


def scalar_gain(a, steps=4, **options):
    state, inputs = torch.ones(1, 1), torch.zeros(1, steps, 0)
    return rollout_gain(lambda h, _: a * h, state, inputs, torch.full((1, 1), 0.01), **options)[0]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10_000))
def test_the_distance_is_a_metric(seed):
    torch.manual_seed(seed)
    weight, inputs, (x, y, z) = 2 * torch.randn(3, 3), torch.randn(9, 5, 3), torch.randn(3, 9, 3)

    def d(a, b):
        return rollout_distance(lambda h, u: torch.tanh(h @ weight + u), a, b, inputs)

    assert (d(x, x) == 0).all()
    assert (d(x, y) >= (x - y).norm(dim=1)).all()
    assert d(x, y).equal(d(y, x))
    assert (d(x, z) <= d(x, y) + d(y, z) + 1e-12).all()


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_gru_agrees_with_its_cell(batch_first):
    gru, cell = nn.GRU(2, 4, batch_first=batch_first), nn.GRUCell(2, 4)
    cell.load_state_dict({name.removesuffix("_l0"): p for name, p in gru.state_dict().items()})
    rollout = torch.randn(5, 4), torch.randn(5, 3, 2), 0.01 * torch.randn(5, 4)
    expected = rollout_gain(lambda h, u: cell(u, h), *rollout)
    torch.testing.assert_close(rollout_gain(gru, *rollout), expected)


def test_a_diagonal_model_has_the_gain_of_its_powers():
    ssm, e = DiagonalSSM(2, 3), torch.randn(5, 3)
    ssm.decay.data = torch.tensor([0.3, -1.1, 0.9])
    powers = torch.stack([(ssm.decay**k * e).norm(dim=1) for k in range(1, 7)])
    gain = rollout_gain(ssm, torch.randn(5, 3), torch.randn(5, 6, 2), e)
    torch.testing.assert_close(gain, powers.amax(0) / e.norm(dim=1))


def test_a_linear_ode_has_the_gain_of_its_matrix_exponential():
    a = np.array([[-1.0, 6.0], [0.0, -1.5]])
    step = ode_step(lambda h, u: h @ torch.from_numpy(a).T + u, dt=0.05)
    worst = max(np.linalg.norm(expm(a * 0.05 * k), 2) for k in range(1, 41))
    gain = linearised_gain(step, torch.randn(1, 2), torch.randn(1, 40, 2))
    assert gain.item() == pytest.approx(worst, rel=1e-5)


def test_the_linearised_gain_is_the_limit_of_small_rollouts_and_below_the_worst():
    gru, state, inputs, e = nn.GRU(2, 4), torch.randn(6, 4), torch.randn(6, 5, 2), torch.randn(6, 4)
    with torch.no_grad():
        linear = linearised_gain(gru, state, inputs, e)
        torch.testing.assert_close(
            rollout_gain(gru, state, inputs, 1e-6 * e), linear, rtol=1e-5, atol=0
        )
        assert (linear < linearised_gain(gru, state, inputs)).all()


def test_both_rollouts_share_dropout_masks():
    def step(h, u):
        return nn.functional.dropout(h + u, 0.5)

    state, inputs = torch.randn(50, 1), torch.randn(50, 2, 1)
    gains = rollout_gain(step, state, inputs).round(decimals=6)
    assert set(gains.tolist()) == {0, 2, 4}


@pytest.mark.parametrize(
    "maximum, a, value, slope",
    [
        ("exact", 0.5, 0.5, 1),
        ("exact", 2.0, 16, 32),
        ("final", 0.5, 1 / 16, 0.5),
        ("detached", 0.5, 0.5, 1),
        ("detached", 2.0, 16, 1 + 4 + 12 + 32),  # every step sets a record
        ("soft", 1.0, 1 + 0.05 * math.log(4), (1 + 2 + 3 + 4) / 4),
    ],
)
def test_each_maximum_and_its_derivative(maximum, a, value, slope):
    a = torch.tensor(a, requires_grad=True)
    gain = scalar_gain(a, maximum=maximum)
    assert gain.item() == pytest.approx(value)
    assert torch.autograd.grad(gain, a)[0].item() == pytest.approx(slope)


@pytest.mark.parametrize("maximum", ["exact", "soft", "final"])
@pytest.mark.parametrize("system", ["gru", "ssm", "ode"])
@pytest.mark.parametrize("hinge", [False, True])
def test_gradcheck(system, maximum, hinge):
    gru, ssm = nn.GRUCell(3, 3), DiagonalSSM(3, 3)
    states, inputs = torch.randn(2, 4, 3, 3) / 3
    weight, build = {
        "gru": (
            3 * torch.randn(9, 3),
            lambda w: lambda h, u: functional_call(gru, {"weight_hh": w}, (u, h)),
        ),
        "ssm": (
            1 + torch.rand(3),
            lambda w: lambda h, u: functional_call(ssm, {"decay": w}, (h, u)),
        ),
        "ode": (torch.randn(3, 3), lambda w: ode_step(lambda h, u: (h @ w + u).tanh() + h, 0.3)),
    }[system]

    def penalty(w):
        torch.manual_seed(1)
        return rollout_penalty(build(w), states, inputs, horizon=3, maximum=maximum, hinge=hinge)

    assert penalty(weight) > 0
    assert gradcheck(penalty, weight.requires_grad_(), fast_mode=True)


def test_the_penalty_starts_from_detached_visited_states_with_the_inputs_that_follow():
    states = torch.arange(4.0).repeat(2, 1)[..., None].requires_grad_()
    seen = []

    def step(h, u):
        seen.append((h[:, 0].tolist(), u[:, 0].tolist()))
        return 3 * h

    penalty = rollout_penalty(step, states, 10 + states.detach(), horizon=2, hinge=True)
    assert seen[:2] == [([0, 2], [11, 13]), ([0, 6], [12, 10])]
    assert penalty.item() == pytest.approx((9 - 1) ** 2)
    assert not penalty.requires_grad


def test_merged_rollouts_have_a_finite_gradient():
    a = torch.zeros((), requires_grad=True)
    assert torch.autograd.grad(scalar_gain(a), a)[0] == 0


@pytest.mark.parametrize(
    "system, state, options, message",
    [
        (nn.LSTM(2, 4), (3, 4), {}, "one-layer, one-way"),
        (nn.GRU(2, 4, num_layers=2), (3, 4), {}, "one-layer, one-way"),
        (nn.GRU(2, 4), (1, 3, 4), {}, r"states \(batch, size\)"),
        (nn.GRU(2, 4).double(), (3, 4), {"maximum": "hard"}, "one of exact, soft"),
    ],
)
def test_mistakes_are_named(system, state, options, message):
    with pytest.raises(ValueError, match=message):
        rollout_gain(system, torch.zeros(state), torch.zeros(3, 5, 2), **options)
