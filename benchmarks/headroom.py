"""Does each track leave room between an untrained model, its tuned baseline and the noise floor?

    python benchmarks/headroom.py [TRACK ...]

A track can show a gain only if its tuned baseline is far from both. Each search starts from the
recipe's own defaults, and takes up to half the track's budget. Scores are means over 8 test seeds.
On `sequence`, the few steps keep the baseline far from the floor.

The setting found here becomes a new track's `_recipe_start`. Many settings score alike, so a rerun
may find another: change a track's start only for a better score.
"""

import sys
from contextlib import ExitStack

import numpy as np
import torch
from common import Results, built_in, table

from holdsup._api.knob import setting_text
from holdsup._options.ideas import RunOptions
from holdsup._pipeline.ideas import IdeaSubject
from holdsup._pipeline.planning import plan_for
from holdsup._protocol.arm import ArmState
from holdsup._protocol.trial import carry_out
from holdsup._runtime.bench import Bench
from holdsup._runtime.workers import idea_workers
from holdsup._tracks import TRACKS
from holdsup._tracks.friedman import Friedman
from holdsup._worker.workload import Workload

FLOORS = {"tabular": Friedman.DEVIATION**-2, "tabular-raw": 1, "dynamics": 0, "sequence": 0}
SEEDS = 8


def untrained(name, model):
    workload = Workload(built_in(name), model)
    with torch.no_grad():
        tests = [(workload.base_model(seed), *workload.splits(seed).test) for seed in range(SEEDS)]
        return np.mean([workload.track.score(net(x), y).mean() for net, x, y in tests])


def unstarted(name):
    """The track, without the tuned setting that its searches usually start from."""
    track = built_in(name)
    track._recipe_start = {}
    return track


def row(name, model):
    options = RunOptions(
        "baseline", track=unstarted(name), model=model, store=".holdsup/headroom", progress=False
    )
    with ExitStack() as cleanup, idea_workers(options) as workers:
        subject = IdeaSubject(options, Bench(options, workers, cleanup))
        spec = subject.spec(plan_for([subject]))
        baseline = ArmState(spec.baseline, spec)
        carry_out(baseline.tuner.tune(spec.budget.runs // 2), subject.runner)
        carry_out(baseline.evaluate(SEEDS), subject.runner)
    scores, arm = [x.score for x in baseline.evaluation.outcomes], baseline.summary()
    accuracy = f" ({arm.accuracy:.0%} right)" if arm.accuracy else ""
    return [
        f"`{name}`, `{model}`",
        f"{untrained(name, model):.3g}",
        f"{np.mean(scores):.3g}{accuracy}",
        f"{FLOORS[name]:.2g}" if name in FLOORS else "unknown",
        f"{np.std(scores, ddof=1) / np.mean(scores):.1%}",
        setting_text(arm.knobs, 2),
    ]


if __name__ == "__main__":
    names, results = sys.argv[1:] or list(TRACKS), Results(__file__)
    rows = [
        results.once(f"{name} {model}", row, name, model)
        for name in names
        for model in TRACKS[name].models
    ]
    header = "Track", "Untrained", "Tuned", "Floor", "Seed-to-seed sd", "Setting"
    results.publish("Tuned baselines", table(header, rows), is_full=set(names) == set(TRACKS))
