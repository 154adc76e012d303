"""The Knieper metric, the largest distance between two rollouts, and its regulariser."""

from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional

from holdsup.methods._numerics import twice_differentiable, widened
from holdsup.methods._systems import System, roll_out, separation

Maximum = Literal["exact", "soft", "detached", "final"]

_SIZE = 0.01  # of a random perturbation
_SOFTNESS = 0.05  # in units of gain
_EPSILON = 1e-12


def rollout_distance(system: System, x: Tensor, y: Tensor, inputs: Tensor) -> Tensor:
    """The metric d(x, y) = max ‖x_k − y_k‖ over k = 0…H, under the same inputs (B, H, F).

    `system` is a one-layer `nn.GRU` or `nn.RNN`, or any function `step(state, input)`.

    >>> x, y = torch.tensor([[1.0]]), torch.tensor([[0.0]])
    >>> rollout_distance(lambda h, u: 2 * h, x, y, torch.zeros(1, 3, 0))
    tensor([8.])
    """
    start = torch.linalg.vector_norm(x - y, dim=-1)
    return torch.maximum(start, separation(system, x, y, inputs).amax(-1))


def rollout_gain(
    system: System,
    state: Tensor,
    inputs: Tensor,
    perturbation: Tensor | None = None,
    *,
    maximum: Maximum = "exact",
    inclusive: bool = False,
) -> Tensor:
    """For each state x, G = max g_k over k = 1…H, where g_k = ‖x_k − y_k‖ / ‖e‖ and y = x + e.

    The perturbation e is by default a random direction of length 0.01. `inclusive` adds k = 0, so
    that G ≥ 1, and a contracting system has no gradient. `maximum` is one of:

    - "exact": the gradient comes from the largest step alone.
    - "soft": τ·log Σ exp(g_k / τ) with τ = 0.05, which is smooth, and at most τ·log H too high.
    - "detached": the exact value, kept as a running maximum that carries no gradient. Every step
      that sets a new record is pushed down.
    - "final": g_H and no maximum, which is blind to transients. It serves as a control.

    In 16-bit types, 0.01 is near the rounding error, so gains are coarse.

    >>> def shift(h, u):
    ...     return h @ torch.tensor([[0.0, 0.0], [4.0, 0.0]])
    >>> rollout = shift, torch.zeros(1, 2), torch.zeros(1, 8, 0), torch.tensor([[0.0, 0.01]])
    >>> rollout_gain(*rollout), rollout_gain(*rollout, maximum="final")
    (tensor([4.]), tensor([0.]))
    """
    if perturbation is None:
        perturbation = _SIZE * functional.normalize(torch.randn_like(state), dim=-1)
    size = torch.linalg.vector_norm(perturbation, dim=-1, keepdim=True)
    gains = separation(system, state, state + perturbation, inputs) / (size + _EPSILON)
    return _over_time(functional.pad(gains, (1, 0), value=1.0) if inclusive else gains, maximum)


def rollout_penalty(
    system: System,
    states: Tensor,
    inputs: Tensor,
    *,
    horizon: int = 8,
    maximum: Maximum = "exact",
    hinge: bool = False,
) -> Tensor:
    """The mean gain G from states that the system visited; with `hinge`, mean relu(G − 1)².

    `states` (B, T, D) are those after each of `inputs` (B, T, F). Each sequence gives one detached
    starting state, at times spread evenly over the batch, and the inputs that follow it, wrapping
    round at the end. The plain penalty rewards forgetting; use `hinge` where memory matters.

    >>> gru, x = torch.nn.GRU(3, 16, batch_first=True), torch.randn(32, 20, 3)
    >>> states, _ = gru(x)
    >>> loss = states[:, -1].square().mean() + 0.03 * rollout_penalty(gru, states, x)
    >>> loss.backward()
    """
    if states.ndim != 3 or states.shape[:2] != inputs.shape[:2]:
        raise ValueError(
            "states (batch, steps, size) and inputs (batch, steps, features) must agree, "
            f"not {tuple(states.shape)} and {tuple(inputs.shape)}."
        )
    batch, length, _ = states.shape
    rows = torch.arange(batch, device=states.device)
    start = rows * length // batch
    following = (start[:, None] + torch.arange(1, horizon + 1, device=states.device)) % length
    state, future = states[rows, start].detach(), inputs[rows[:, None], following]
    gain = rollout_gain(system, state, future, maximum=maximum)
    return (gain - 1).relu().square().mean() if hinge else gain.mean()


def linearised_gain(
    system: System, state: Tensor, inputs: Tensor, perturbation: Tensor | None = None
) -> Tensor:
    """max ‖J_k·e‖ / ‖e‖ over k = 1…H, where J_k is the k-step Jacobian. It has no gradient.

    This is what `rollout_gain` tends to as e shrinks. With no perturbation it is the gain in the
    worst direction, max ‖J_k‖₂, which costs one Jacobian-vector product for each state dimension.

    >>> def shear(h, u):
    ...     return h @ torch.tensor([[0.8, 0.0], [1.0, 0.8]])
    >>> linearised_gain(shear, torch.zeros(1, 2), torch.zeros(1, 8, 0))
    tensor([2.1269])
    """
    gains: Tensor
    if perturbation is not None:
        unit = functional.normalize(perturbation, dim=-1, eps=0)
        gains = torch.linalg.vector_norm(_tangents(system, state, inputs, unit), dim=-1)
    else:
        axes = torch.eye(state.shape[-1], dtype=state.dtype, device=state.device)
        columns = [_tangents(system, state, inputs, axis.expand_as(state)) for axis in axes]
        jacobians = widened(torch.stack(columns, dim=-1))
        finite = jacobians.isfinite().all(-1).all(-1)
        norms = torch.linalg.matrix_norm(jacobians.nan_to_num(0, 0, 0), ord=2)
        gains = norms.where(finite, torch.nan).to(state.dtype)
    return gains.amax(-1)


def _tangents(system: System, state: Tensor, inputs: Tensor, direction: Tensor) -> Tensor:
    with twice_differentiable():
        _, tangents = torch.autograd.functional.jvp(
            lambda start: roll_out(system, start, inputs), state, direction
        )
    assert isinstance(tangents, Tensor)
    return tangents


def _over_time(gains: Tensor, maximum: Maximum) -> Tensor:
    match maximum:
        case "exact":
            return gains.amax(-1)
        case "soft":
            return _SOFTNESS * torch.logsumexp(gains / _SOFTNESS, dim=-1)
        case "detached":
            record = gains.detach().cummax(-1).values
            return (gains - functional.pad(record[..., :-1], (1, 0))).relu().sum(-1)
        case "final":
            return gains[..., -1]
    raise ValueError(f"maximum must be one of {', '.join(get_args(Maximum))}, not {maximum!r}.")
