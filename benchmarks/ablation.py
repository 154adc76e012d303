"""Does `--ablate` name the one part of three that matters?

    python benchmarks/ablation.py [--first SEED] [--studies N]

Each study trains an idea of three hooks on `tabular`, with `--budget 2000`. One hook swaps the
activation, which lowers the loss by over a quarter. The other two only rescale the loss and the
learning rate. Those two mostly stay `inconclusive`, because ruling out a gain takes far more runs
than finding a large one. A part that gains only a few per cent was not tried.
"""

import argparse
from collections import Counter
from pathlib import Path
from statistics import fmean

from common import UNMEASURED, Results, share, table

import holdsup

FIRST_SEED, STUDIES, BUDGET = 2000, 20, 2000
PARTS = {
    "model": "SiLU in place of ReLU",
    "loss": "The loss times 3",
    "optimizer": "The rate times 1.68",
}


def effects(seed):
    idea = Path(__file__).resolve().with_name("decoy_ideas.py")
    report = holdsup.run(
        f"{idea}:ThreeParts",
        ablate=True,
        budget=BUDGET,
        seed=seed,
        store=".holdsup/ablation",
        workers=1,
        progress=False,
    )
    parts = {
        x.name.partition(".")[2]: x.comparison.effect if x.comparison else "untested"
        for x in report.ablation.parts
    }
    return {**parts, "runs": report.runs + report.ablation.runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first study seed")
    parser.add_argument("--studies", type=int, default=STUDIES)
    options = parser.parse_args()
    uses = [Path(__file__).with_name("decoy_ideas.py")]
    results = Results(__file__, uses=uses, ignoring=UNMEASURED)
    seeds = range(options.first, options.first + options.studies)
    found = [results.once(str(seed), effects, seed) for seed in seeds]
    outcomes, rows = ("no_gain", "hurts", "inconclusive", "untested"), []
    for name, about in PARTS.items():
        counts = Counter(study[name] for study in found)
        rows.append(
            [f"`{name}`", about, share(counts["helps"], len(found)), *(counts[x] for x in outcomes)]
        )
    results.publish(
        "An idea of three parts",
        table(["Hook", "What it is", "`helps`", *(f"`{x}`" for x in outcomes)], rows),
        f"A study and its parts took {fmean(x['runs'] for x in found):,.0f} runs of {BUDGET:,}.",
        is_full=seeds == range(FIRST_SEED, FIRST_SEED + STUDIES),
    )


if __name__ == "__main__":
    main()
