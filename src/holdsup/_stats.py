"""Tests, intervals, power and corrections, as pure functions of finite numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]


FEWEST_RUNS = 3
FEWEST_FOR_SIGN_FLIP = 6  # with fewer pairs, the exact sign-flip test cannot reach p = 0.05
MOST_EXACT = 20
MOST_FOR_SIGN_FLIP = 2_000  # with more pairs, the sign-flip test is practically the t test
MOST_SUMMARISED = 2_000_000
RESAMPLES = 20_000
POWER = 0.8

_TIE = 1e-9  # a difference below this fraction of the largest value counts as rounding error
_CHUNK = 2_000_000  # random numbers held at once
_SMALLEST_P = 1e-300
_ERRATIC = 4  # an idea is erratic if its sd is over this many times that of the other runs
# This over the number of pairs is added to the skewness, since a small sample may miss a long tail.
_UNSEEN_SKEW, _MOST_UNSEEN_SKEW = 28, 3
# A single look needs less. `benchmarks/compare_calibration.py` shows how often these let a win by.
_UNSEEN_AT_ONE_LOOK, _UNSEEN_UNPAIRED = 22, 16
# Away from a long tail, an interval still reaches this share of the t interval.
_LEAST_OF_T = 0.8


@dataclass(frozen=True)
class Estimate:
    """A difference of means with its two-sided test. No interval means an unbounded one."""

    delta: float
    interval: tuple[float, float] | None
    p_value: float
    standard_error: float
    df: float
    test: Literal[
        "sign_flip_exact", "sign_flip_sampled", "sign", "paired_t", "skewed_t", "welch", "pooled_t"
    ]


def can_flip(pairs: int, level: float) -> bool:
    """Whether the sign-flip test of so many pairs can give a p as small as `level`."""
    return level >= (2.0 ** (1 - pairs) if pairs <= MOST_EXACT else 1 / (RESAMPLES + 1))


def paired(differences: ArrayLike, level: float) -> Estimate:
    """The paired test for this many pairs: sign-flip, or the t test for very few or very many."""
    d = np.asarray(differences, dtype=float)
    suits = FEWEST_FOR_SIGN_FLIP <= len(d) <= MOST_FOR_SIGN_FLIP
    return sign_flip(d, level) if suits else paired_t(d, level)


def paired_with_skew(
    differences: ArrayLike, level: float, bias: tuple[float, float] = (0.0, 0.0)
) -> Estimate:
    """A paired test for few and lopsided differences. Its p-value agrees with its interval.

    Each end is that of the t interval with a Cornish-Fisher term for a long tail on that side, or
    of the sign-flip interval if that exists and is wider. The true mean may also lie below, or
    above, the mean of what was measured by as much as `bias`, which is added in quadrature.
    """
    d = np.asarray(differences, dtype=float)
    is_exact = len(d) <= MOST_EXACT and can_flip(len(d), level)
    estimate = paired(d, level) if is_exact else paired_t(d, level)
    assert estimate.interval
    delta, error, n, skew = estimate.delta, estimate.standard_error, len(d), skewness(d)

    def reach(side: int, level: float) -> float:
        tail = side * skew + min(_UNSEEN_SKEW / n, _MOST_UNSEEN_SKEW)
        return _reach_with_skew(tail / math.sqrt(n), n - 1, level) * error

    low, high = (
        delta + side * math.hypot(max(reach(side, level), side * (end - delta)), shift)
        for side, end, shift in zip((-1, 1), estimate.interval, bias, strict=True)
    )
    # Zero is outside the interval if the seeds' part of it is less than this.
    side, shift = (-1, bias[0]) if delta > 0 else (1, bias[1])
    room = abs(delta) * math.sqrt(1 - (shift / delta) ** 2) if shift < abs(delta) else 0.0
    moved = d - delta - side * room
    p_value = (paired(moved, level) if is_exact else paired_t(moved, level)).p_value
    if error:
        p_value = max(p_value, _level_at(lambda level: reach(side, level), room))
    elif delta and estimate.p_value > level:  # So few pairs may all be alike by chance.
        return replace(estimate, interval=None, test="skewed_t")
    p_value = p_value if room else 1.0
    return replace(estimate, interval=(low, high), p_value=p_value, test="skewed_t")


def _reach_with_skew(skew_of_mean: float, df: float, level: float) -> float:
    """How many standard errors an interval reaches towards a long tail, by Cornish and Fisher."""
    z, t = -special.ndtri(level / 2), -special.stdtrit(df, level / 2)
    return float(max(t + skew_of_mean * (2 * z**2 + 1) / 6, _LEAST_OF_T * t))


def widened_for_skew(estimate: Estimate, baseline: Floats, idea: Floats, level: float) -> Estimate:
    """The estimate of a single look, with each end of its interval moved out for a long tail."""
    if estimate.interval is None or not (error := estimate.standard_error):
        return estimate
    n = min(len(baseline), len(idea))
    if estimate.test == "welch":
        samples, unseen = [idea, -baseline], min(_UNSEEN_UNPAIRED / n, 2)
    else:
        samples, unseen = [idea - baseline], _UNSEEN_AT_ONE_LOOK / n
    skew = sum(skewness(x) / math.sqrt(len(x)) * (_standard_error(x) / error) ** 3 for x in samples)
    below, above = (
        _reach_with_skew(side * skew + unseen / math.sqrt(n), estimate.df, level) * error
        for side in (-1, 1)
    )
    low, high = estimate.interval
    interval = min(low, estimate.delta - below), max(high, estimate.delta + above)
    return replace(estimate, interval=interval)


def sign_test(differences: Floats, level: float) -> Estimate:
    """The exact sign test of differences of −1, 0 or 1, with Clopper and Pearson's interval."""
    up, down = int((differences > 0).sum()), int((differences < 0).sum())
    low = float(special.betaincinv(up, down + 1, level / 2)) if up else 0.0
    high = float(special.betaincinv(up + 1, down, 1 - level / 2)) if down else 1.0
    untied = (up + down) / len(differences)
    interval = (untied * (2 * low - 1), untied * (2 * high - 1)) if untied else None
    p_value = min(1.0, 2 * float(special.bdtr(min(up, down), up + down, 0.5)))
    error, df = _standard_error(differences), len(differences) - 1
    return Estimate(
        float(differences.mean()), interval, max(p_value, _SMALLEST_P), error, df, "sign"
    )


def _level_at(reach: Callable[[float], float], distance: float) -> float:
    """The level at which an interval reaches this far, by bisection of its logarithm."""
    low, high = math.log(_SMALLEST_P), 0.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if 0 <= reach(math.exp(middle)) < distance else (middle, high)
    return math.exp(high)


def sign_flip(differences: ArrayLike, level: float) -> Estimate:
    """The sign-flip test of the mean, and the interval of all the shifts that it does not reject.

    A flip splits the differences in two. It is at least as extreme as the data, about a centre c,
    exactly when c lies between the means of its two parts. So one set of splits gives both the
    p-value (c = 0) and the interval (order statistics of those means), and they cannot disagree.
    """
    d, scale = _canonical(np.asarray(differences, dtype=float))
    n, exact = len(d), len(d) <= MOST_EXACT
    sums, sizes = _all_splits(d) if exact else _sampled_splits(d)
    one, other = sums / sizes, (d.sum() - sums) / (n - sizes)
    lower, upper = np.minimum(one, other), np.maximum(one, other)
    lower[np.abs(lower) < _TIE] = 0
    upper[np.abs(upper) < _TIE] = 0

    flips = len(sums) + 1  # the unflipped data count as one more flip
    p_value = (np.count_nonzero((lower <= 0) & (upper >= 0)) + 1) / flips
    interval = None
    if (rank := math.floor(level * flips + 1e-9)) >= 1:
        ends = np.partition(lower, rank - 1)[rank - 1], np.partition(upper, -rank)[-rank]
        low, high = sorted(float(end * scale) + 0.0 for end in ends)
        interval = low, high
    return Estimate(
        delta=float(d.mean() * scale) + 0.0,
        interval=interval,
        p_value=float(p_value),
        standard_error=_standard_error(d) * abs(scale),
        df=n - 1,
        test="sign_flip_exact" if exact else "sign_flip_sampled",
    )


def _canonical(d: Floats) -> tuple[Floats, float]:
    """Scale `d` into [−1, 1] and sort it.

    Returns the values and the scale factor. The values are the same for any order, scale or sign of
    `d`, and so are the tests' results.
    """
    scale = float(np.abs(d).max()) or 1.0
    forward = np.sort(d / scale)
    backward = -forward[::-1]
    if forward.round(9).tolist() < backward.round(9).tolist():
        return backward, -scale
    return forward, scale


def _all_splits(d: Floats) -> tuple[Floats, Floats]:
    """Sum and size of every non-empty subset that leaves out the first value."""
    sums, sizes = np.zeros(1), np.zeros(1)
    for value in d[1:]:
        sums, sizes = np.concatenate([sums, sums + value]), np.concatenate([sizes, sizes + 1])
    return sums[1:], sizes[1:]


def _sampled_splits(d: Floats) -> tuple[Floats, Floats]:
    """Sum and size of seeded random subsets, looked up eight values at a time."""
    subsets, sizes = _random_subsets(len(d))
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    tables = np.pad(d, (0, -len(d) % 8)).reshape(-1, 8) @ bits.T
    return np.sum([table[row] for table, row in zip(tables, subsets, strict=True)], axis=0), sizes


@lru_cache(maxsize=8)
def _random_subsets(n: int) -> tuple[NDArray[np.uint8], Floats]:
    chosen = np.random.default_rng(0).integers(2, size=(n, RESAMPLES), dtype=np.uint8)
    sizes = chosen.sum(axis=0, dtype=float)
    proper = (sizes > 0) & (sizes < n)
    return np.packbits(chosen[:, proper], axis=0), sizes[proper]


def paired_t(differences: ArrayLike, level: float) -> Estimate:
    d = np.asarray(differences, dtype=float)
    error = _standard_error(d)
    # With no spread, t is infinite. Use the sign test's p instead, as all the signs agree.
    p_without_spread = 2.0 ** (1 - len(d))
    return _student(float(d.mean()), error, len(d) - 1, level, "paired_t", p_without_spread)


def welch(baseline: ArrayLike, idea: ArrayLike, level: float) -> Estimate:
    a, b = np.asarray(baseline, dtype=float), np.asarray(idea, dtype=float)
    error_a, error_b = _standard_error(a), _standard_error(b)
    error = math.hypot(error_a, error_b)
    df = float(len(a) + len(b) - 2)
    if error:
        df = 1 / ((error_a / error) ** 4 / (len(a) - 1) + (error_b / error) ** 4 / (len(b) - 1))
    p_without_spread = 2 * math.exp(-_log_choices(len(a) + len(b), len(a)))
    return _student(float(b.mean() - a.mean()), error, df, level, "welch", p_without_spread)


def pooled_t(baseline: Floats, idea: Floats, sd: float, df: int, level: float) -> Estimate:
    """Student's t test, pooling in the `sd` of other runs. An erratic idea is not pooled."""
    parts = [(sd, df), (spread(baseline), len(baseline) - 1), (spread(idea), len(idea) - 1)]
    baseline_sd, idea_sd = pooled_sd(parts[:2]), parts[2][0]
    if idea_sd > _ERRATIC * baseline_sd:
        df = len(idea) - 1
    else:
        baseline_sd, df = pooled_sd(parts), sum(count for _, count in parts)
        idea_sd = baseline_sd
    error = math.hypot(baseline_sd / math.sqrt(len(baseline)), idea_sd / math.sqrt(len(idea)))
    return _student(float(idea.mean() - baseline.mean()), error, max(df, 1), level, "pooled_t", 0)


def pooled_sd(parts: Sequence[tuple[float, int]]) -> float:
    """The pooled sd of several groups, each given as (sd, degrees of freedom)."""
    total = sum(df for _, df in parts) or 1
    return math.hypot(*(sd * math.sqrt(df / total) for sd, df in parts))


def _student(
    delta: float,
    error: float,
    df: float,
    level: float,
    test: Literal["paired_t", "welch", "pooled_t"],
    p_without_spread: float,
) -> Estimate:
    if error <= _TIE * abs(delta):
        p_value, error = (p_without_spread if delta else 1.0), 0.0
    else:
        p_value = 2 * float(special.stdtr(df, -abs(delta) / error))
    reach = float(special.stdtrit(df, 1 - level / 2)) * error
    interval = delta - reach, delta + reach
    return Estimate(delta, interval, max(p_value, _SMALLEST_P), error, df, test)


def spread(x: Floats, ddof: int = 1) -> float:
    """The standard deviation, even where squares of the values would overflow or vanish."""
    scale = float(np.abs(x).max()) or 1.0
    return float((x / scale).std(ddof=min(ddof, len(x) - 1))) * scale


def with_moments(mean: float, deviation: float, count: int) -> Floats:
    """Synthetic values with this mean and sd.

    Welch's test depends on nothing else but the count.
    """
    even = np.linspace(-1, 1, count)
    return mean + deviation * even / even.std(ddof=1) if count > 1 else np.full(count, mean)


def _standard_error(x: Floats) -> float:
    return spread(x) / math.sqrt(len(x))


def _log_choices(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def fisher_p(events: int, trials: int, other_events: int, other_trials: int) -> float:
    """Fisher's exact test, one-sided, of whether the first group has events at a higher rate."""
    total = events + other_events
    every = _log_choices(trials + other_trials, total)
    return sum(
        math.exp(_log_choices(trials, k) + _log_choices(other_trials, total - k) - every)
        for k in range(events, min(total, trials) + 1)
    )


def permutation_p(baseline: ArrayLike, idea: ArrayLike) -> float:
    """The two-sided permutation p of Welch's statistic: exact for few runs, else sampled."""
    a, b = sorted((np.asarray(x, dtype=float) for x in (baseline, idea)), key=len)
    pooled = np.concatenate([a, b])
    centre = pooled.mean()
    pooled, scale = _canonical(pooled - centre)
    n, k = len(pooled), len(a)

    def statistic(groups: Floats) -> Floats:
        total, squares = groups.sum(axis=1), np.square(groups).sum(axis=1)
        rest, rest_squares = pooled.sum() - total, np.square(pooled).sum() - squares
        variance = (squares - total**2 / k) / (k * (k - 1))
        variance += (rest_squares - rest**2 / (n - k)) / ((n - k) * (n - k - 1))
        gap = np.abs(total / k - rest / (n - k))
        return np.asarray(gap / np.sqrt(np.maximum(variance, _TIE**1.5)))

    threshold = statistic((a[None] - centre) / scale)[0] * (1 - 1e-7) - _TIE
    if _log_choices(n, k) <= math.log(RESAMPLES):
        return float(np.mean(statistic(np.array(list(combinations(pooled, k)))) >= threshold))
    generator, extreme, rows = np.random.default_rng(0), 0, max(1, _CHUNK // n)
    for done in range(0, RESAMPLES, rows):
        copies = np.tile(pooled, (min(rows, RESAMPLES - done), 1))
        groups = generator.permuted(copies, axis=1)[:, :k]
        extreme += int(np.count_nonzero(statistic(groups) >= threshold))
    return (extreme + 1) / (RESAMPLES + 1)


@lru_cache(maxsize=256)
def detectable_errors(df: float, level: float) -> float:
    """How many standard errors an effect must be, for a two-sided t test to have 80% power."""
    low, high = 0.0, 4 * float(special.stdtrit(df, 1 - level / 2)) + 4
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if power(middle, df, level) < POWER else (low, middle)
    return high


def power(errors: float, df: float, level: float) -> float:
    """The chance that a two-sided t test finds a true effect of `errors` standard errors."""
    critical = float(special.stdtrit(df, 1 - level / 2))
    # Nctdtr returns NaN when it underflows.
    return 1 - float(np.nan_to_num(special.nctdtr(df, errors, critical)))


def runs_needed(distance: float, standard_error: float, runs: int, level: float) -> int | None:
    """About how many runs an arm needs, to tell an effect from a value `distance` away."""
    if distance <= _TIE * standard_error:
        return None
    z = float(special.ndtri(1 - level / 2))
    normal = runs * ((z + float(special.ndtri(POWER))) * standard_error / distance) ** 2
    return max(math.ceil(normal + z**2 / 2), runs + 1, FEWEST_FOR_SIGN_FLIP)


def skewness(values: Floats) -> float:
    d, scale = _canonical(values)
    if d.std() < _TIE:
        return 0.0
    n, moment = len(d), float(np.mean(((d - d.mean()) / d.std()) ** 3))
    return math.copysign(1, scale) * moment * math.sqrt(n * (n - 1)) / (n - 2)


def is_skewed(differences: ArrayLike) -> bool:
    """Whether the sample skewness is both large and more than two standard errors from zero."""
    d = np.asarray(differences, dtype=float)
    if (n := len(d)) < FEWEST_FOR_SIGN_FLIP:
        return False
    error = math.sqrt(6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3)))
    return abs(skewness(d)) > max(1, 2 * error)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which bound the chance of any false finding."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return [min(1.0, float(p)) for p in np.maximum.accumulate(scaled)[np.argsort(order)]]


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values that bound the expected share of false findings."""
    order = np.argsort(p_values, kind="stable")[::-1]
    scaled = np.asarray(p_values)[order] * len(order) / np.arange(len(order), 0, -1)
    return [min(1.0, float(p)) for p in np.minimum.accumulate(scaled)[np.argsort(order)]]
