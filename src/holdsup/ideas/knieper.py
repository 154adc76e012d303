"""Penalise the largest gap that opens between two nearby rollouts."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

import holdsup
from holdsup import Check
from holdsup.ideas._shared import (
    cpu_generator,
    double,
    precise_model,
    precise_rows,
    recurrent_core,
    reference,
    unroll,
)
from holdsup.methods import DiagonalSSM, linearised_gain, ode_step, rollout_gain, rollout_penalty

HORIZON = 8
PENALISED_ROWS = 16  # of each batch, since each costs two more rollouts


class _RolloutPenalty(holdsup.Idea):
    strength: float = holdsup.knob(0.03, low=1e-5, high=1.0)
    maximum: ClassVar[Literal["exact", "final"]] = "exact"

    def model(self, base: nn.Module) -> nn.Module:
        recurrent_core(base)
        return base

    def loss(self, model: nn.Module, batch: holdsup.Batch) -> Tensor:
        states, prediction = unroll(model, batch.x)
        rollout = recurrent_core(model), states[:PENALISED_ROWS], batch.x[:PENALISED_ROWS]
        penalty = rollout_penalty(*rollout, horizon=HORIZON, maximum=self.maximum)
        return batch.criterion(prediction, batch.y) + self.strength * penalty


class Knieper(_RolloutPenalty):
    r"""Penalise the largest gap that opens between two nearby rollouts.

    Roll a hidden state $x$ and a copy $x + e$ forward under the same inputs, and add to the loss
    the largest gain $\|x_k - y_k\| / \|e\|$ over the next 8 steps. Unlike a penalty on the last
    step, this sees a disturbance that grows and then dies away.
    """

    track = "dynamics"
    about = holdsup.About(
        source="arXiv:2608.13534 (the stated source, which was not opened)",
        tags=["recurrent", "regulariser", "stability"],
        formulas=[
            r"L + \lambda \operatorname{mean} \max_{1 \le k \le H} \frac{\|x_k - y_k\|}{\|e\|}"
        ],
        prediction="The median gain falls by 30% or more, for at most 10% more task loss.",
        limitations=[
            "Leaving k = 0 out of the maximum, the starting states and every default are "
            "reconstructions.",
            "For a contracting network the maximum is at k = 1, so the penalty rewards forgetting.",
        ],
    )

    def toy(self) -> Iterator[Check]:
        yield from _scalar_checks()
        yield from _transient_checks()

    def signature(self, trained: holdsup.Trained) -> Iterator[Check]:
        observed, predicted = _held_out_gains(trained.model, trained)
        plain, _ = _held_out_gains(trained.baseline, trained)
        error = (observed / predicted - 1).abs().median()
        yield Check("gain against its linearisation: median error", error, at_most=0.05)
        ratio = observed.median() / plain.median()
        yield Check("median gain over the baseline's", ratio, at_most=0.7)
        held_out = trained.validation
        with torch.no_grad():
            loss, plain_loss = (
                held_out.criterion(model(held_out.x), held_out.y)
                for model in (trained.model, trained.baseline)
            )
        yield Check("task loss over the baseline's", loss / plain_loss, at_most=1.1)

    def controls(self) -> dict[str, type[holdsup.Idea]]:
        return {"final-step penalty": FinalStep}


class FinalStep(_RolloutPenalty):
    """The same two rollouts, compared only at their last step."""

    maximum = "final"


def held_out_rollouts(model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """A visited state from each sequence, at evenly spread times, and the inputs that follow."""
    rows, length = torch.arange(len(x), device=x.device), x.shape[1]
    start = rows % length
    following = (start[:, None] + torch.arange(1, HORIZON + 1, device=x.device)) % length
    states, _ = unroll(model, x)
    return states[rows, start].detach(), x[rows[:, None], following]


@torch.no_grad()
def _held_out_gains(model: nn.Module, trained: holdsup.Trained) -> tuple[Tensor, Tensor]:
    """The gains of finite rollouts, and what Jacobian-vector products predict for them."""
    model, batch = precise_model(model), precise_rows(trained.validation, 256)
    state, inputs = held_out_rollouts(model, batch.x)
    direction = torch.empty_like(state).normal_(generator=cpu_generator(trained))
    rollout = recurrent_core(model), state, inputs, 0.01 * nn.functional.normalize(direction)
    return rollout_gain(*rollout), linearised_gain(*rollout)


def _scalar_checks() -> Iterator[Check]:
    ssm = DiagonalSSM(1, 1).to("cpu", torch.float64)
    rollout = double([[1.0]]), double([[[1.0]] * HORIZON]), double([[0.01]])

    def gain(a: float, inclusive: bool) -> Tensor:
        nn.init.constant_(ssm.decay, a)
        return rollout_gain(ssm, *rollout, inclusive=inclusive)[0]

    for a, figure in (1.01, "1.08286"), (1.05, "1.47746"), (1.2, "4.29982"):
        yield reference(f"x ↦ {a}x: inclusive gain", gain(a, True), figure)
    for a in 0.5, 0.8, 0.95, 1.0:
        yield Check(f"x ↦ {a}x: inclusive gain", gain(a, True), 1, atol=1e-8)
        yield Check(f"x ↦ {a}x: future gain", gain(a, False), a, atol=1e-8)
    for name, inclusive, expected in ("inclusive", True, 0), ("future", False, 1):
        (slope,) = torch.autograd.grad(gain(0.5, inclusive), ssm.decay)
        yield Check(f"x ↦ 0.5x: derivative of the {name} gain", slope, expected, atol=1e-8)
    flow = rollout_gain(ode_step(lambda h, u: h + u, dt=0.125), *rollout)
    yield Check("dx/dt = x + u: gain over unit time", flow, torch.e, rtol=1e-5)


def _transient_checks() -> Iterator[Check]:
    shift, shear = double([[0, 4], [0, 0]]), double([[0.8, 1], [0, 0.8]])
    state, inputs, e = double([[0, 0]]), double([[[0]] * HORIZON]), double([[0, 0.01]])
    gain = partial(rollout_gain, state=state, inputs=inputs, perturbation=e, inclusive=True)
    yield Check("nilpotent map: largest gain", gain(lambda h, _: h @ shift.T), 4, atol=1e-8)
    final = gain(lambda h, _: h @ shift.T, maximum="final")
    yield Check("nilpotent map: final gain", final, 0, atol=1e-8)
    yield reference("shear: largest gain", gain(lambda h, _: h @ shear.T), "2.088558")
    fourth = gain(lambda h, _: h @ shear.T, inputs=inputs[:, :4], maximum="final")
    yield reference("shear: gain at step 4", fourth, "2.088558")
    worst = linearised_gain(lambda h, _: h @ shear.T, state, inputs)
    yield reference("shear: gain in the worst direction", worst, "2.126882")
