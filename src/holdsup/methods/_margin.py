"""The smallest singular values of a delayed recurrence's periodic and antiperiodic operators.

Throughout, `taps` (J, n, n) are the matrices W_j, and `slopes` (B, T, n) the diagonals of D_t.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from holdsup.methods._numerics import factorised, lanczos

_ITERATIONS = 64
_RESIDUAL = 1e-3  # as a share of the Ritz value


def shifts(lags: Sequence[int], window: int, like: Tensor) -> Tensor:
    """Matrices (2, J, T, T) that delay a window by each lag, wrapping with sign + and sign −."""
    time = torch.arange(window, device=like.device)
    source = torch.stack([time - lag for lag in lags])
    periodic = (source[..., None] % window == time).to(like.dtype)
    wraps = source.div(window, rounding_mode="floor")
    return torch.stack([periodic, periodic * (1 - 2 * (wraps[..., None] % 2))])


def operators(taps: Tensor, delays: Tensor, slopes: Tensor) -> Tensor:
    """L+ and L− of each window, as matrices (B, 2, T·n, T·n)."""
    size = slopes.shape[1] * slopes.shape[2]
    feedback = torch.einsum("pjts,jab->ptasb", delays, taps).reshape(2, size, size)
    identity = torch.eye(size, dtype=taps.dtype, device=taps.device)
    return identity - slopes.reshape(-1, 1, size, 1) * feedback


def margins(taps: Tensor, delays: Tensor, slopes: Tensor, dense: bool) -> Tensor:
    """σ_min (B, 2), as ‖Lv‖ for the detached lowest singular vector v.

    v minimises ‖Lv‖, so holding it fixed leaves the gradient exact, and spares the backward pass
    of a factorisation, which is slow and undefined at repeated singular values.
    """
    find = _dense_vectors if dense else _lanczos_vectors
    lowest = find(taps.detach(), delays, slopes.detach())
    norms: Tensor = torch.linalg.vector_norm(_apply(taps, delays, slopes, lowest), dim=(-2, -1))
    return norms


def zero_reference_margins(taps: Tensor, lags: Sequence[int], window: int) -> Tensor:
    """σ_min (2,) where D_t = 1. Each frequency ω = πk/T then has an n×n block of its own."""
    k = torch.arange(window + 1, dtype=taps.dtype, device=taps.device)  # the rest are conjugates
    phases = torch.exp(-1j * math.pi / window * k[:, None] * taps.new_tensor(lags))
    identity = torch.eye(taps.shape[-1], dtype=taps.dtype, device=taps.device)
    blocks = identity - (phases[..., None, None] * taps).sum(1)
    lowest = factorised(torch.linalg.svd, blocks.detach().nan_to_num(0, 0, 0))[2][:, -1].conj()
    norms = torch.linalg.vector_norm((blocks * lowest[:, None]).sum(-1), dim=-1)
    return torch.stack([norms[0::2].amin(), norms[1::2].amin()])


def spectral_radius(taps: Tensor, lags: Sequence[int], slopes: Tensor) -> Tensor:
    """The largest Floquet multiplier (B,): of the window's product of companion Jacobians."""
    size, depth = taps.shape[-1], max(lags)
    identity = torch.eye(depth * size, dtype=taps.dtype, device=taps.device)
    history = list(identity.expand(len(slopes), -1, -1).split(size, dim=1))
    for slope in slopes.unbind(1):
        drive = torch.stack([tap @ history[-lag] for tap, lag in zip(taps, lags, strict=True)])
        history.append(slope[..., None] * drive.sum(0))
    monodromy = torch.cat(history[-depth:], dim=1)
    radius: Tensor = factorised(torch.linalg.eigvals, monodromy.nan_to_num(0, 0, 0)).abs().amax(-1)
    return radius.where(monodromy.isfinite().all(-1).all(-1), torch.nan)


def _apply(taps: Tensor, delays: Tensor, slopes: Tensor, z: Tensor) -> Tensor:
    """L·z for z (B, 2, T, n): the Jacobian-vector product of the window's residual."""
    return z - slopes[:, None] * ((delays @ z[:, :, None]) @ taps.mT).sum(2)


def _dense_vectors(taps: Tensor, delays: Tensor, slopes: Tensor) -> Tensor:
    matrices = operators(taps, delays, slopes)
    # A diverged network must give NaN, which ‖Lv‖ does, rather than an error from LAPACK.
    _, vectors = factorised(torch.linalg.eigh, (matrices.mT @ matrices).nan_to_num(0, 0, 0))
    lowest: Tensor = vectors[..., 0].unflatten(-1, slopes.shape[1:])
    return lowest


def _lanczos_vectors(taps: Tensor, delays: Tensor, slopes: Tensor) -> Tensor:
    return torch.stack(
        [torch.stack([_lanczos_vector(taps, delay, slope) for delay in delays]) for slope in slopes]
    )


def _lanczos_vector(taps: Tensor, delay: Tensor, slope: Tensor) -> Tensor:
    def gram(vector: Tensor) -> Tensor:
        image = _apply(taps, delay[None], slope[None], vector.view(1, 1, *slope.shape))[0, 0]
        return (image - (delay.mT @ (slope * image) @ taps).sum(0)).flatten()

    generator = torch.Generator(slope.device).manual_seed(0)
    start = slope.new_empty(slope.numel()).normal_(generator=generator)
    iterations = _ITERATIONS
    while ritz := lanczos(gram, start, iterations):
        # An unconverged Ritz value is too high, and would pass a fragile network as safe.
        converged = ritz.residuals[0] <= _RESIDUAL * ritz.values[0]
        if converged or len(ritz.values) < iterations or iterations >= len(start):
            return ritz.vectors[0].view_as(slope)
        iterations *= 2
    return torch.full_like(slope, torch.nan)
