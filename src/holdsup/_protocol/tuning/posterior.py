"""Bayesian linear regression with a level for each seed, and with scales that are learnt too.

Given the scales, the weights are Gaussian and are integrated out. Metropolis chains sample the
logarithms of the scales, and each fit starts them where the last one ended.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from holdsup._stats import Floats

DRAWS = 192
_CHAINS, _CHAINS_LATER, _MANY_RUNS = 6, 2, 120  # Many runs leave the scales in little doubt.
_ROUGHNESS = 0.08  # the model's error at a setting, as a share of how much worse that setting is
_FEW_RUNS = 60
_MOVES_A_SCALE = 1.5


def run_variance(noise: float, excess: Floats, discount: Floats) -> Floats:
    """The variance of runs that are worse than luck explains by `excess`.

    A bad run is a noisy run: it says that its setting is bad, and cannot bend the fit.
    """
    excess = np.maximum(excess, 0)
    return noise**2 * discount + (excess * (_ROUGHNESS + excess)) ** 2


def discounts(expected: Floats, noise: float, runs: int) -> Floats:
    """How many times less a run counts, at a setting that is `expected` to be so much worse.

    The model's error at a bad setting does not average out. So the more runs there are, the more
    the fit is left to those near the best.
    """
    if runs <= _FEW_RUNS:
        return np.ones(len(expected))
    return 1 + runs / 20 * (_ROUGHNESS * expected / noise) ** 2


@dataclass(frozen=True)
class Regression:
    """The runs. The last two scales are the noise of a run and the spread of the seeds' levels."""

    features: Floats
    targets: Floats
    seeds: Floats
    """In ascending order."""
    excess: Floats
    """How far each run is above its arm's best."""
    usual_excess: float
    """What luck may explain of that, however small the noise is thought to be."""
    discounts: Floats
    """How many times less each run counts than one at the chosen setting."""
    weights_prior: Callable[[Floats], tuple[Floats, Floats]]
    """From the logarithms of the scales to each weight's mean and standard deviation."""
    log_scales: Floats
    covariance: Floats
    """The mean and covariance of the normal prior on the logarithms of the scales."""


@dataclass(frozen=True)
class _State:
    """A chain's scales, and the Gaussian posterior of the weights that goes with them."""

    log_scales: Floats
    log_density: float
    prior_mean: Floats
    cholesky: Floats
    """Of the weights' precision."""
    whitened: Floats
    """The posterior mean less the prior mean, times the transposed Cholesky factor."""


class Sampler:
    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self._chains: Floats | None = None

    def draw(self, regression: Regression) -> tuple[Floats, float]:
        """Weights from the posterior, a column for each draw, and the noise of a run."""
        density, weights = _Density(regression), []
        is_first = False
        if self._chains is None or self._chains.shape[1] != len(regression.log_scales):
            is_first = True
            self._chains = self._random.multivariate_normal(
                regression.log_scales, regression.covariance, _CHAINS, method="cholesky"
            )
        if len(regression.targets) > _MANY_RUNS:
            self._chains = self._chains[:_CHAINS_LATER]
        moves = math.ceil(_MOVES_A_SCALE * len(regression.log_scales) * (2 if is_first else 1))
        for chain in self._chains:
            state = density.at(chain.copy())
            for _ in range(moves):
                proposed = density.at(state.log_scales + self._step(len(chain)))
                if -self._random.exponential() < proposed.log_density - state.log_density:
                    state = proposed
            chain[:] = state.log_scales
            normal = self._random.standard_normal((len(state.whitened), DRAWS // len(self._chains)))
            offsets, _ = lapack.dtrtrs(
                state.cholesky, state.whitened[:, None] + normal, lower=True, trans=1
            )
            weights.append(state.prior_mean[:, None] + offsets)
        return np.hstack(weights), float(np.exp(np.median(self._chains[:, -2])))

    def _step(self, scales: int) -> Floats:
        """A move of one scale, or now and then of all together. Its length suits any posterior."""
        length = math.exp(self._random.uniform(-2, 1)) * self._random.standard_normal()
        which = self._random.integers(scales + 1)
        return length * (np.ones(scales) if which == scales else np.arange(scales) == which)


class _Density:
    """The posterior density of the scales."""

    def __init__(self, regression: Regression) -> None:
        self._regression = regression
        self._table = np.column_stack([regression.features, regression.targets])
        self._firsts = np.unique(regression.seeds, return_index=True)[1]
        self._precision = np.linalg.inv(regression.covariance)
        # Most moves leave the noise alone, and only this part takes longer with more runs.
        self._moments = lru_cache(maxsize=4)(self._weighted_moments)

    def at(self, log_scales: Floats) -> _State:
        mean, sd = self._regression.weights_prior(log_scales)
        gram, moment, total, log_determinant = self._moments(*np.exp(log_scales[-2:]))
        precision = gram.copy(order="F")
        precision[np.diag_indices(len(sd))] += sd**-2
        cholesky, failed = lapack.dpotrf(precision, lower=True, overwrite_a=True, clean=False)
        if failed:
            return _State(log_scales, -math.inf, mean, np.diag(1 / sd), np.zeros(len(sd)))
        pull = gram @ mean
        whitened, _ = lapack.dtrtrs(cholesky, moment - pull, lower=True)
        squares = total - 2 * moment @ mean + mean @ pull - whitened @ whitened
        evidence = -(squares + log_determinant) / 2 - np.log(cholesky.diagonal() * sd).sum()
        offset = log_scales - self._regression.log_scales
        prior = -offset @ self._precision @ offset / 2
        return _State(log_scales, evidence + prior, mean, cholesky, whitened)

    def _weighted_moments(self, noise: float, luck: float) -> tuple[Floats, Floats, float, float]:
        """X'WX, X'Wy and y'Wy for the runs' inverse covariance W, and -log det W."""
        runs = self._regression
        beyond_luck = runs.excess - max(3 * math.hypot(noise, luck), runs.usual_excess)
        weights = 1 / run_variance(noise, beyond_luck, runs.discounts)
        shrinkage = 1 + luck**2 * np.add.reduceat(weights, self._firsts)
        scaled = self._table * np.sqrt(weights)[:, None]
        sums = np.add.reduceat(self._table * weights[:, None], self._firsts)
        sums *= (luck / np.sqrt(shrinkage))[:, None]
        moments = scaled.T @ scaled - sums.T @ sums
        log_determinant = np.log(shrinkage).sum() - np.log(weights).sum()
        return moments[:-1, :-1].T.copy("F"), moments[:-1, -1], moments[-1, -1], log_determinant
