"""Single values in words: an amount, a direction, a confidence level, a commit."""

import math

from holdsup._report import (
    CheckResult,
    Comparison,
    Overall,
    Source,
    SpeedUp,
)
from holdsup._text import number


def percent(value: float | None, c: Comparison, *, signed: bool = True) -> str | None:
    """An amount as a share of the baseline's mean, or None if that mean is zero or missing."""
    if value is None or not c.baseline_mean:
        return None
    share = 100 * value / abs(c.baseline_mean)
    return number(share, 3 if abs(share) >= 10 else 2, signed=signed) + "%"


def amount(value: float | None, c: Comparison, *, signed: bool = True) -> str:
    """As "-5.2%" where a share makes sense, and otherwise in the metric's units."""
    return percent(value, c, signed=signed) or number(value, signed=signed)


def margin(c: Comparison) -> str:
    """As "2%", or as "0.3 (0.4%)" if the margin was given in the metric's units.

    A comparison does not record which form was given. It is taken to be the one with fewer digits.
    """
    share = amount(c.margin, c, signed=False)
    if not (c.margin and c.baseline_mean):
        return share
    if _digits(c.margin / c.baseline_mean) < _digits(c.margin):
        return share
    return f"{number(c.margin, 6)} ({share})"


def _digits(value: float) -> int:
    """The number of significant digits, apart from rounding errors."""
    mantissa = f"{abs(value):.11e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0"))


def speed_up(found: SpeedUp) -> str:
    """A speed-up with its interval, as "1.7× (1.5 to 1.9)"."""
    (low, high), longest = found.interval, f"over {found.stretches[-1]:g}"
    estimate = f"{found.estimate:.2f}" if found.estimate else longest
    if low == found.stretches[-1]:
        return f"{estimate}×"
    return f"{estimate}× ({low:.2f} to {f'{high:.2f}' if high else longest})"


def commit(source: Source) -> str:
    found = source.commit
    return f"{found.hash[:7]} {found.title}" if found else "the working tree"


def chance(o: Overall) -> str:
    return (
        f"a run of {o.idea} beats a run of {o.baseline} with probability "
        f"{o.probability:.2f} (interval {o.interval[0]:.2f} to {o.interval[1]:.2f})"
    )


def confidence(result: Comparison | Overall) -> str:
    digits = max(4, math.ceil(-math.log10(result.level)))  # enough that it never reads 100%
    return f"{100 * (1 - result.level):.{digits}g}%"


def direction(higher_is_better: bool) -> str:
    return "higher is better" if higher_is_better else "lower is better"


def expectation(check: CheckResult) -> str:
    """What a check's observation had to be, as "4.3 ± 0.01" or "at most 1.05"."""
    if check.predicted is not None and check.high is not None:
        return f"{number(check.predicted, 6)} ± {number(check.high - check.predicted, 2)}"
    bounds = (("at least", check.low), ("at most", check.high))
    return " and ".join(f"{w} {number(x, 6)}" for w, x in bounds if x is not None) or "n/a"
