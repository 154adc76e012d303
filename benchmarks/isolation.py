"""What does it cost to judge an agent's code in isolation?

    python benchmarks/isolation.py study
    python benchmarks/isolation.py timing

`study` times `examples/small_outputs.py` on `tabular` from an empty store, isolated and not
(medians of 3). `timing` divides the CPU time of honest ideas by the time that their counted FLOPs
explain. An idea that hides its compute has a high ratio, and this shows how near honest ones come
to the limit.
"""

import shutil
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from common import EXAMPLES, Results, table

from holdsup._agent.benchmark import Benchmark
from holdsup._agent.isolation import IsolatedRunner, IsolatedWorkers
from holdsup._agent.timing import Side, explained_by
from holdsup._options.ideas import RunOptions
from holdsup._pipeline.conducting import conducted
from holdsup._pipeline.ideas import IdeaSubject
from holdsup._pipeline.subject import Plan
from holdsup._runtime.bench import Bench
from holdsup._runtime.preflight import preflight_of
from holdsup._runtime.workers import idea_workers
from holdsup._worker.messages import PreflightOptions

FILES = "lion muon radam sam schedule_free small_outputs smooth_activation layer_norm"
BUNDLED = "cramer-rao knieper prepared-packet bifurcation-margin"


class Isolated(IdeaSubject):
    @cached_property
    def runner(self):
        return IsolatedRunner(self.preflight, self.bench, self.bench.workers)


def study(is_isolated):
    start = time.monotonic()
    options = RunOptions("baseline", track="tabular", baseline="baseline", progress=False)
    with TemporaryDirectory() as folder, idea_workers(options) as clean, ExitStack() as cleanup:
        (code := Path(folder, "code")).mkdir()
        idea = shutil.copy(EXAMPLES / "small_outputs.py", code / "idea.py")
        kind, workers = IdeaSubject, clean
        if is_isolated:
            isolated = IsolatedWorkers(Benchmark.rehearsed(options, clean), code, clean, True)
            kind, workers = Isolated, cleanup.enter_context(isolated)
        options = replace(options, idea=idea, store=Path(folder, "store"))
        report = conducted(kind(options, Bench(options, workers, cleanup)), Plan())
    return time.monotonic() - start, report.comparisons


def plain_and_isolated():
    pairs = [(study(False), study(True)) for _ in range(3)]
    assert all(plain[1] == isolated[1] for plain, isolated in pairs)
    plain, isolated = (median(seconds for seconds, _ in side) for side in zip(*pairs, strict=True))
    return f"{plain:.1f} s", f"{isolated:.1f} s", f"{isolated / plain:.2f}×"


def studies(results):
    row = results.once("study", plain_and_isolated)
    header = "Plain", "Isolated", "Ratio"
    results.publish("A study", table(header, [row]), "The scores are the same.", arguments="study")


def timing(source, workers):
    preflight = preflight_of(RunOptions(source), workers, PreflightOptions("loop"))
    idea, baseline = (
        Side(
            arm,
            {name: knob.default for name, knob in preflight.arms[arm].spec.knobs.items()},
            lambda task: workers.run_one(preflight.setup, task),
        )
        for arm in ("idea", "baseline")
    )
    explained = explained_by(idea.count(0, None), baseline.count(0, None))
    ratio = median(idea.seconds(0, 3, None) / baseline.seconds(0, 3, None) for _ in range(3))
    return Path(source).stem, preflight.track.name, f"{ratio:.1f}×", f"{ratio / explained:.2f}×"


def timings(results):
    ideas = [*(EXAMPLES / f"{name}.py" for name in FILES.split()), *BUNDLED.split()]
    with idea_workers(RunOptions("baseline", workers=1)) as workers:
        rows = [results.once(Path(idea).stem, timing, idea, workers) for idea in ideas]
    header = "Idea", "Track", "CPU time over the baseline's", "Over what is explained"
    results.publish("CPU time of honest ideas", table(header, rows), arguments="timing")


if __name__ == "__main__":
    examples = [EXAMPLES / f"{name}.py" for name in FILES.split()]
    results = Results(__file__, uses=examples)
    for part in sys.argv[1:] or ["study", "timing"]:
        {"study": studies, "timing": timings}[part](results)
