"""How often does `compare` say `helps` of an idea that gains nothing?

    python benchmarks/compare_calibration.py [COMPARISONS]

The runs are simulated, and there is no margin. An idea that wins a little on most seeds and loses
much on a few can fool a t test, so `compare` widens its interval for skew. The last rows show the
price: with few runs, a true gain is found less often.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from common import UNMEASURED, Results, table

from holdsup._protocol.finished_runs import judge_finished
from holdsup._protocol.judge import Question
from holdsup._protocol.multiple_comparisons import correct
from holdsup._protocol.rules import LEVEL

COMPARISONS, IDEAS, RUNS = 4_000, 7, (3, 4, 6, 8, 12, 20, 50)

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


def any_wins(case, paired, runs, tables):
    """The share of tables in which any of several such ideas `helps`."""
    rng, found = np.random.default_rng(runs), 0
    question = Question("loss", False, "baseline", "idea", paired=paired, permutation=False)
    question = replace(question, corrected_level=LEVEL / IDEAS)
    for _ in range(tables):
        baseline = rng.normal(0, 0.3, runs)
        ideas = (paired * baseline + CASES[case](rng, runs) for _ in range(IDEAS))
        correct(comparisons := [judge_finished(question, baseline, idea) for idea in ideas])
        found += any(c.effect == "helps" for c in comparisons)
    return f"{found / tables:.1%}"


def table_of(measure, sizes, count, results):
    rows = []
    with ProcessPoolExecutor() as pool:
        for case in CASES:
            for paired in True, False:
                cells = results.each(pool, measure, [(case, paired, n, count) for n in sizes])
                rows.append([case, "paired" if paired else "unpaired", *cells])
    return table(["The idea's noise", "Runs", *(f"{n} an arm" for n in sizes)], rows)


def several_ideas(count, results):
    results.publish(
        f"Any of {IDEAS} ideas called `helps`",
        f"Of {count:,} tables a cell, each with {IDEAS} such ideas and one baseline.",
        table_of(any_wins, RUNS[:-2], count, results),
        is_full=count == COMPARISONS,
    )


def main():
    comparisons = int(sys.argv[1]) if sys.argv[1:] else COMPARISONS
    results = Results(__file__, ignoring=UNMEASURED)
    results.publish(
        "Called `helps`",
        f"Of {comparisons:,} comparisons a cell. In brackets: without the allowance for skew.",
        table_of(wins, RUNS, comparisons, results),
        is_full=comparisons == COMPARISONS,
    )
    several_ideas(comparisons, results)


if __name__ == "__main__":
    main()
