"""Time to a verdict, as ratios: the sides of each comparison run in turn, on an idle Linux machine.

python benchmarks/speed.py [trials] [study] [workers] [scale]
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from common import print_table

from holdsup._runtime.options import RunOptions

HERE = Path(__file__).parent.absolute()
EXAMPLES = HERE.parent / "examples"
HOLDSUP = [sys.executable, "-m", "holdsup"]
REPEATS = 3


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turn(*sides, repeats=REPEATS):
    """Each side's median seconds."""
    rounds = [[timed(side) for side in sides] for _ in range(repeats)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def command(*words, peaks=None):
    """A function that runs a command in an empty folder, noting its processes' peak memory."""

    def run():
        with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as null:  # noqa: PTH123
            process = psutil.Popen([*map(str, words)], cwd=folder, stdout=null, stderr=null)
            while peaks is not None and process.poll() is None:
                try:
                    peaks.extend(p.memory_info().rss for p in (process, *process.children()))
                except psutil.NoSuchProcess:
                    continue
                time.sleep(0.05)
            assert process.wait() == 0, words

    return run


def trials():
    """In a process of its own: one core, and the environment that a worker has."""
    environment = {**os.environ, **RunOptions("").startup.environment}
    subprocess.run([sys.executable, __file__, "_trials"], env=environment, check=True)


def _trials():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rows = [_trial_row(name) for name in ("tabular", "dynamics", "vision")]
    header = ["ms a trial", "Plain loop", "Stacked", "Ratio", "JAX, cold", "JAX, warm"]
    print_table(header, rows)


def _trial_row(name):
    import gc

    import plain_loop

    from holdsup import Idea
    from holdsup._protocol.trial import Trial
    from holdsup._worker.stacked.probe import stacking_for
    from holdsup._worker.stacked.stack import train_stack
    from holdsup._worker.state import TrainConfig

    workload = plain_loop.workload_of(name)
    size = stacking_for(workload, Idea(), {}).size
    seeds, rates = [k % 4 for k in range(size)], np.geomspace(0.004, 0.06, size).tolist()
    pairs = list(zip(seeds, rates, strict=True))
    stack = [Trial({"lr": lr, "weight_decay": 0.01}, seed, "tuning") for seed, lr in pairs]
    sides = [
        lambda: [plain_loop.train(workload, seed, lr) for seed, lr in pairs[:4]],
        lambda: train_stack(TrainConfig(workload, Idea()), stack),
    ]
    sides[0]()
    ours = [outcome.score for outcome in sides[1]()]
    gc.freeze()  # as a worker does after its imports
    plain, stacked = np.divide(in_turn(*sides, repeats=7), [4, size]) * 1e3
    row = [f"`{name}`", f"{plain:.0f}", f"{stacked:.1f}", f"{plain / stacked:.1f}×"]
    if not importlib.util.find_spec("jax"):
        return [*row, "not installed", ""]
    import jax_peer

    peer = jax_peer.stack_trainer(name, workload, seeds, rates)
    cold, (warm,) = timed(peer), in_turn(peer)
    assert np.median(np.abs(peer() / ours - 1)) < 0.01, "the peer must train the same thing"
    return [*row, f"{cold / size * 1e3:.1f}", f"{warm / size * 1e3:.1f}"]


def study():
    rows = []
    for track in ("tabular", "dynamics"):
        plain, fair = in_turn(
            command(sys.executable, HERE / "plain_loop.py", track),
            command(*HOLDSUP, "run", EXAMPLES / "small_outputs.py", "--track", track),
        )
        rows.append([f"`{track}`", f"{plain:.1f}", f"{fair:.1f}", f"{fair / plain:.2f}"])
    print_table(["Seconds", "Plain script, 40 trainings", "Whole fair study", "Ratio"], rows)


def workers():
    sides = (command(*HOLDSUP, "run", EXAMPLES / "sam.py", "--workers", n) for n in (1, 2))
    one, two = in_turn(*sides, repeats=1)
    print_table(
        ["One worker", "Two", "Ratio"], [[f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}"]]
    )


def scale():
    rows = [["`holdsup --help`", f"{in_turn(command(*HOLDSUP, '--help'), repeats=7)[0]:.2f} s", ""]]

    def measure(label, *arguments):
        peaks = []
        seconds = timed(command(*HOLDSUP, "run", *arguments, peaks=peaks))
        rows.append([label, f"{seconds:.1f} s", f"{max(peaks) / 2**20:.0f} MB"])

    hard_decoy = f"{HERE / 'decoy_ideas.py'}:Rate119"
    for pairs in (100, 1000):  # with this margin, no number of seeds decides
        measure(f"up to {pairs} pairs", hard_decoy, "--max-seeds", pairs, "--margin", "2.5%")
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            x, path = np.random.default_rng(0).normal(size=(count, 6)), Path(folder, "data.csv")
            x[:, 5] += np.sin(x[:, 0] * x[:, 1]) + x[:, 2]
            np.savetxt(path, x, delimiter=",", header="a,b,c,d,e,y", comments="", fmt="%.5f")
            idea = EXAMPLES / "small_outputs.py"
            measure(f"CSV of {count:,} rows", idea, "--track", path, "--target", "y")
    for track in ("vision", "sequence", "smnist"):
        measure(f"tuning the baseline on `{track}`", "baseline", "--track", track)
    print_table(["Command", "Time", "Largest process"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["trials", "study", "workers", "scale"]:
        globals()[part]()
