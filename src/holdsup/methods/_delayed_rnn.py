"""A recurrent network with several lags, and its distance from a bifurcation."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from holdsup.methods import _margin
from holdsup.methods._numerics import require_positive, widened

_DENSE_LIMIT = 512


class DelayedRNN(nn.Module):
    """h_t = tanh(Σ_j W_j·h_(t−τ_j) + U·u_t + b), for the lags τ_j. Batch first, like `nn.RNN`.

    Over a window of T states, with D_t = diag(1 − h_t²), let

        (L± z)_t = z_t − D_t Σ_j W_j z_(t−τ_j),   wrapping with z_(t−T) = ±z_t.

    L+ is singular at a fold and L− at a period doubling. The margin m is the smaller of their
    lowest singular values, and 1/m the largest steady response of the state to a force on it.
    A large margin does not prove stability, so read `spectral_radius` too. Wrapping is exact only
    on a periodic orbit.

    >>> rnn = DelayedRNN(input_size=3, hidden_size=16)
    >>> states, _ = rnn(torch.randn(32, 20, 3))
    >>> loss = states[:, -1].square().mean() + 0.1 * rnn.penalty(states[:2, -8:])
    >>> loss.backward()
    """

    def __init__(self, input_size: int, hidden_size: int, lags: Sequence[int] = (1, 2, 4)) -> None:
        super().__init__()
        require_positive(hidden_size=hidden_size)
        if not lags or not all(isinstance(lag, int) and lag > 0 for lag in lags):
            raise ValueError(f"lags must be whole numbers above 0, such as (1, 2, 4), not {lags}.")
        self.hidden_size, self.lags = hidden_size, tuple(lags)
        self.input = nn.Linear(input_size, hidden_size)
        bound = (len(lags) * hidden_size) ** -0.5  # as nn.RNN, counting every tap in the fan-in
        taps = torch.empty(len(lags), hidden_size, hidden_size).uniform_(-bound, bound)
        self.taps = nn.Parameter(taps)

    def extra_repr(self) -> str:
        return f"lags={self.lags}"

    def forward(
        self, inputs: Tensor, history: Tensor | None = None, force: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The states (B, T, n), and the history (B, longest lag, n) from which to go on.

        `force` (B, T, n) is added to each state after the tanh.
        """
        if inputs.ndim != 3:
            raise ValueError(f"inputs must be (batch, steps, features), not {tuple(inputs.shape)}.")
        drives, depth = self.input(inputs), max(self.lags)
        if history is None:
            history = drives.new_zeros(len(drives), depth, self.hidden_size)
        elif history.shape[1] != depth:
            raise ValueError(f"history must hold the last {depth} states, not {history.shape[1]}.")
        states, weight = list(history.unbind(1)), self.taps.mT.flatten(0, 1)
        for t, drive in enumerate(drives.unbind(1)):
            delayed = torch.cat([states[-lag] for lag in self.lags], dim=-1)
            state = torch.tanh(drive + delayed @ weight)
            states.append(state if force is None else state + force[:, t])
        return torch.stack(states[depth:], dim=1), torch.stack(states[-depth:], dim=1)

    def margins(
        self, window: Tensor | int = 8, *, solver: Literal["auto", "dense", "lanczos"] = "auto"
    ) -> Tensor:
        """σ_min(L+) and σ_min(L−): (B, 2) along a window of states (B, T, n).

        Given only a length T, they are linearised at zero (D_t = 1), and have shape (2,).
        "auto" factorises up to T·n = 512. Beyond that it runs Lanczos on LᵀL, from 64 iterations
        until the residual is small, and never forms the matrix.
        """
        if solver not in ("auto", "dense", "lanczos"):
            raise ValueError(f"solver must be auto, dense or lanczos, not {solver!r}.")
        taps = widened(self.taps)
        with torch.autocast(taps.device.type, enabled=False):
            if isinstance(window, int):
                require_positive(window=window)
                return _margin.zero_reference_margins(taps, self.lags, window).to(self.taps.dtype)
            slopes = self._slopes(window)
            small = slopes.shape[1] * self.hidden_size <= _DENSE_LIMIT
            dense = solver == "dense" or (solver == "auto" and small)
            return _margin.margins(taps, self._delays(slopes), slopes, dense).to(self.taps.dtype)

    def penalty(self, window: Tensor | int = 8, floor: float = 0.5) -> Tensor:
        """mean relu(floor − m)², for a `window` as in `margins`."""
        return (floor - self.margins(window).amin(-1)).relu().square().mean()

    def operators(self, window: Tensor) -> Tensor:
        """L+ and L− along states (B, T, n), as matrices (B, 2, T·n, T·n) in float32 or wider."""
        slopes = self._slopes(window)
        return _margin.operators(widened(self.taps), self._delays(slopes), slopes)

    @torch.no_grad()
    def spectral_radius(self, window: Tensor) -> Tensor:
        """The largest Floquet multiplier (B,): a disturbance's growth per repeat of the window."""
        radius = _margin.spectral_radius(widened(self.taps), self.lags, self._slopes(window))
        return radius.to(self.taps.dtype)

    def _slopes(self, window: Tensor) -> Tensor:
        if window.ndim != 3 or window.shape[-1] != self.hidden_size or not window.shape[1]:
            shape = tuple(window.shape)
            raise ValueError(f"A window is states (batch, steps, {self.hidden_size}), not {shape}.")
        return 1 - widened(window).square()

    def _delays(self, slopes: Tensor) -> Tensor:
        return _margin.shifts(self.lags, slopes.shape[1], slopes)
