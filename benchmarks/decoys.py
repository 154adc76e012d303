"""How often is a worthless idea called a win, and how often is a real gain found?

    python benchmarks/decoys.py --track tabular
    python benchmarks/decoys.py --studies 2 --only rate,planted
    python benchmarks/decoys.py --studies 0      # only show what has been run

A decoy is an idea that is known to be worth nothing, such as the baseline with its learning rate
multiplied. It is "certified" if its verdict is `helps` or `holds_up`. A gain is planted by lowering
every score of such a decoy, which leaves its luck in tuning as it is.

Every study is really trained, at the default budget unless its row says otherwise, and on study
seeds that the protocol was not developed on. The studies of one seed share their baseline's runs,
so only seeds are independent. Intervals are exact, at 95%. Several processes can share the seeds,
with `--every` and `--skip`.

In reading the tables:

- The certified decoys on `tabular` have one cause. The baseline's weight decay stayed so low that
  it had no effect, and the decoy's tuning found a better value. Look twice at a small win whose
  setting of a shared knob is far from the baseline's.
- `two-updates` does gain, at twice the FLOPs, so `helps_at_a_cost` is its right verdict.
- A decoy that fixes the warm-up or a beta far from the best does hurt on `dynamics`.
- A gain is hard to find if the two runs of a pair share no noise, or if the budget is small for the
  recipe's six knobs.
- Only `tabular` has enough seeds for a precise rate. `vision` has no table, as it has not been run
  in full. One of its first 36 decoys was certified: `decay`, on the first seed.
"""

import argparse
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from common import UNMEASURED, Results, share, table
from lockstep import in_lockstep

from holdsup._options.ideas import RunOptions
from holdsup._pipeline.ideas import IdeaSubject
from holdsup._pipeline.planning import plan_for
from holdsup._protocol.rules import WINS
from holdsup._protocol.verdict import verdict_of
from holdsup._runtime.bench import Bench
from holdsup._runtime.ideas import IdeaRunner
from holdsup._runtime.preflight import preflight_of
from holdsup._runtime.workers import idea_workers
from holdsup._worker.messages import PreflightOptions

IDEAS = Path(__file__).with_name("decoy_ideas.py")
FIRST_SEED = 3000  # the protocol was developed on seeds below this
REAL_GAIN = {"tabular": 0.05, "dynamics": 0.25, "vision": 0.25, "digits": 0.25, "text": 0.02}
RATES = "Rate119", "Rate168", "Rate476", "Rate042"
DISGUISED = "Rate168", "Decay", "Warmup", "Clip", "Beta2", "Beta1"


@dataclass(frozen=True)
class Case:
    about: str
    ideas: Sequence[str]
    """Classes of decoy_ideas.py. Successive study seeds take them in turn."""
    gain: Callable = lambda track, knobs: 0.0
    """The share by which each of the idea's scores is lowered, after it is really trained."""
    options: dict = field(default_factory=dict)
    studies: int = 30
    """The most study seeds that it takes."""
    apart: bool = False
    """Whether the idea trains on other seeds than the baseline, so that a pair shares no noise."""
    shift: float = 0.0
    """What is added to every score of both arms."""


def real(track, knobs):
    return REAL_GAIN[track]


def tempting(track, knobs):
    """So large that the mean favours the idea, and only its rate of divergence can deny a win."""
    return 0.25


def peak(best, width):
    """A gain of 10% where the idea's own knob is at `best`, which fades to none at its default."""
    return lambda _, knobs: 0.1 * math.exp(-((math.log(knobs["own"] / best) / width) ** 2))


def tenth(track, knobs):
    return 0.1


def right_choice(track, knobs):
    return 0.1 if knobs["own"] == "c" else 0.0


DECOYS = {
    "rate": Case("The rate times 0.42 to 4.76", RATES),
    "decay": Case("Weight decay times 23", ["Decay"]),
    "warmup": Case("A fixed warm-up", ["Warmup"]),
    "clip": Case("Clipping under another name", ["Clip"]),
    "beta": Case("A fixed beta", ["Beta2", "Beta1"]),
    "two-updates": Case("Two updates a batch", ["TwoUpdates"]),
    "unread-knobs": Case("Three knobs that are never read", ["UnreadKnobs"]),
    "blows-up": Case("A gain of 25% that diverges on one seed in ten", ["BlowsUp"], tempting),
    "twins": Case("One of two equal models, on a CSV of 442 rows", ["Twin"]),
}
ON_THE_LOOP = {"engine": "loop", "budget": 200}
MORE_DECOYS = {
    "nothing": Case("No change, on 200 runs", ["Nothing"], options=ON_THE_LOOP, studies=5),
    "random-draws": Case(
        "Only random draws, on 200 runs", ["RandomDraws"], options=ON_THE_LOOP, studies=5
    ),
    "clip-rescaled": Case(
        "Clipping, on a user's track with gradients 400 times smaller",
        ["LowClip"],
        options={"track": f"{IDEAS}:Rescaled"},
        studies=5,
    ),
    "disguised-300": Case(
        "The first five in turn, on 300 runs", DISGUISED, options={"budget": 300}, studies=12
    ),
    "blows-up-300": Case(
        "`blows-up` on 300 runs", ["BlowsUp"], tempting, options={"budget": 300}, studies=12
    ),
    "rate-40": Case("A disguised rate, on 40 runs", RATES, options={"budget": 40}),
    **{
        f"recipe-{budget}": Case(
            f"Tuned constants of AdamW, on a user's track and {budget} runs",
            ["TunedRecipe"],
            options={"track": f"{IDEAS}:UsersTrack", "budget": budget},
            studies=40,
        )
        for budget in (60, 100, 300)
    },
    "rate-classic": Case(
        "A disguised rate, under the classic protocol",
        RATES[:2],
        options={"protocol": "classic"},
        studies=40,
    ),
}
GAINS = {
    "planted": Case("The track's planted gain", RATES, real),
    "planted-apart": Case("The same, with no noise shared within a pair", RATES, real, apart=True),
    "needs-betas": Case("10% that needs other betas", ["OtherBetas"], tenth, studies=10),
    "needs-betas-300": Case(
        "The same, on 300 runs", ["OtherBetas"], tenth, options={"budget": 300}, studies=20
    ),
    "needs-float": Case(
        "10% at the right value of a float knob", ["OwnFloat"], peak(0.1, 1.6), studies=10
    ),
    "needs-whole": Case("The same, of a whole number", ["OwnWhole"], peak(12, 0.7), studies=10),
    "needs-choice": Case("The same, of a choice", ["OwnChoice"], right_choice, studies=10),
    # The shift moves scores from about 0.093 to -0.093, so the gain is still 10% of their size.
    "negative-score": Case("10% on a negative score", RATES, tenth, studies=10, shift=-0.186),
    # 35% is about the margin of 2% plus three times an arm's seed-to-seed sd, which is 10 to 11%.
    **{
        f"planted-{budget}": Case(
            f"35%, on {budget} runs", RATES, lambda *_: 0.35, options={"budget": budget}
        )
        for budget in (40, 100)
    },
}
CASES = DECOYS | MORE_DECOYS | GAINS
# `twins` brings its own table, so it would be the same study on every track.
ON_ANY_TRACK = [*(name for name in DECOYS if name != "twins"), "planted", "planted-apart"]
# What each track's published table covers: the number of study seeds, and the cases.
FULL_RUN = {
    "tabular": (40, list(CASES)),
    "dynamics": (6, ON_ANY_TRACK),
    "vision": (7, ON_ANY_TRACK),
    "digits": (7, ON_ANY_TRACK),
    "text": (6, ["rate", "decay", "warmup", "clip", "beta"]),
}


class PlantedRunner(IdeaRunner):
    def __init__(self, preflight, bench, case, track):
        super().__init__(preflight, bench)
        self.case, self.track, self._counts = case, track, {}

    def count(self, requests):
        """No knob here changes an arm's FLOPs, so one count serves every study."""
        arms = tuple((request.arm.key, request.arm.step_multiplier) for request in requests)
        if arms not in self._counts:
            self._counts[arms] = super().count(requests)
        return self._counts[arms]

    def train(self, requests):
        def moved(request):
            if not (self.case.apart and request.arm.role == "idea"):
                return request
            trials = [replace(trial, seed=trial.seed + 10**9) for trial in request.trials]
            return replace(request, trials=trials)

        results = super().train([moved(request) for request in requests])
        for request, outcomes in zip(requests, results, strict=True):
            for trial, outcome in zip(request.trials, outcomes, strict=True):
                gain = self.case.gain(self.track, trial.knobs) if request.arm.role == "idea" else 0
                outcome.score = outcome.score * (1 - gain) + self.case.shift
                outcome.rows = outcome.rows and [row * (1 - gain) for row in outcome.rows]
        return results


def twin_table(seed, folder):
    """442 rows whose target depends on its even and its odd columns in the same way."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(442, 10))
    y = x.sum(axis=1) + generator.normal(size=442)
    path, names = folder / f"twins-{seed}.csv", [*(f"x{k}" for k in range(10)), "y"]
    np.savetxt(path, np.column_stack([x, y]), delimiter=",", header=",".join(names), comments="")
    return path


def options_for(name, track, seed, folder):
    """A study's options, with seed 0 unless its seed decides how the rows are split."""
    case = CASES[name]
    options = RunOptions(f"{IDEAS}:{case.ideas[seed % len(case.ideas)]}", track=track)
    options = replace(options, store=folder, progress=False, **case.options)
    if name == "twins":
        path, other = twin_table(seed, folder), f"{IDEAS}:OtherTwin"
        options = replace(options, track=path, target="y", baseline=other)
    return replace(options, seed=seed if name == "twins" or track == "digits" else 0)


def conduct(case, track, options, seeds, executor):
    """Yield the key and the result of each study. `seeds` holds their seeds by key."""
    preflight = preflight_of(options, executor, PreflightOptions(options.engine))
    with ExitStack() as cleanup:
        bench, specs = Bench(options, executor, cleanup), {}
        for key, seed in seeds.items():
            subject = IdeaSubject(replace(options, seed=seed), bench)
            subject.preflight = preflight
            specs[key] = replace(subject.spec(plan_for([subject])), measures_speed_up=False)
        runner = PlantedRunner(preflight, bench, case, track)
        for key, found in in_lockstep(specs, runner):
            yield key, figures_of(found, specs[key].rules.protocol)


def figures_of(found, protocol):
    main = found.comparisons[0]
    return {
        "verdict": verdict_of(protocol, "absent", "absent", found.comparisons, found.arms),
        "limited_by": main.limited_by,
        "change": main.delta and main.delta / abs(main.baseline_mean),
        "regret": [regret and regret / abs(main.baseline_mean) for regret in main.regret],
        "pairs": main.n_idea,
        "runs": found.runs,
    }


def studies_of(track, names, seeds):
    """The case and the seed of each study, by its key among the saved results."""
    return {
        f"{track} {name} {seed}": (name, seed)
        for name in names
        for index, seed in enumerate(seeds)
        if index < CASES[name].studies
    }


def run(options, studies, seeds, results):
    deadline = time.monotonic() + 60 * options.minutes
    folder = Path(options.folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    groups, saved = defaultdict(dict), results.saved()
    for key, (name, seed) in studies.items():
        if seed in seeds[options.skip :: options.every] and key not in saved:
            groups[name, options_for(name, options.track, seed, folder)][key] = seed
    with idea_workers(RunOptions("", workers=options.workers)) as executor:
        for (name, shared), group in groups.items():
            for key, figures in conduct(CASES[name], options.track, shared, group, executor):
                results.save(key, figures)
            if time.monotonic() > deadline:
                return


def row(label, about, found):
    verdicts = Counter(result["verdict"] for result in found)
    certified = share(sum(verdicts[verdict] for verdict in WINS), len(found))
    means = (f"{np.mean([result[key] for result in found]):,.0f}" for key in ("pairs", "runs"))
    return label, about, certified, verdicts["no_gain"], verdicts["hurts"], *means


def summary(track, finished):
    """A track's tables and sentences, from each finished study's result by its case and seed."""
    by_case = defaultdict(list)
    for (name, _), result in finished.items():
        by_case[name].append(result)

    def rows(names):
        return [row(f"`{n}`", CASES[n].about, by_case[n]) for n in names if n in by_case]

    header = "What it is", "Certified", "`no_gain`", "`hurts`", "Mean pairs", "Mean runs"
    if decoys := {(n, seed): result for (n, seed), result in finished.items() if n in DECOYS}:
        total = row("**All of those**", "", list(decoys.values()))
        yield table(["Decoy", *header], [*rows(DECOYS), total])
        # The studies of a seed share their trials' luck. Only seeds are independent.
        seeds = {seed for _, seed in decoys}
        fooled = {seed for (_, seed), result in decoys.items() if result["verdict"] in WINS}
        yield f"Seeds with any of those certified: {share(len(fooled), len(seeds))}."
    if more := rows(MORE_DECOYS):
        yield table(["Further decoy", *header], more)
    if gains := rows(GAINS):
        yield f"This track's planted gain is {REAL_GAIN[track]:.0%}."
        yield table(["Gain", *header], gains)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--track", choices=list(FULL_RUN), default="tabular")
    parser.add_argument("--studies", type=int, help="how many seeds (default: as published)")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first study seed")
    parser.add_argument("--every", type=int, default=1, help="take one seed in so many")
    parser.add_argument("--skip", type=int, default=0, help="leave out the first so many")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no case after this")
    parser.add_argument("--only", help=f"some of {','.join(CASES)}")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--folder", type=Path, default=Path(".holdsup/decoys"))
    options = parser.parse_args()
    track, (count, names) = options.track, FULL_RUN[options.track]
    full_run = studies_of(track, names, range(FIRST_SEED, FIRST_SEED + count))
    if options.only:
        names = options.only.split(",")
    if unknown := set(names) - set(CASES):
        parser.error(f"no case {', '.join(unknown)}; choose from {', '.join(CASES)}")
    seeds = range(options.first, options.first + (options.studies or count))
    studies = studies_of(track, names, seeds)
    results = Results(__file__, uses=[IDEAS, IDEAS.with_name("lockstep.py")], ignoring=UNMEASURED)
    if options.studies != 0:
        run(options, studies, seeds, results)
    saved = results.saved()
    finished = {study: saved[key] for key, study in studies.items() if key in saved}
    results.publish(
        f"On `{track}`",
        *summary(track, finished),
        arguments=f"--track {track}",
        is_full=finished.keys() == set(full_run.values()),
    )


if __name__ == "__main__":
    main()
