"""How much does a night of edits gain, and is the morning's verdict right?

    python benchmarks/nights.py [simulated] [real] [overhead] [--first SEED] [--nights N]

`holdsup loop` is set against a simple rule, which keeps an edit if its one run beats the best
version's.

A simulated night has 100 runs and then a morning of 30, and a row has 500 nights. Of the edits, 60%
do nothing, 25% lose and 15% gain. Neither rule is told the noise. `loop` gains more where gains are
small beside the noise, and the simple rule a little more where noise hardly matters.

A real night tries 39 edits of `examples/scripts/train_torch.py` in a new order: 17 change the
training, and 22 only draw unused random numbers. Its morning has 18 runs. That is too few for this
script, whose loss varies from seed to seed by about the whole gain.

holdsup's own time is for a repository of two files. Each edit also writes the repository twice, and
copies its ignored files once.
"""

import argparse
import contextlib
import io
import math
import os
import re
import runpy
import sys
from pathlib import Path
from statistics import fmean, median

import numpy as np
from common import EXAMPLES, Results, change, share, table
from formula_study import studied
from night_edits import edits_of
from repositories import CHEAP, git, repository
from scipy.stats import sem

import holdsup
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import Rules
from holdsup._protocol.screening import START_RUNS, Champion

HERE, EXAMPLE = Path(__file__).resolve().parent, EXAMPLES / "scripts" / "train_torch.py"
FIRST_SEED = 1000  # the rule was developed on seeds below this
RUNS, MORNING_RUNS, REAL_BUDGET, FRESH_SEEDS, TIMED_EDITS = 100, 30, 60, 64, 500
# The size of an edit's effect, in units of the seed-to-seed sd.
SIZES = {
    "large": lambda rng: rng.uniform(0, 5, RUNS),
    "mixed": lambda rng: rng.exponential(1.5, RUNS),
    "small": lambda rng: rng.exponential(0.8, RUNS),
    "huge": lambda rng: rng.exponential(15, RUNS),
    "none": lambda rng: np.zeros(RUNS),
}
_SHARES = 0.6, 0.25, 0.15
_QUESTION = Question("gain", True, "champion", "edit", paired=False)


class SimulatedNight:
    """60% of edits do nothing, 25% lose and 15% gain. The noise has an sd of 1.

    Where effects are "huge", as beside a language model's noise, 80% lose and the rest gain less.

    A share `paired` of the edits leave the random draws alone. Such an edit keeps all of the
    champion's luck if it does nothing, and else has a correlation of 0.9 with it.
    """

    def __init__(self, world, paired, seed):
        rng = np.random.default_rng(seed)
        kinds, shares = ([-1, 0.3], [0.8, 0.2]) if world == "huge" else ([0, -1, 1], _SHARES)
        gains = rng.choice(kinds, RUNS, p=shares) * SIZES[world](rng)
        ties = np.where(rng.random(RUNS) < paired, np.where(gains, 0.9, 1), 0)
        self.start = rng.normal(size=START_RUNS)
        self.edits = list(zip(gains, ties, rng.normal(size=RUNS), strict=True))

    def gain(self, keeps, start_runs):
        """The true gain at the end. `keeps` is given the champion's score and the edit's."""
        level, luck = 0.0, self.start[0]
        for gain, tie, noise in self.edits[: RUNS - start_runs]:
            new_luck = tie * luck + math.sqrt(1 - tie**2) * noise
            if keeps(level + luck, level + gain + new_luck):
                level, luck = level + gain, new_luck
        return level

    def simply(self):
        return self.gain(lambda champion, edit: edit > champion, start_runs=1)

    def climbing(self):
        champion = Champion.at_the_start(judge(_QUESTION, self.start, [0.0]))

        def keeps(before, score):
            nonlocal champion
            is_kept, _ = champion.weigh(c := judge(_QUESTION, [before], [score]))
            champion = champion.after(c, is_kept=is_kept)
            return is_kept

        return self.gain(keeps, START_RUNS)


def morning(gain, seed):
    """The morning's effect, and whether its interval holds the true gain."""

    def loss(is_champion, trial):
        return 100 - gain * is_champion + np.random.default_rng([trial.seed, is_champion]).normal()

    c = studied(loss, {}, 0, MORNING_RUNS - 2, seed)[0].comparisons[0]  # two are held for replays
    return c.effect, c.interval[0] <= -gain <= c.interval[1]


def simulated_row(world, paired, seeds):
    nights = [SimulatedNight(world, paired, seed) for seed in seeds]
    simple, gains = fmean(x.simply() for x in nights), [x.climbing() for x in nights]
    effects, covers = zip(*map(morning, gains, seeds), strict=True)
    ratio = f"{fmean(gains) / simple:.2f}" if simple else ""
    shares = share(effects.count("helps"), len(seeds)), share(int(sum(covers)), len(seeds))
    return world, f"{paired:.0%}", f"{simple:.1f}", f"{fmean(gains):.1f}", ratio, *shares


def simulated(results, options):
    seeds = range(options.first, options.first + (options.nights or 500))
    cases = [(world, 0) for world in SIZES]
    cases += [(world, paired) for paired in (0.4, 0.9) for world in ("large", "mixed", "small")]
    rows = [results.once(f"{x} {seeds}", simulated_row, *x, seeds) for x in cases]
    header = ["Gains are", "Edits that share the champion's luck", "Simple rule's gain"]
    header += [
        "Climbing's gain",
        "Ratio",
        "The morning says `helps`",
        "Its interval holds the truth",
    ]
    is_full = seeds == range(FIRST_SEED, FIRST_SEED + 500)
    results.publish("Simulated nights", table(header, rows), arguments="simulated", is_full=is_full)


def score(source, seed, name):
    """Run the script in this process, which spares importing torch."""
    Path("scored.py").write_text(source)
    sys.argv = ["scored.py", "--seed", str(seed)]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path("scored.py")
    return float(re.search(rf"{name}=(\S+)", output.getvalue())[1])


def fresh_scores(source):
    return [score(source, 10**9 + k, "test_loss") for k in range(FRESH_SEEDS)]


def by_the_simple_rule(source, night, seed):
    best = score(source, seed, "val_loss")
    for _, *edit in edits_of(night):
        with contextlib.suppress(AttributeError):  # the misspelt layer
            if (found := score(edited := re.sub(*edit, source), seed, "val_loss")) < best:
                source, best = edited, found
    return source


def real_night(night):
    start = EXAMPLE.read_text()
    with repository(**{"train.py": start}):
        report = holdsup.loop(
            edit=[sys.executable, HERE / "night_edits.py", str(night)],
            train=[sys.executable, "train.py", "--seed", "{seed}"],
            metric="val_loss",
            budget=REAL_BUDGET,
            seed=night,
            workers=1,
            progress=False,
        )
        seeds = night, Rules(Margin(), seed=night).screening_seeds(0)[0]
        finals = [by_the_simple_rule(start, night, seed) for seed in seeds]
        finals.append(git("show", "holdsup/loop:train.py"))
        apart, paired, climbed = (fmean(fresh_scores(source)) for source in finals)
    c = report.comparisons[0]
    return {
        "climbed": climbed,
        "apart": apart,
        "paired": paired,
        "kept": report.summary.partition(" edits")[0],
        "morning": f"`{report.verdict}`, {change(c)}",
        "interval": c.interval,
    }


def start_score():
    with repository(file=""):
        return fmean(fresh_scores(EXAMPLE.read_text()))


def real(results, options):
    nights = range(options.first, options.first + (options.nights or 10))
    start = results.once("start", start_score)
    found = [results.once(f"real {night}", real_night, night) for night in nights]
    rules = {
        "apart": "Simple rule, on a seed of its own",
        "paired": "Simple rule, on the night's seed",
        "climbed": "`loop`",
    }
    rows = [
        [night, *(f"{x[rule]:.4f}" for rule in rules), x["kept"], x["morning"]]
        for night, x in zip(nights, found, strict=True)
    ]
    rows.append(["**Mean**", *(f"{fmean(x[rule] for x in found):.4f}" for rule in rules), "", ""])
    gaps = [[x["climbed"] - x[rule] for x in found] for rule in ("apart", "paired")]
    apart, paired = (f"{fmean(gap):+.4f} ± {sem(gap):.4f}" for gap in gaps)
    covered = sum(x["interval"][0] <= x["climbed"] - start <= x["interval"][1] for x in found)
    results.publish(
        "Real nights",
        f"The start's test loss is {start:.4f}, on {FRESH_SEEDS} fresh seeds as all losses here.",
        table(["Night", *rules.values(), "Edits kept", "The morning"], rows),
        f"`loop` less the simple rule, with its standard error: {apart} and {paired}. "
        f"The morning's interval holds the gain on those in {covered} of {len(found)} nights.",
        arguments="real",
        is_full=nights == range(FIRST_SEED, FIRST_SEED + 10),
    )


def seconds_an_edit():
    """From one call of the edit command to the next, where runs and edits take about 10 ms."""
    edit = "sh -c 'date +%s.%N >> $CALLS.times; echo 1000 $HOLDSUP_EDIT > level; echo Try it'"
    train = f"{sys.executable} -S train {{seed}}"
    with repository(train=CHEAP, level="1000"):
        budget = TIMED_EDITS + 1 + START_RUNS + 12
        holdsup.loop(
            edit=edit, train=train, metric="loss", budget=budget, morning="1%", progress=False
        )
        return np.diff(np.loadtxt(os.environ["CALLS"] + ".times")).tolist()


def overhead(results, options):
    seconds = results.once("overhead", seconds_an_edit)
    figures = median(seconds[:10]), median(seconds), median(seconds[-10:]), max(seconds)
    header = "Median of the first 10 edits", f"Of all {len(seconds)}", "Of the last 10", "Longest"
    row = [f"{x:.2f} s" for x in figures]
    results.publish("holdsup's own time", table(header, [row]), arguments="overhead")


def main():
    parts = {"simulated": simulated, "real": real, "overhead": overhead}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first night's seed")
    parser.add_argument("--nights", type=int, help="how many (default: as published)")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    uses = [EXAMPLE, *(HERE / x for x in ("night_edits.py", "repositories.py", "formula_study.py"))]
    results = Results(__file__, uses=uses)
    for name in options.parts or parts:
        parts[name](results, options)


if __name__ == "__main__":
    main()
