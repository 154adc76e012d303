import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import svdvals
from torch import nn
from torch.autograd import gradcheck
from torch.autograd.functional import jacobian

from holdsup.ideas._forcing import steady_response
from holdsup.methods import DelayedRNN, _margin

pytestmark = pytest.mark.usefixtures("seeded", "float64")

LAGS = st.lists(st.integers(1, 9), min_size=1, max_size=3, unique=True)


def monodromy(rnn, inputs, history):
    """The window's Jacobian, by autograd through the real recurrence."""
    matrix = jacobian(lambda h: rnn(inputs, h)[1], history)
    return matrix.reshape(history.numel(), -1).numpy()


def test_one_lag_is_torchs_rnn():
    delayed, plain, x = DelayedRNN(2, 5, [1]), nn.RNN(2, 5, batch_first=True), torch.randn(3, 6, 2)
    delayed.load_state_dict(
        {
            "taps": plain.weight_hh_l0[None],
            "input.weight": plain.weight_ih_l0,
            "input.bias": plain.bias_ih_l0 + plain.bias_hh_l0,
        }
    )
    torch.testing.assert_close(delayed(x)[0], plain(x)[0])


def test_each_tap_reads_its_own_lag_and_a_history_continues_a_sequence():
    rnn, x = DelayedRNN(2, 3, (4, 1)), torch.randn(2, 9, 2)
    h, _ = rnn(x)
    drive = rnn.input(x[:, 8]) + h[:, 4] @ rnn.taps[0].T + h[:, 7] @ rnn.taps[1].T
    torch.testing.assert_close(h[:, 8], drive.tanh())
    torch.testing.assert_close(rnn(x[:, 3:], rnn(x[:, :3])[1])[0], h[:, 3:])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(LAGS, st.integers(1, 6), st.integers(0, 1000))
def test_operators_margins_and_radius_against_floquet_theory(lags, window, seed):
    torch.manual_seed(seed)
    rnn = DelayedRNN(1, 2, lags).requires_grad_(False)
    rnn.taps *= 3
    inputs, history = torch.randn(1, window, 1), torch.randn(1, max(lags), 2) / 2
    states, m = rnn(inputs, history)[0], monodromy(rnn, inputs, history)
    operators, identity = rnn.operators(states)[0].numpy(), np.eye(len(m))
    determinants = np.linalg.det([identity - m, identity + m])
    assert np.linalg.det(operators) == pytest.approx(determinants)
    for solver in "dense", "lanczos":
        margins = rnn.margins(states, solver=solver)[0].tolist()
        assert margins == pytest.approx([svdvals(matrix)[-1] for matrix in operators])
    radius = abs(np.linalg.eigvals(m)).max()
    assert rnn.spectral_radius(states).item() == pytest.approx(radius)
    torch.testing.assert_close(rnn.margins(window), rnn.margins(0 * states)[0])


def test_lanczos_goes_on_until_it_has_converged(monkeypatch):
    rnn = DelayedRNN(1, 16).requires_grad_(False)
    rnn.taps *= 2
    states = rnn(torch.randn(3, 8, 1))[0]
    exact = rnn.margins(states)
    monkeypatch.setattr(_margin, "_ITERATIONS", 4)
    torch.testing.assert_close(rnn.margins(states, solver="lanczos"), exact, rtol=1e-4, atol=0)
    monkeypatch.setattr(_margin, "_RESIDUAL", np.inf)
    assert (rnn.margins(states, solver="lanczos") > 1.2 * exact).all()


def test_a_large_network_never_forms_the_matrix(monkeypatch):
    rnn = DelayedRNN(1, 65).requires_grad_(False)
    states = rnn(torch.randn(1, 8, 1))[0]
    exact = rnn.margins(states, solver="dense")
    monkeypatch.delattr(_margin, "operators")
    torch.testing.assert_close(rnn.margins(states), exact, rtol=1e-4, atol=0)


@pytest.mark.parametrize("kind", ["dense", "lanczos", "zero reference", "penalty"])
def test_gradcheck(kind):
    rnn, x = DelayedRNN(1, 2), torch.randn(2, 5, 1)

    def measure(*_):  # gradcheck perturbs the parameters in place
        if kind == "penalty":
            return rnn.penalty(rnn(x)[0], floor=2)
        return rnn.margins(5) if kind == "zero reference" else rnn.margins(rnn(x)[0], solver=kind)

    assert gradcheck(measure, tuple(rnn.parameters()))


def test_the_penalty_is_silent_above_the_floor_and_restores_a_lost_margin():
    rnn = DelayedRNN(1, 4)
    assert rnn.penalty(floor=0.01) == 0
    optimizer = torch.optim.SGD([rnn.taps], lr=0.2)
    assert rnn.margins().min() < 0.5
    for _ in range(60):
        optimizer.zero_grad()
        rnn.penalty(floor=0.7).backward()
        optimizer.step()
    assert rnn.margins().min() > 0.68


def test_margins_under_autocast_keep_full_precision():
    rnn = DelayedRNN(1, 4).float()
    states = rnn(torch.randn(2, 8, 1).float())[0]
    with torch.autocast("cpu"):
        margins = rnn.margins(states)
    assert margins.equal(rnn.margins(states))


@pytest.mark.parametrize("tap, lag", [(None, 1), (-0.6, 8)], ids=["random", "antiperiodic"])
def test_the_margin_predicts_the_steady_response_to_a_force(tap, lag):
    rnn = DelayedRNN(2, 1, [lag]) if tap else DelayedRNN(2, 6)
    if tap:
        nn.init.constant_(rnn.taps, tap)
    response = steady_response(rnn, torch.randn(5, 8, 2))
    expected = 1 / rnn.margins(response.orbits).amin(1).detach()
    assert len(expected) == 5
    torch.testing.assert_close(response.predicted, expected)
    torch.testing.assert_close(response.observed, expected, rtol=1e-3, atol=0)


def test_windows_on_which_the_period_doubles_are_left_out():
    rnn = DelayedRNN(1, 1, [8])
    nn.init.constant_(rnn.taps, -3.0)
    nn.init.zeros_(rnn.input.bias)
    assert len(steady_response(rnn, torch.randn(4, 8, 1) / 10).observed) == 0


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: DelayedRNN(1, 2, lags=(0, 1)), "whole numbers above 0"),
        (lambda: DelayedRNN(1, 2)(torch.zeros(5, 1)), r"\(batch, steps, features\)"),
        (lambda: DelayedRNN(1, 2)(torch.zeros(1, 5, 1), torch.zeros(1, 1, 2)), "last 4 states"),
        (lambda: DelayedRNN(1, 2).penalty(torch.zeros(1, 8, 1)), r"\(batch, steps, 2\)"),
        (lambda: DelayedRNN(1, 2).margins(solver="svd"), "auto, dense or lanczos"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
