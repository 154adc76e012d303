"""How often does `compare` say `helps` of an idea that gains nothing?

    python benchmarks/compare_calibration.py [COMPARISONS]

The runs are simulated, and there is no margin. An idea that wins a little on most seeds and loses
much on a few can fool a t test, so `compare` widens its interval for skew. The last rows show the
price: with few runs, a true gain is found less often.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import UNMEASURED, Results, table

from holdsup._protocol.finished_runs import judge_finished
from holdsup._protocol.judge import Question

COMPARISONS, RUNS = 4_000, (3, 4, 6, 8, 12, 20, 50)

# How much higher the idea's loss is in each run, than the baseline's, whose sd is 0.3.
CASES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "rare large losses (exponential)": lambda rng, n: rng.exponential(size=n) - 1,
    "rarer and larger (log-normal, σ = 0.8)": lambda rng, n: rng.lognormal(0, 0.8, n) - np.e**0.32,
    "normal, a true gain of 1.5 sd": lambda rng, n: rng.normal(-1.5, size=n),
}


def wins(case, paired, runs, comparisons):
    """The share that `helps`, and the share that would without the allowance for skew."""
    rng, found = np.random.default_rng(runs), []
    question = Question("loss", False, "baseline", "idea", paired=paired, permutation=False)
    for _ in range(comparisons):
        baseline = rng.normal(0, 0.3, runs)
        c = judge_finished(question, baseline, paired * baseline + CASES[case](rng, runs))
        found.append(
            (
                c.effect == "helps",
                c.effect == "helps" or (c.limited_by == "skew" and c.interval[1] < 0),
            )
        )
    return "{:.1%} ({:.1%})".format(*np.mean(found, axis=0))


def main():
    comparisons = int(sys.argv[1]) if sys.argv[1:] else COMPARISONS
    results, rows = Results(__file__, ignoring=UNMEASURED), []
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            for paired in True, False:
                cells = results.each(pool, wins, [(case, paired, n, comparisons) for n in RUNS])
                rows.append([case, "paired" if paired else "unpaired", *cells])
    results.publish(
        "Called `helps`",
        f"Of {comparisons:,} comparisons a cell. In brackets: without the allowance for skew.",
        table(["The idea's noise", "Runs", *(f"{n} an arm" for n in RUNS)], rows),
        is_full=comparisons == COMPARISONS,
    )


if __name__ == "__main__":
    main()
