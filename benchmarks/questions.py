"""How often are `no_worse` and guards wrong, and do failing runs change that?

    python benchmarks/questions.py [STUDIES]

The runs are formulas, so the truth is known.
"""

import math
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from common import UNMEASURED, Results, share, table

from holdsup._errors import HoldsupError
from holdsup._options.script import ScriptOptions
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.planning import plan_for
from holdsup._pipeline.programs import ProgramSubject
from holdsup._protocol.rules import NO_WORSE
from holdsup._runtime.bench import Bench
from holdsup._runtime.executors.base import InProcess
from holdsup._runtime.script import Script

STUDIES, BUDGET = 500, 40
TUNED_BATCHES = 4  # of 50 studies, for the slower cases that have a knob
MARGIN, NOISE, JUST_OVER = "2%", 0.01, 0.021

NO_WORSE_ASKED = {"metric": "loss", "margin": MARGIN, "no_worse": True}
GUARDED = {
    "metric": "memory",
    "higher_is_better": False,
    "margin": "5%",
    "guards": f"loss:{MARGIN}",
}
TUNED = {"knobs": {"lr": "0.1:1e-4:10"}}

# Each case's options, and how the idea differs.
CASES = {
    "`no_worse`: worse by 2.1%": (NO_WORSE_ASKED, {"worse": JUST_OVER}),
    "`no_worse`: equal": (NO_WORSE_ASKED, {}),
    "A guard: half the memory, worse by 2.1%": (GUARDED, {"memory": 50, "worse": JUST_OVER}),
    "`no_worse` with a knob: worse by 2.1%": (NO_WORSE_ASKED | TUNED, {"worse": JUST_OVER}),
    "`no_worse` with a knob: equal": (NO_WORSE_ASKED | TUNED, {}),
}


def train(seed, lr=None, *, arm, failing, worse=0.0, memory=100):
    """The arms share no noise. With a knob, the baseline starts further from its best rate."""
    if random.random() < failing:
        raise MemoryError
    generator = np.random.default_rng([seed, arm, hash(lr or 0)])
    mistuned = 0.03 * math.log(lr / (0.15 if arm else 0.3)) ** 2 if lr else 0
    loss = 1 + worse + mistuned + NOISE * generator.normal()
    return {"loss": loss, "memory": memory + generator.normal()}


def study(case, failing, seed):
    """The verdict and the runs, by the path that `holdsup.script` takes, less the card."""
    asked, differs = CASES[case]
    random.seed(seed)
    with TemporaryDirectory() as store, ExitStack() as cleanup:
        options = ScriptOptions(
            baseline=partial(train, arm=0, failing=failing),
            idea=partial(train, arm=1, failing=failing, **differs),
            **{"budget": BUDGET, "seed": seed, "store": store, "workers": 0, "progress": False},
            **asked,
        )
        subject = ProgramSubject(Script(options), Bench(options, InProcess(), cleanup))
        try:
            report = conducted(subject, plan_for([subject]))
        except HoldsupError:
            return "error", math.nan
    return report.verdict, report.runs


def row(case, failing, found):
    verdicts, runs = zip(*found, strict=True)
    passed = share(sum(verdict in NO_WORSE for verdict in verdicts), len(found))
    counts = (verdicts.count(verdict) for verdict in ("hurts", "inconclusive", "error"))
    return case, f"{failing:.0%}", passed, *counts, f"{np.nanmean(runs):.0f}"


def batch(case, failing, first, last):
    return [study(case, failing, seed) for seed in range(first, last)]


def main():
    studies = int(sys.argv[1]) if sys.argv[1:] else STUDIES
    # Smaller runs, for development, use other seeds than the published one.
    first = 1000 if studies == STUDIES else 0
    ends = [(k, min(k + 50, first + studies)) for k in range(first, first + studies, 50)]
    results, rows = Results(__file__, ignoring=UNMEASURED), []
    with ProcessPoolExecutor() as pool:
        for case, (asked, _) in CASES.items():
            for failing in (0.0,) if "knobs" in asked else (0.0, 0.1):
                some = ends[:TUNED_BATCHES] if "knobs" in asked else ends
                batches = results.each(pool, batch, [(case, failing, *each) for each in some])
                rows.append(row(case, failing, [found for each in batches for found in each]))
    header = (
        "Case",
        "Attempts that fail",
        "Passed",
        "`hurts`",
        "`inconclusive`",
        "Stopped by an error",
    )
    results.publish(
        f"At a budget of {BUDGET} runs",
        f"The margin is {MARGIN}, and a run's standard deviation {NOISE:.0%}. A study has passed "
        "if it meets `--require no_worse`.",
        table([*header, "Mean runs"], rows),
        is_full=studies == STUDIES,
    )


if __name__ == "__main__":
    main()
