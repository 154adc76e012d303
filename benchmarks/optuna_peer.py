"""What does a careful user get without holdsup, from Optuna and a t test?

    pip install optuna
    python benchmarks/optuna_peer.py --published sweeps.json
    python benchmarks/optuna_peer.py --sampler GP --published sweeps.json

Optuna tunes each arm, and a paired t test then compares them on 3 or 5 pairs. It always spends its
whole budget. The tasks are those of [landscapes](landscapes.md), whose table has holdsup's side:
200 a row for the TPE sampler, and 50 for the slower GP sampler.

To compare the two, find the fewest runs at which Optuna misjudges as few decoys as holdsup does.
The budgets tried are far apart, so the true number may lie anywhere above the previous row's. The
GP sampler was tried only up to about twice holdsup's runs.
"""

import argparse
import math
import warnings

import landscape_tasks
import numpy as np
import optuna
from common import PACKAGE, Results, share, table
from landscape_tasks import BLOWN_UP, FIRST_TASK, GAIN, MARGIN, Task, families
from scipy import stats

# The GP sampler takes about fifty times as long a trial, so it gets fewer tasks and budgets.
TASKS = {"TPE": 200, "GP": 50}
BUDGETS = {
    "TPE": {
        "marin-1": (20, 30, 40, 60),
        "ridge-2+": (40, 60, 100, 150),
        "rugged-3+": (100, 150, 200, 300),
        "marin-5+": (100, 150, 200, 300),
    },
    "GP": {
        "marin-1": (20, 30, 40),
        "ridge-2+": (40, 60),
        "rugged-3+": (140,),
        "marin-5+": (110,),
    },
}


def tuned(task, sampler, trials, is_idea):
    """The best trial's setting. The rate is sought from a sixteenth to 32 times its start."""
    box = task.bounds | {"lr": (task.start["lr"] - 4, task.start["lr"] + 5)}

    def objective(trial):
        setting = {knob: trial.suggest_float(knob, *ends) for knob, ends in box.items()}
        loss = task.run(setting, trial.number, is_idea)
        return math.log(loss) if loss < BLOWN_UP else math.inf

    make = getattr(optuna.samplers, f"{sampler}Sampler")
    at_random = min(10, max(3, trials // 3))
    search = optuna.create_study(
        sampler=make(seed=2 * task.index + is_idea, n_startup_trials=at_random)
    )
    search.enqueue_trial(task.start)
    search.optimize(objective, trials)
    return search.best_params


def effects(family, index, sampler, budget, path):
    """The effect found for a decoy, and for a gain. A gain rescales the loss, so it tunes alike."""
    pairs, decoy = 3 if budget < 30 else 5, Task(family, index, 0.0, path)
    settings = [tuned(decoy, sampler, budget // 2 - pairs, is_idea) for is_idea in (False, True)]
    return [race(task, settings, pairs) for task in (decoy, Task(family, index, GAIN, path))]


def race(task, settings, pairs):
    baseline, idea = (
        np.nan_to_num([task.run(x, 1000 + seed, is_idea) for seed in range(pairs)], nan=BLOWN_UP)
        for x, is_idea in zip(settings, (False, True), strict=True)
    )
    low, high = stats.ttest_rel(np.log(baseline), np.log(idea)).confidence_interval()
    if low > MARGIN or high < -MARGIN:
        return "helps" if low > MARGIN else "hurts"
    return "no_gain" if high < MARGIN else "inconclusive"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampler", choices=list(TASKS), default="TPE")
    parser.add_argument("--published", help="the file of published sweeps")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    sampler, path, count = options.sampler, options.published, TASKS[options.sampler]
    results = Results(
        __file__,
        uses=[landscape_tasks.__file__],
        ignoring=[each.name for each in PACKAGE.iterdir()],
    )
    rows = []
    for family in families(path):
        for budget in BUDGETS[sampler][family]:
            found = [
                results.once(
                    f"{sampler} {family} {budget} {k}", effects, family, k, sampler, budget, path
                )
                for k in range(FIRST_TASK, FIRST_TASK + count)
            ]
            wrong = sum(decoy in ("helps", "hurts") for decoy, _ in found)
            won = sum(gain == "helps" for _, gain in found)
            rows.append([f"`{family}`", budget, share(wrong, count), share(won, count)])
    results.publish(
        f"{sampler} sampler",
        table(["Family", "Runs", "Decoys misjudged", "Gains found"], rows),
        f"Optuna {optuna.__version__}.",
        arguments=f"--sampler {sampler} --published FILE",
        is_full=bool(path),
    )


if __name__ == "__main__":
    main()
