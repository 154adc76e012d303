import math

import pytest
import torch
from torch import nn

from holdsup.methods import PreparedPacket
from holdsup.methods._numerics import lanczos

pytestmark = pytest.mark.usefixtures("seeded", "float64")


def quadratic(eigenvalues, lr=0.1):
    """Weights, their loss, a packet, and the Hessian's eigenvectors in columns."""
    basis, _ = torch.linalg.qr(torch.randn(len(eigenvalues), len(eigenvalues)))
    hessian = basis @ torch.tensor(eigenvalues).diag() @ basis.T
    theta = basis.sum(1).requires_grad_()
    packet = PreparedPacket(torch.optim.SGD([theta], lr=lr))
    return theta, lambda: theta @ hessian @ theta / 2, packet, basis


@pytest.mark.parametrize("iterations", [5, 30])
def test_lanczos_reports_true_residuals_and_ends_at_the_spectrum(iterations):
    matrix = torch.randn(20, 20)
    matrix = matrix + matrix.T
    values, vectors, residuals = lanczos(matrix.mv, torch.randn(20), iterations)
    torch.testing.assert_close(vectors @ vectors.T, torch.eye(len(values)))
    true_residuals = (vectors @ matrix - values[:, None] * vectors).norm(dim=1)
    torch.testing.assert_close(residuals, true_residuals)
    if iterations >= 20:
        torch.testing.assert_close(values, torch.linalg.eigvalsh(matrix))


def test_lanczos_stops_at_an_invariant_subspace():
    ritz = lanczos(torch.tensor([1.0, 2, 3, 4]).mul, torch.tensor([0.0, 1, 0, 1]), 4)
    assert ritz.values.tolist() == pytest.approx([2, 4])


def test_preparation_skips_negative_and_flat_directions_and_cancels_the_next():
    theta, loss, packet, basis = quadratic([-1.0, 0.05, 0.2, 3.0, 10.0])
    found = packet.prepare(loss, clip=None)
    assert (found.curvature, found.shift, found.residual) == pytest.approx((0.2, 1, 0), abs=1e-9)
    torch.testing.assert_close(theta.detach() @ basis, torch.tensor([1.0, 1, 0, 1, 1]))
    torch.testing.assert_close(packet.offset, basis[:, 2])


def test_clipping_leaves_a_share_of_the_mode():
    _, loss, packet, _ = quadratic([1.0, 2.0, 3.0, 4.0])
    found = packet.prepare(loss)
    assert found.shift == pytest.approx(0.1 * 2)
    assert packet.remaining(loss, found) == pytest.approx(0.8)


def test_a_newton_step_that_raises_the_loss_is_halved():
    x = torch.tensor([2.0], requires_grad=True)
    packet = PreparedPacket(torch.optim.SGD([x]))
    found = packet.prepare(lambda: (1 + x**2).sqrt().sum(), clip=None)  # Newton's step is x + x³
    assert (found.shift, x.item()) == pytest.approx((10 / 4, -0.5))


def test_a_given_direction_gets_its_own_newton_step():
    _, loss, packet, basis = quadratic([1.0, 3.0])
    found = packet.prepare(loss, clip=None, direction=-5 * basis.sum(1))
    assert (found.curvature, found.residual, loss().item()) == pytest.approx((2, 1, 0))


@pytest.mark.parametrize("loss", [lambda x: -x @ x, lambda x: x.sum(), lambda x: (x - 1) @ (x - 1)])
def test_nothing_happens_without_positive_curvature_or_a_gradient(loss):
    x = torch.ones(3, requires_grad=True)
    packet = PreparedPacket(torch.optim.SGD([x]))
    assert packet.prepare(lambda: loss(x)) is None
    assert (x.tolist(), packet.offset) == ([1, 1, 1], None)


def test_a_negligible_denominator_is_flagged():
    x = torch.tensor([0.0, 1.0], requires_grad=True)
    packet = PreparedPacket(torch.optim.SGD([x]))
    found = packet.prepare(lambda: x @ x, direction=torch.tensor([1.0, 0.0]))
    assert math.isnan(packet.remaining(lambda: x @ x, found))


def test_on_a_quadratic_the_mean_follows_plain_descent_and_the_offset_decays_faster():
    theta, loss, packet, basis = quadratic([0.5, 2.0])
    packet.split(basis.sum(1))
    for _ in range(7):
        packet.step(loss)
    torch.testing.assert_close(theta.detach() @ basis, torch.tensor([0.95, 0.8]) ** 7)
    torch.testing.assert_close(packet.offset @ basis, torch.tensor([0.89, 0.74]) ** 7)


def test_each_replica_has_its_own_adam_state_which_starts_as_the_warm_ups():
    def loss(x, target):
        return (x - target).pow(4).sum()

    def descend(x, optimizer, target):
        optimizer.zero_grad()
        loss(x, target).backward()
        optimizer.step()

    mean, plus, minus = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(3))
    packet = PreparedPacket(torch.optim.Adam([mean], lr=0.1), coupling=0.2)
    adams = [torch.optim.Adam([x], lr=0.1) for x in (plus, minus)]
    packet.step(lambda: loss(mean, 0))
    packet.split(offset := torch.tensor([0.3, 0.1]))
    for x, adam, sign in zip((plus, minus), adams, (1, -1), strict=True):
        descend(x, adam, 0)
        x.data += sign * offset
    for _ in range(5):
        packet.step(lambda: loss(mean, 3), lambda: loss(mean, -1))
        pull = 0.2 * (plus - minus).detach()
        descend(plus, adams[0], 3)
        descend(minus, adams[1], -1)
        plus.data -= pull
        minus.data += pull
    torch.testing.assert_close(mean + packet.offset, plus)
    torch.testing.assert_close(mean - packet.offset, minus)


def test_attention_can_be_prepared():
    model, x = (
        nn.TransformerEncoderLayer(4, 1, 8, dropout=0, batch_first=True),
        torch.randn(2, 3, 4),
    )

    def loss():
        return (model(x) - x.flip(1)).square().mean()

    before = loss().item()
    assert PreparedPacket(torch.optim.SGD(model.parameters())).prepare(loss).shift > 0
    assert loss().item() < before


def test_mistakes_are_named():
    _, loss, packet, _ = quadratic([1.0, 2.0])
    with pytest.raises(ValueError, match="each of the 2 trainable weights"):
        packet.prepare(loss, direction=torch.ones(3))
    with pytest.raises(ValueError, match="coupling must be"):
        PreparedPacket(packet.optimizer, coupling=1)
