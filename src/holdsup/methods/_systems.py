"""Dynamical systems that can be rolled out: a step function, or a one-layer GRU or RNN."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from holdsup.methods._numerics import require_positive

Step = Callable[[Tensor, Tensor], Tensor]
"""Maps states (B, D) and inputs (B, F) to the next states."""
System = Step | nn.GRU | nn.RNN


class DiagonalSSM(nn.Module):
    """One step of the diagonal state-space model h ← a ⊙ h + B·u, with nothing bounding a.

    >>> ssm = DiagonalSSM(input_size=3, state_size=16)
    >>> ssm(torch.zeros(5, 16), torch.randn(5, 3)).shape
    torch.Size([5, 16])
    """

    def __init__(self, input_size: int, state_size: int) -> None:
        super().__init__()
        self.decay = nn.Parameter(torch.linspace(0.5, 0.99, state_size))
        self.input = nn.Linear(input_size, state_size, bias=False)

    def forward(self, state: Tensor, input: Tensor) -> Tensor:
        return torch.addcmul(self.input(input), self.decay, state)


def ode_step(field: Step, dt: float) -> Step:
    """The step function of dh/dt = field(h, u): one Runge–Kutta step of order 4, with u held.

    >>> step = ode_step(lambda h, u: -h, dt=0.1)
    >>> step(torch.ones(1, 1), torch.zeros(1, 0))  # exp(−0.1)
    tensor([[0.9048]])
    """
    require_positive(dt=dt)

    def step(state: Tensor, input: Tensor) -> Tensor:
        k1 = field(state, input)
        k2 = field(state + dt / 2 * k1, input)
        k3 = field(state + dt / 2 * k2, input)
        k4 = field(state + dt * k3, input)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    return step


def roll_out(system: System, state: Tensor, inputs: Tensor) -> Tensor:
    """The states (B, H, D) after each of the inputs (B, H, F)."""
    if state.ndim != 2 or inputs.ndim != 3 or len(state) != len(inputs) or not inputs.shape[1]:
        raise ValueError(
            "A rollout takes states (batch, size) and inputs (batch, steps, features), "
            f"not {tuple(state.shape)} and {tuple(inputs.shape)}."
        )
    if isinstance(system, nn.RNNBase):
        return _recurrent(system, state, inputs)
    states = []
    for input in inputs.unbind(1):
        state = system(state, input)
        states.append(state)
    return torch.stack(states, dim=1)


def separation(system: System, x: Tensor, y: Tensor, inputs: Tensor) -> Tensor:
    """The distances (B, H) between rollouts from `x` and `y`, which share inputs and dropout."""
    if isinstance(system, nn.RNNBase):  # one layer has no dropout, so one call can do both
        both = roll_out(system, torch.cat([x, y]), torch.cat([inputs, inputs]))
        first, second = both.chunk(2)
    else:
        devices = [] if x.device.type == "cpu" else [x.device]
        with torch.random.fork_rng(devices, device_type=x.device.type):
            first = roll_out(system, x, inputs)
        second = roll_out(system, y, inputs)
    distances: Tensor = torch.linalg.vector_norm(first - second, dim=-1)
    return distances


def _recurrent(rnn: nn.RNNBase, state: Tensor, inputs: Tensor) -> Tensor:
    if isinstance(rnn, nn.LSTM) or rnn.num_layers > 1 or rnn.bidirectional:
        raise ValueError(
            "Only a one-layer, one-way GRU or RNN outputs its whole state. For any other, pass a "
            "function step(state, input) that keeps the whole state in one (batch, size) tensor."
        )
    ordered = inputs if rnn.batch_first else inputs.transpose(0, 1)
    states: Tensor = rnn(ordered, state[None].contiguous())[0]
    return states if rnn.batch_first else states.transpose(0, 1)
