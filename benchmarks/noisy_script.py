"""Are verdicts right for a noisy network that is really trained?

    python benchmarks/noisy_script.py

A small network is trained by SGD, with one knob and a margin of 2%. Its loss varies by over a tenth
from seed to seed, and it diverges above its best rate. The decoy doubles the rate. The gain
averages the weights, which lowers the tuned loss by about a fifth. Each of 100 studies has 40 runs,
and is continued to 80 and to 160 while it is inconclusive.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache

import formula_study
import numpy as np
from common import UNMEASURED, Results, share, table
from formula_study import studied

from holdsup._api.knob import Knob

STUDIES, FIRST_SEED = 100, 3000  # the protocol was developed on seeds below this
BUDGETS = 40, 80, 160
IDEAS = {"A doubled rate": {"rate_factor": 2}, "Averaged weights": {"averaging": 0.9}}
ROWS, INPUTS, TEACHER, HIDDEN, STEPS, BATCH = 1000, 8, 6, 32, 300, 32


def examples(random, teacher):
    x = random.normal(size=(ROWS, INPUTS))
    return x, np.tanh(1.5 * x @ teacher[0]) @ teacher[1] + 0.2 * random.normal(size=ROWS)


def forward(weights, x):
    hidden = np.maximum(x @ weights[0] + weights[1], 0)
    return hidden, hidden @ weights[2] + weights[3]


@lru_cache(maxsize=1024)
@np.errstate(all="ignore")
def losses(seed, lr, rate_factor=1, averaging=0.0):
    """The validation and the test loss. The seed draws the training rows, weights and batches."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    teacher = fixed.normal(size=(INPUTS, TEACHER)) / INPUTS**0.5, fixed.normal(size=TEACHER)
    held_out = examples(fixed, teacher), examples(fixed, teacher)
    x, y = examples(random, teacher)
    first = random.normal(size=(INPUTS, HIDDEN)) / INPUTS**0.5
    weights = [first, np.zeros(HIDDEN), random.normal(size=HIDDEN) / HIDDEN**0.5, np.zeros(1)]
    means = [weight.copy() for weight in weights]
    for rows in random.integers(0, ROWS, (STEPS, BATCH)):
        hidden, prediction = forward(weights, x[rows])
        error = 2 * (prediction - y[rows]) / BATCH
        back = np.outer(error, weights[2]) * (hidden > 0)
        gradients = x[rows].T @ back, back.sum(axis=0), hidden.T @ error, error.sum()
        for weight, mean, gradient in zip(weights, means, gradients, strict=True):
            weight -= rate_factor * lr * gradient
            mean += (1 - averaging) * (weight - mean)
    return [float(np.mean((forward(means, x)[1] - y) ** 2)) for x, y in held_out]


def conduct(idea, seed):
    """The effect and the runs at each budget."""

    def train(is_idea, trial):
        validation, test = losses(trial.seed, trial.knobs["lr"], **(IDEAS[idea] if is_idea else {}))
        return test if trial.purpose == "evaluation" else validation

    knobs, steps = {"lr": Knob(0.02, 1e-4, 1.0, factor=2)}, []
    for budget in BUDGETS:
        if not steps or steps[-1][0] == "inconclusive":
            found, _ = studied(train, knobs, "2%", budget, seed)
        steps.append((found.comparisons[0].effect, found.runs))
    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first study seed")
    parser.add_argument("--studies", type=int, default=STUDIES)
    options = parser.parse_args()
    seeds, rows = range(options.first, options.first + options.studies), []
    results = Results(__file__, uses=[formula_study.__file__], ignoring=UNMEASURED)
    with ProcessPoolExecutor() as pool:
        for idea in IDEAS:
            studies = results.each(pool, conduct, [(idea, seed) for seed in seeds])
            for budget, steps in zip(BUDGETS, zip(*studies, strict=True), strict=True):
                effects, runs = zip(*steps, strict=True)
                shares = (
                    share(effects.count(x), len(seeds)) for x in ("helps", "no_gain", "hurts")
                )
                rows.append((idea, budget, *shares, f"{np.mean(runs):.0f}"))
    results.publish(
        "A decoy and a gain",
        table(("Idea", "Budget", "`helps`", "`no_gain`", "`hurts`", "Mean runs"), rows),
        is_full=seeds == range(FIRST_SEED, FIRST_SEED + STUDIES),
    )


if __name__ == "__main__":
    main()
