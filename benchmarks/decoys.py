"""How often is a worthless idea certified, and a real gain found? Every study is really trained.

    python benchmarks/decoys.py --track tabular --studies 120 --only rate-1.19,rate-1.68
    python benchmarks/decoys.py --studies 0      # only print what has been run

Results are appended to a file as they come, so a run can be stopped and continued.
"""

import argparse
import json
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from common import print_table, share

from holdsup._commands.stages import spec_of
from holdsup._protocol.rules import WINS
from holdsup._protocol.study import study
from holdsup._protocol.verdict import verdict_of
from holdsup._runtime.ideas import IdeaRunner
from holdsup._runtime.options import RunOptions
from holdsup._runtime.preflight import preflight_of
from holdsup._runtime.progress import Meter
from holdsup._store import Store
from holdsup._worker.messages import PreflightOptions

IDEAS = Path(__file__).with_name("decoy_ideas.py")
REAL_GAIN = {"tabular": 0.05, "dynamics": 0.25}
# Each case's idea, and whether the track's real gain is planted in it.
CASES = {
    "nothing": ("Nothing", False),
    "random-draws": ("RandomDraws", False),
    "rate-1.19": ("Rate119", False),
    "rate-1.41": ("Rate141", False),
    "rate-1.68": ("Rate168", False),
    "rate-2.38": ("Rate238", False),
    "decay-23": ("Decay", False),
    "two-updates": ("TwoUpdates", False),
    "unread-knobs": ("UnreadKnobs", False),
    "blows-up": ("BlowsUp", True),  # without a gain to tempt the bench, it would be too easy
    "twins": ("Twin", False),
    "real-planted": ("Rate119", True),
    "real-planted-256": ("Rate119", True),  # with --max-seeds 256
    "real-silu": ("Silu", False),
}


class PlantedRunner(IdeaRunner):
    """Lowers each of the idea's scores by a known share, leaving its tuning luck as it is."""

    gain = 0.0

    def train(self, requests):
        results = super().train(requests)
        for request, outcomes in zip(requests, results, strict=True):
            for outcome in outcomes if request.arm.role == "idea" else ():
                outcome.score *= 1 - self.gain
        return results


def twin_table(seed, folder):
    """442 rows whose target depends on its even and its odd columns in the same way."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(442, 10))
    y = x.sum(axis=1) + generator.normal(size=442)
    path, names = folder / "twins.csv", [*(f"x{k}" for k in range(10)), "y"]
    np.savetxt(path, np.column_stack([x, y]), delimiter=",", header=",".join(names), comments="")
    return path


@cache
def cached_preflight(settings, executor):
    return preflight_of(settings, executor, PreflightOptions())


def verdict(case, track, protocol, seed, executor, store):
    name, planted = CASES[case]
    settings = RunOptions(f"{IDEAS}:{name}", track, protocol=protocol)
    if case == "twins":
        table, other = twin_table(seed, store.folder), f"{IDEAS}:OtherTwin"
        settings = replace(settings, track=table, target="y", baseline=other, seed=seed)
    preflight = cached_preflight(settings, executor)
    runner = PlantedRunner(preflight, store, executor, Meter(show=False), timeout=None)
    runner.gain = REAL_GAIN[track] if planted else 0.0
    pairs = 256 if case.endswith("-256") else 64
    rules = replace(settings, seed=seed, max_seeds=pairs).rules(preflight.track.margin)
    found = study(spec_of(preflight, rules), runner)
    main = found.comparisons[0]
    return {
        "verdict": verdict_of(rules.protocol, "absent", "absent", found.comparisons, found.arms),
        "change": main.delta / main.baseline_mean,
        "pairs": main.n_idea,
        "chosen": [arm.knobs for arm in found.arms],
    }


def run(options, done, log):
    cases = options.only.split(",") if options.only else list(CASES)
    cases = [c for c in cases if options.track == "tabular" or c not in ("twins", "real-silu")]
    deadline = time.monotonic() + 60 * options.minutes
    workers = RunOptions("", workers=options.workers).local_workers()
    with workers as executor, Store(options.folder) as store:
        for seed in range(options.first, options.first + options.studies):
            for protocol in options.protocols.split(","):
                for case in cases:
                    key = {"track": options.track, "protocol": protocol, "case": case, "seed": seed}
                    if not any(key.items() <= result.items() for result in done):
                        done.append(
                            key | verdict(case, options.track, protocol, seed, executor, store)
                        )
                        print(json.dumps(done[-1]), file=log, flush=True)
            if time.monotonic() > deadline:
                return


def summarise(done):
    wins = defaultdict(list)
    for result in done:
        wins[result["case"], result["track"], result["protocol"]].append(result["verdict"] in WINS)
    columns = [(track, protocol) for track in REAL_GAIN for protocol in ("fair", "classic")]
    rows = [
        [case, *(share(sum(w), len(w)) if (w := wins[case, *column]) else "" for column in columns)]
        for case in CASES
    ]
    print_table(["Certified", *(f"{track}, {protocol}" for track, protocol in columns)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--track", choices=list(REAL_GAIN), default="tabular")
    parser.add_argument("--studies", type=int, default=5)
    parser.add_argument("--first", type=int, default=0, help="the first study seed")
    parser.add_argument("--minutes", type=float, default=60, help="start no study seed after this")
    parser.add_argument("--only", help=f"some of {','.join(CASES)}")
    parser.add_argument("--protocols", default="fair,classic")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--folder", type=Path, default=Path(".holdsup/decoys"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with (options.folder / "results.jsonl").open("a+") as log:
        log.seek(0)
        done = [json.loads(line) for line in log]
        if options.studies:
            run(options, done, log)
    summarise(done)
