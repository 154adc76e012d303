"""How many runs does a verdict take, and how often is it wrong?

    python benchmarks/landscapes.py                           # the made-up families
    python benchmarks/landscapes.py --published sweeps.json   # the published ones too
    python benchmarks/landscapes.py --first 0 --tasks 40      # to develop on

A landscape is a formula or a table that stands in for training, so its best setting is known. Each
family has 200 tasks, on seeds that the protocol was not developed on. The margin is 0.25% and the
seed noise 0.05%, as for a language model.

The idea is the baseline in disguise: its rate is multiplied and, in a family marked `+`, a second
knob is moved by two doublings. Each task is studied twice. As a decoy the idea gains nothing, and
is misjudged if it ends in `helps` or `hurts`. As a gain it lowers the loss by 1%. The number in a
family's name is its most knobs.

- `marin` is interpolated from the sweeps of Wen et al. (arXiv:2509.02046; Apache-2.0), which are
  not part of this project. The knobs' effects are assumed to add. The noise, and where a cliff lies
  between two runs, are made up.
- `ridge` is made up. The best rate grows with the batch size.
- `rugged` is made up. The loss has bumps, and falls right up to a cliff that the betas move.
"""

import argparse
import math
import time
from concurrent.futures import ProcessPoolExecutor

import formula_study
import landscape_tasks
import numpy as np
from common import UNMEASURED, Results, share, table
from formula_study import studied
from landscape_tasks import BEST_LOSS, BUDGETS, FIRST_TASK, GAIN, MARGIN, Task, families

from holdsup._api.knob import Knob

TASKS = 200


def places(setting):
    return {name: math.log2(value) for name, value in setting.items()}


def conduct(family, index, gain, path):
    task = Task(family, index, gain, path)
    knobs = {
        name: Knob(2.0 ** task.start[name], 2.0**low, 2.0**high, factor=2)
        for name, (low, high) in task.bounds.items()
    }

    def train(is_idea, trial):
        return task.run(places(trial.knobs), trial.seed, is_idea)

    start = time.process_time()
    found, rounds = studied(train, knobs, f"{100 * MARGIN}%", BUDGETS[family], seed=index)
    covered = [
        arm.tuning.regret is None
        or BEST_LOSS * math.expm1(task.regret(places(arm.knobs), is_idea)[0]) <= arm.tuning.regret
        for is_idea, arm in enumerate(found.arms)
    ]
    return {
        "effect": found.comparisons[0].effect,
        "runs": found.runs,
        "covered": list(map(bool, covered)),
        "seconds a round": (time.process_time() - start) / rounds,
    }


def row(family, decoys, gains):
    def count(studies, *effects):
        return share(sum(study["effect"] in effects for study in studies), len(studies))

    def mean_runs(studies):
        return f"{np.mean([study['runs'] for study in studies]):.1f}"

    covered = [each for study in decoys + gains for each in study["covered"]]
    seconds = max(study["seconds a round"] for study in decoys + gains)
    return (
        *(f"`{family}`", BUDGETS[family]),
        *(count(decoys, "helps", "hurts"), count(decoys, "no_gain"), mean_runs(decoys)),
        *(count(gains, "helps"), count(gains, "no_gain", "hurts"), mean_runs(gains)),
        *(share(sum(covered), len(covered)), f"{seconds:.3f}"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--published", help="the file of published sweeps")
    parser.add_argument("--first", type=int, default=FIRST_TASK, help="the first task's number")
    parser.add_argument("--tasks", type=int, default=TASKS)
    options = parser.parse_args()
    uses = [landscape_tasks.__file__, formula_study.__file__]
    results = Results(__file__, uses=uses, ignoring=UNMEASURED)
    indices, rows = range(options.first, options.first + options.tasks), []
    with ProcessPoolExecutor() as pool:
        for family in families(options.published):
            studies = (
                results.each(pool, conduct, [(family, k, gain) for k in indices], options.published)
                for gain in (0.0, GAIN)
            )
            rows.append(row(family, *studies))
    header = (
        *("Family", "Budget", "Decoys misjudged", "Decoys in `no_gain`", "Runs for a decoy"),
        *("Gains found", "Gains denied", "Runs for a gain"),
        *("Regrets within their bound", "Seconds a round, in the slowest study"),
    )
    results.publish(
        "Decoys and gains of 1%",
        table(header, rows),
        arguments="--published FILE",
        is_full=bool(options.published) and indices == range(FIRST_TASK, FIRST_TASK + TASKS),
    )


if __name__ == "__main__":
    main()
