"""Which edits does a screening keep, and how long does it take?

    python benchmarks/screening.py [rates] [overhead]

2,000 edits with known effects are screened in 20 real git repositories, through `holdsup.script`.
Of the edits, 60% do nothing, 25% lose up to 5 standard deviations of a run (sd), and 15% gain up to
5. Intervals are exact, at 95%. holdsup's own time includes start-up and checkouts, with its
bytecode cached.
"""

import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, median

from common import Results, share, table
from repositories import CHEAP, calls, commit, git, repository

import holdsup

NIGHTS, EDITS = 20, 100


def screen(command, metric):
    """Screen the last commit, and take it back unless it is kept."""
    revisions = {"baseline_rev": "HEAD~1", "idea_rev": "HEAD", "protocol": "screen"}
    report = holdsup.script(baseline=command, metric=metric, workers=0, progress=False, **revisions)
    if report.verdict != "helps":
        git("reset", "-q", "--hard", "HEAD~1")
    return report


def one_night(night, edits):
    """Screen edits whose true gains are given. Returns which were kept, and what that took."""
    with repository(train=CHEAP, level=f"1000 {night}"):
        level, champions, kept = 1000, set(), []
        for edit, gain in enumerate(edits):
            commit("Edit", level=f"{level - gain} {night} {edit}")
            report = screen(f"{sys.executable} -S train {{seed}}", "loss")
            kept.append(report.verdict == "helps")
            if kept[-1]:
                level -= gain
            if edit:  # a baseline is replayed when it is first taken from the store
                champions.add(report.arms[0].source.fingerprint)
        return {"kept": kept, "runs": calls(), "replays": len(champions), "gained": 1000 - level}


def rates(results):
    """60% of edits do nothing, 25% lose up to 5 sd, and 15% gain up to 5."""
    rng, edits, nights = random.Random(2), [], []
    for night in range(NIGHTS):
        gains = [rng.choices([0, -1, 1], [60, 25, 15])[0] * rng.uniform(0, 5) for _ in range(EDITS)]
        nights.append(results.once(f"night {night}", one_night, night, gains))
        edits += zip(gains, nights[-1]["kept"], strict=True)
    kinds = {
        "do nothing": (0, 0),
        "lose": (-5, -1e-9),
        "gain under 3 sd": (1e-9, 3),
        "gain 3 to 5 sd": (3, 5),
    }
    rows = []
    for kind, (low, high) in kinds.items():
        if kept := [is_kept for gain, is_kept in edits if low <= gain <= high]:
            rows.append([kind, share(sum(kept), len(kept))])
    runs, replays, gained = (fmean(n[key] for n in nights) for key in ("runs", "replays", "gained"))
    results.publish(
        "Edits with known truth",
        table(["Edits that", "Kept"], rows),
        f"That took {(runs - replays) / EDITS:.2f} runs an edit, and {replays / EDITS:.2f} replays."
        f" A night gains {gained:.1f} sd.",
        arguments="rates",
    )


def overhead(results):
    row = results.once("overhead", own_times)
    header = f"Median of {EDITS}", "Of the last 10", "Longest"
    results.publish("holdsup's own time", table(header, [row]), arguments="overhead")


def own_times():
    """The command's time, less that of its runs."""
    words = [
        sys.executable,
        "-m",
        "holdsup",
        "script",
        "--baseline",
        f"{sys.executable} -S train {{seed}}",
    ]
    words += [
        "--baseline-rev",
        "HEAD~1",
        "--idea-rev",
        "HEAD",
        "--metric",
        "loss",
        "--protocol",
        "screen",
    ]
    with repository(train=CHEAP, level="1000"):
        one_run = timed([sys.executable, "-S", "train", "0"])
        seconds = []
        for edit in range(EDITS):
            commit("Edit", level=f"1000 {edit}")
            before, total = calls(), timed(words)
            seconds.append(total - one_run * (calls() - before))
            git("reset", "-q", "--hard", "HEAD~1")
    figures = median(seconds), median(seconds[-10:]), max(seconds)
    return [f"{x:.2f} s" for x in figures]


def timed(words):
    start = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    uses = [Path(__file__).with_name("repositories.py")]
    results = Results(__file__, uses=uses)
    for part in sys.argv[1:] or ["rates", "overhead"]:
        {"rates": rates, "overhead": overhead}[part](results)
