"""How long does a verdict take?

    python benchmarks/speed.py [trials] [ideas] [compiler] [study] [release] [workers] [scale]

Run it on an idle Linux machine. The sides of each comparison run in turn. Absolute times on a
virtual machine drift by a third or more, so read the ratios.

- `trials`: one run of the baseline on one core, with set-up and scoring (medians of 5). holdsup
  trains a full [stack](../reference/engines.md), whose size is in brackets, or on `text` its loop.
  JAX (`pip install jax`) runs the same models, hand-written for `jit` and `vmap`. Cold includes
  compiling.
- `ideas`: the same on `tabular`, for ideas with an optimizer, schedule or step of their own. Many
  rounds of a study have 32 runs or fewer, and gain less from a stack.
- `compiler`: whether `torch.compile` would repay its compiling, on the forward and backward pass of
  `tabular`.
- `study`: `examples/small_outputs.py` on `tabular`, against a plain serial script that trains 40
  times (medians of 3).
- `release`: whole commands at their defaults, against the same in release 0.1.0 (one run each).
  That release judges by an earlier protocol, on the first versions of `text` and `vision`.
- `workers`: `examples/sam.py` on the loop.
- `scale`: from an empty store (one run each). The studies of 100 and 1,000 pairs have no margin, so
  that they take all their pairs.
"""

import gc
import importlib
import json
import os
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from common import EXAMPLES, ROOT, Results, table

from holdsup._runtime.workers import idea_startup
from holdsup._tracks import TRACKS

HERE = Path(__file__).parent.absolute()
HOLDSUP = [sys.executable, "-m", "holdsup"]
REPEATS = 3
RELEASE = "e022710"
SMALL = "tabular", "dynamics", "vision"
HELPERS = "decoy_ideas.py", "jax_peer.py", "plain_loop.py", "speed_ideas.py"


def saved_results():
    """Call it in the process that measures, so that it records the cores of that process."""
    uses = [*(HERE / name for name in HELPERS), *sorted(EXAMPLES.glob("*.py"))]
    return Results(__file__, uses=uses)


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turn(*sides, repeats=REPEATS):
    """Each side's median seconds."""
    rounds = [[timed(side) for side in sides] for _ in range(repeats)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def command(*words, peaks=None, start=None):
    """A function that runs a command in an empty folder, or in a copy of `start`.

    It adds samples of each process's memory to the list `peaks`, if that is given.
    """

    def run():
        with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as null:  # noqa: PTH123
            if start:
                shutil.copytree(start, folder, dirs_exist_ok=True)
            process = psutil.Popen([*map(str, words)], cwd=folder, stdout=null, stderr=null)
            while peaks is not None and process.poll() is None:
                try:
                    peaks.extend(p.memory_info().rss for p in (process, *process.children()))
                except psutil.NoSuchProcess:
                    continue
                time.sleep(0.05)
            assert process.wait() == 0, words

    return run


def in_a_worker(part):
    """Make `part` run in a new process on one core, with a worker's environment and imports."""

    def run():
        if sys.argv[-1] != "--alone":
            environment = {**os.environ, **idea_startup().environment}
            words = [sys.executable, __file__, part.__name__, "--alone"]
            return subprocess.run(words, env=environment, check=True)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        for module in idea_startup().imports:
            importlib.import_module(module)
        return part()

    return run


def full_stack(workload, idea, size=None):
    """The trials of one round of tuning, in which every float knob varies, and their config."""
    from holdsup._api.idea import declared_knobs
    from holdsup._protocol.trial import Trial
    from holdsup._worker.stacked.probe import stacking_for
    from holdsup._worker.state import TrainConfig

    knobs = declared_knobs(type(idea))
    stacking = stacking_for(workload, idea, knobs)
    assert not stacking.shared_knobs
    trials = []
    for k, lr in enumerate(np.geomspace(0.004, 0.06, size or stacking.size).tolist()):
        own = {name: knob.at(knob.place(knob.default) + k % 5 - 2) for name, knob in knobs.items()}
        trials.append(Trial(own | {"lr": lr, "weight_decay": 0.01}, k % 4, "tuning"))
    return TrainConfig(workload, idea), trials


@in_a_worker
def trials():
    header = ["ms a trial", "Plain loop", "holdsup", "Loop over holdsup", "JAX, cold", "JAX, warm"]
    header += ["holdsup over JAX", "JAX at its best size", "holdsup over that"]
    results, tracks = saved_results(), (*SMALL, "text")
    jax = f"JAX {version('jax')}"
    rows = [results.once(f"trial on {name}, {jax}", trial_row, name) for name in tracks]
    results.publish("One trial", table(header, rows), f"With {jax}.", arguments="trials")


def trial_row(name):
    import jax_peer
    import plain_loop

    from holdsup import Idea
    from holdsup._worker.engines import train_trials

    workload, stacked = plain_loop.workload_of(name), name != "text"
    config, stack = full_stack(workload, Idea(), None if stacked else 4)
    seeds, rates = [t.seed for t in stack], [t.knobs["lr"] for t in stack]
    sizes = [len(stack), *(size for size in ((64, 32) if stacked else [1]) if size < len(stack))]
    peers = [jax_peer.stack_trainer(name, workload, seeds[:n], rates[:n]) for n in sizes]
    sides = [
        lambda: [plain_loop.train(workload, seed, rates[0]) for seed in range(4)],
        lambda: train_trials(config, stack, stacked=stacked),
    ]
    cold, *_ = map(timed, peers)
    sides[0]()  # to warm it up
    scores = [outcome.score for outcome in sides[1]()]
    assert np.median(np.abs(peers[0]() / scores - 1)) < 0.01, "the peer must train the same thing"
    gc.freeze()  # as a worker does after its imports
    seconds = in_turn(*sides, *peers, repeats=5)
    plain, stacked, *warm = np.divide(seconds, [4, len(stack), *sizes]) * 1e3
    return [
        *(f"`{name}`", f"{plain:.0f}", f"{stacked:.1f} ({len(stack)})", f"{plain / stacked:.1f}×"),
        *(f"{cold / len(stack) * 1e3:.1f}", f"{warm[0]:.1f}", f"{stacked / warm[0]:.2f}"),
        *(f"{min(warm):.1f} ({sizes[np.argmin(warm)]})", f"{stacked / min(warm):.2f}"),
    ]


@in_a_worker
def ideas():
    results = saved_results()
    rows, peak = results.once("ideas", idea_rows_and_peak)
    header = ["ms a trial", "Loop", "Stacked", "Ratio", "Ratio, 32 trials", "Largest gap in score"]
    memory = f"The process peaks at {peak:.0f} MB, after a full stack on every track too."
    results.publish("Ideas", table(header, rows), memory, arguments="ideas")


def idea_rows_and_peak():
    import plain_loop
    import speed_ideas

    from holdsup._worker.loop import train_one
    from holdsup._worker.stacked.stack import train_stack

    names = "RAdam", "OneCycle", "Lookahead", "Muon", "BetasWarmupClipping"
    kinds = [getattr(speed_ideas, name) for name in names]
    kinds += [
        runpy.run_path(EXAMPLES / f"{n.lower()}.py")[n] for n in ("Sam", "Nesterov", "Warmup")
    ]
    workload, rows = plain_loop.workload_of("tabular"), []
    for kind in kinds:
        (config, full), (_, small) = (full_stack(workload, kind(), size) for size in (None, 32))
        loop = partial(lambda c, t: [train_one(c, trial) for trial in t[:4]], config, full)
        sides = loop, partial(train_stack, config, full), partial(train_stack, config, small)
        gap = max(abs(b.score / a.score - 1) for a, b in zip(loop(), sides[1](), strict=False))
        gc.freeze()
        alone, *stacked = np.divide(in_turn(*sides, repeats=5), [4, len(full), 32]) * 1e3
        times = [f"{alone:.0f}", f"{stacked[0]:.1f}", *(f"{alone / s:.1f}×" for s in stacked)]
        rows.append([kind.__name__, *times, f"{gap:.0e}"])
    for name in TRACKS.keys() - {"text"}:  # `text` is never stacked on a CPU
        train_stack(*full_stack(plain_loop.workload_of(name), speed_ideas.Lookahead()))
    return rows, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@in_a_worker
def compiler():
    results, header = saved_results(), ["Compiling one shape", "ms a trial, plain", "Compiled"]
    row = results.once("compiler", compiler_row)
    results.publish("Compiling", table(header, [row]), arguments="compiler")


def compiler_row():
    """Would `torch.compile` pay? The forward and backward pass of `tabular`, for 256 trials."""
    import torch

    def loss(x, y, *weights):
        for k in range(3):
            x = torch.baddbmm(weights[k + 3], x.relu() if k else x, weights[k])
        return (x - y).square().mean()

    shapes = (64, 10), (64, 1), (10, 32), (32, 32), (32, 1), (1, 32), (1, 32), (1, 1)
    tensors = [torch.randn(256, *shape, requires_grad=k > 1) for k, shape in enumerate(shapes)]
    with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        plain, compiled = (
            lambda f=f: [torch.autograd.grad(f(*tensors), tensors[2:]) for _ in range(126)]
            for f in (loss, torch.compile(loss))
        )
        first, seconds = timed(compiled), in_turn(plain, compiled, repeats=7)
    return [f"{first - seconds[1]:.0f} s", *(f"{s / 256 * 1e3:.1f}" for s in seconds)]


def study():
    results = saved_results()
    header = "Plain script, 40 trainings", "Baseline stored", "Empty store"
    row = results.once("study", study_row)
    results.publish("A whole study", table(header, [row]), arguments="study")


def study_row():
    words = *HOLDSUP, "run", EXAMPLES / "small_outputs.py"
    with tempfile.TemporaryDirectory() as store:
        subprocess.run([*HOLDSUP, "run", "baseline"], cwd=store, capture_output=True, check=True)
        plain, *fair = in_turn(
            command(sys.executable, HERE / "plain_loop.py", "tabular"),
            command(*words, start=store),
            command(*words),
        )
    return [f"{plain:.1f} s", *(f"{s:.1f} s ({s / plain:.2f}×)" for s in fair)]


def release():
    results, rows = saved_results(), []
    # The studies of one group share a store, so a later one finds its baseline there.
    groups = [("text", "muon.py", "swiglu.py")]
    groups += [(track, idea) for track in SMALL for idea in ("small_outputs.py", "nesterov.py")]
    for track, *ideas in groups:
        rows += results.once(f"release: {ideas} on {track}", release_rows, track, ideas)
    header = "Idea", "Track", "Store", "Release 0.1.0", "This commit", "Ratio of times"
    results.publish("Against the last release", table(header, rows), arguments="release")


def release_rows(track, ideas):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src", "examples"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        rows = []
        for index, idea in enumerate(ideas):
            (before, old), (after, new) = (
                study_in(tree, idea, track, Path(folder, store))
                for tree, store in ((Path(folder), "old"), (ROOT, "new"))
            )
            state = "has the baseline" if index else "empty"
            rows.append([f"`{idea}`", f"`{track}`", state, old, new, f"{after / before:.2f}"])
        return rows


def study_in(tree, idea, track, store):
    """A study's seconds with the holdsup in `tree`, and the table's cell for it."""
    words = *HOLDSUP, "run", tree / "examples" / idea, "--track", track, "--store", store, "--json"
    environment, start = {**os.environ, "PYTHONPATH": str(tree / "src")}, time.perf_counter()
    printed = subprocess.check_output(words, env=environment, stderr=subprocess.DEVNULL)
    seconds, report = time.perf_counter() - start, json.loads(printed)
    return seconds, f"{seconds:.0f} s, {report['runs']:,} runs, `{report['verdict']}`"


def workers():
    results = saved_results()
    row = results.once("workers", workers_row)
    results.publish("Workers", table(["One worker", "Two", "Ratio"], [row]), arguments="workers")


def workers_row():
    words = [*HOLDSUP, "run", EXAMPLES / "sam.py", "--engine", "loop", "--workers"]
    sides = (command(*words, count) for count in (1, 2))
    one, two = in_turn(*sides, repeats=1)
    return [f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}×"]


def scale():
    results = saved_results()
    (seconds,) = results.once("help", lambda: in_turn(command(*HOLDSUP, "--help"), repeats=7))
    rows = [["`holdsup --help`", f"{seconds:.2f} s", ""]]

    def time_and_memory(*arguments):
        peaks = []
        seconds = timed(command(*HOLDSUP, "run", *arguments, peaks=peaks))
        return f"{seconds:.1f} s", f"{max(peaks) / 2**20:.0f} MB"

    def measure(label, *arguments):
        rows.append([label, *results.once(label, time_and_memory, *arguments)])

    hard_decoy = f"{HERE / 'decoy_ideas.py'}:Rate119"
    for pairs in (100, 1000):  # with no margin, the study cannot stop early with `no_gain`
        measure(f"{pairs:,} pairs on `tabular`", hard_decoy, "--max-seeds", pairs, "--margin", "0")
    with tempfile.TemporaryDirectory() as folder:
        for count in (10_000, 100_000):
            x, path = np.random.default_rng(0).normal(size=(count, 6)), Path(folder, "data.csv")
            x[:, 5] += np.sin(x[:, 0] * x[:, 1]) + x[:, 2]
            np.savetxt(path, x, delimiter=",", header="a,b,c,d,e,y", comments="", fmt="%.5f")
            idea = EXAMPLES / "small_outputs.py"
            measure(f"A CSV of {count:,} rows", idea, "--track", path, "--target", "y")
    for track in ("vision", "sequence", "smnist"):
        measure(f"Tuning the baseline on `{track}`", "baseline", "--track", track)
    results.publish("Scale", table(["Command", "Time", "Largest process"], rows), arguments="scale")


if __name__ == "__main__":
    parts = [word for word in sys.argv[1:] if word != "--alone"]
    for part in parts or ["trials", "ideas", "compiler", "study", "release", "workers", "scale"]:
        globals()[part]()
