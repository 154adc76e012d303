"""Does a study's test err as rarely as it claims?

    python benchmarks/calibration.py [STUDIES]

Each case is 4,000 simulated sequences of pairs, with no margin and no allowance for tuning, so a
rate's standard error is at most 0.4 points. The test looks after every pair up to 64, and then each
time that the pairs have grown by an eighth. That is more often than any real study looks. A study
may start its test again after more tuning, and false wins should stay under 2.5% over all those
starts.

Skewed differences (a centred exponential) exceed that, despite [the allowance for
skew](../reference/protocol.md). Nearly half of those false wins come before 8 pairs. A margin, or
an allowance for tuning, makes them rarer.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import UNMEASURED, Results, table
from scipy import special

from holdsup import _stats as stats
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import FEWEST_SEEDS, MOST_SEEDS, NORMAL_BELOW, Rules

STUDIES, RACES = 4_000, 8
RULES = Rules(Margin())
LOOKS = [*range(FEWEST_SEEDS, 64), *np.geomspace(64, MOST_SEEDS, 25).round().astype(int).tolist()]

# Each case's true mean gain, and its noise, which has mean 0.
CASES = {
    "normal": (0, lambda rng, n: rng.normal(size=n)),
    "heavy-tailed (t, 3 df)": (0, lambda rng, n: rng.standard_t(3, size=n)),
    "tied (−1, 0 or 1)": (0, lambda rng, n: rng.integers(-1, 2, size=n)),
    "skewed, rare large losses": (0, lambda rng, n: 1 - rng.exponential(size=n)),
    "skewed, rare large gains": (0, lambda rng, n: rng.exponential(size=n) - 1),
    "normal, gain of 0.5 sd": (0.5, lambda rng, n: rng.normal(size=n)),
    "normal, gain of 2 sd": (2, lambda rng, n: rng.normal(size=n)),
    "normal, gain of 20 sd": (20, lambda rng, n: rng.normal(size=n)),
}


def winning_looks(gains, race):
    """The looks that show a gain. The test is slow, so it is skipped where t is far too small."""
    pairs = np.array(LOOKS)
    means = gains.cumsum()[pairs - 1] / pairs
    variances = ((gains**2).cumsum()[pairs - 1] / pairs - means**2).clip(0) / (pairs - 1)
    levels = np.array([RULES.level(n, race) for n in LOOKS])
    is_close = means > -0.7 * special.stdtrit(pairs - 1, levels / 2) * np.sqrt(variances)
    for n, level in zip(pairs[is_close], levels[is_close], strict=True):
        estimate = stats.paired_with_skew(gains[:n], level)
        if estimate.interval and estimate.interval[0] > 0 and estimate.p_value <= level:
            yield n


def row(case, studies):
    (truth, noise), rng = CASES[case], np.random.default_rng(0)
    draws = (truth + noise(rng, MOST_SEEDS).astype(float) for _ in range(studies))
    first = np.array([next(winning_looks(gains, race=1), np.inf) for gains in draws])
    shares = (f"{np.mean(first < n):.2%}" for n in (np.inf, NORMAL_BELOW))
    return case, *shares, f"{first.clip(max=MOST_SEEDS).mean():.1f}"


def false_wins(race, studies):
    """Early and later looks count their races apart, so the bound adds both."""
    rng = np.random.default_rng(race)
    looks = (winning_looks(rng.normal(size=MOST_SEEDS), race) for _ in range(studies))
    return np.mean([len({n < NORMAL_BELOW for n in each}) for each in looks])


def main():
    studies = int(sys.argv[1]) if sys.argv[1:] else STUDIES
    results = Results(__file__, ignoring=UNMEASURED)
    with ProcessPoolExecutor() as pool:
        rows = results.each(pool, row, [(case, studies) for case in CASES])
        races = results.each(pool, false_wins, [(1 + k, studies) for k in range(RACES)])
    results.publish(
        "Simulated studies",
        table(("Differences", "Called `helps`", "Before 8 pairs", "Mean pairs"), rows),
        f"With normal differences, the false wins of the first {RACES} races add up to "
        f"{sum(races):.2%}.",
        is_full=studies == STUDIES,
    )


if __name__ == "__main__":
    main()
