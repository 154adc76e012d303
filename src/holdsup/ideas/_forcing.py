"""The margin put to the test: settle on a periodic orbit, push it, and measure the response."""

from dataclasses import dataclass

import torch
from torch import Tensor

from holdsup.methods import DelayedRNN

_FORCE = 1e-4
_SETTLED = 1e-8
_MOST_REPEATS = 100


@dataclass(frozen=True)
class Response:
    """One value for each input window on which the network settled, both free and forced."""

    predicted: Tensor
    """1/m on the orbit."""
    observed: Tensor
    orbits: Tensor
    """The unforced states."""


@torch.no_grad()
def steady_response(rnn: DelayedRNN, windows: Tensor) -> Response:
    """Force each repeated input window (B, T, F) along its weakest singular direction."""
    # Twice over, so that an antiperiodic force repeats too. The orbit itself must have period T.
    length, inputs = windows.shape[1], windows.repeat(1, 2, 1)
    free, history, settled = _settle(rnn, inputs)
    settled &= (free[:, :length] - free[:, length:]).flatten(1).abs().amax(1) <= _SETTLED
    free, history, inputs = free[settled], history[settled], inputs[settled]
    orbits, rows = free[:, length:], torch.arange(len(free))
    operators = rnn.operators(orbits)
    squares, left = torch.linalg.eigh(operators @ operators.mT)
    lowest, antiperiodic = squares[..., 0].min(1)
    force = _FORCE * left[rows, antiperiodic, :, 0].view_as(orbits)
    force = torch.cat([force, force * (1 - 2 * antiperiodic[:, None, None])], dim=1)
    forced, _, settled = _settle(rnn, inputs, history, force)
    observed = (forced - free)[:, :length].flatten(1).norm(dim=1) / _FORCE
    return Response(lowest.rsqrt()[settled], observed[settled], orbits[settled])


def _settle(
    rnn: DelayedRNN, inputs: Tensor, history: Tensor | None = None, force: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The states and history once `inputs` has been repeated enough, and which rows settled."""
    states, last = rnn(inputs, history, force)
    for _ in range(_MOST_REPEATS):
        before, (states, last) = states, rnn(inputs, last, force)
        settled = (states - before).flatten(1).abs().amax(1) <= _SETTLED
        if settled.all():
            break
    return states, last, settled
