"""What does holdsup add to each run of a function and of a command?

    python benchmarks/overhead.py

The runs themselves do nothing. A real run of over a quarter of a second also waits for one write to
the disk.
"""

import subprocess
import tempfile
import time
from contextlib import chdir
from functools import partial
from itertools import pairwise
from statistics import median

from common import Results, table

import holdsup

SMALL, LARGE = 40, 300


def noisy(seed, arm):
    """So noisy that a study without a margin spends its whole budget."""
    return (seed * 7919 + arm * (-1) ** seed * 104_729) % 1009 + 1.0


def functions():
    return partial(noisy, arm=0), partial(noisy, arm=1)


def commands():
    text = "echo loss=$((($0 * 7919 + {} * (1 - $0 % 2 * 2) * 300) % 1009 + 400))"
    return [["sh", "-c", text.format(arm), "{seed}"] for arm in (0, 1)]


def bare_command():
    """The seconds that a command takes without holdsup."""
    stamps = [time.perf_counter()]
    for _ in range(200):
        subprocess.run([*commands()[1][:-1], "1"], stdout=subprocess.DEVNULL, check=True)
        stamps.append(time.perf_counter())
    return median(end - start for start, end in pairwise(stamps))


def seconds_of(arms, budget, workers):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start = time.perf_counter()
        options = {"metric": "loss", "budget": budget, "workers": workers, "progress": False}
        report = holdsup.script(baseline=arms[0], idea=arms[1], **options)
        return time.perf_counter() - start, report.runs


def row(label, arms, workers, bare):
    (small, few), (large, many) = (
        min(seconds_of(arms, budget, workers) for _ in range(3)) for budget in (SMALL, LARGE)
    )
    each = (large - small) / (many - few) - bare
    return label, f"{1000 * each:.1f}", f"{small:.2f} ({few} runs)", f"{large:.2f} ({many} runs)"


def main():
    results = Results(__file__)
    cases = {
        "A function, on a worker": (functions(), 1, 0),
        "A function, with `workers=0`": (functions(), 0, 0),
        "A command, on a worker": (commands(), 1, bare_command()),
    }
    rows = [results.once(label, row, label, *case) for label, case in cases.items()]
    results.publish(
        "Overhead",
        "A run's share is the difference between the two studies, over their difference in runs, "
        "less the run's own time. It includes the store and the statistics. Best of three.",
        table(["Arms", "A run's share, ms", "A short study, s", "A long one, s"], rows),
    )


if __name__ == "__main__":
    main()
