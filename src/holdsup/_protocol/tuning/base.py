"""What every tuner shares: an arm's trials and its chosen setting. Also the simplest tuner."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from holdsup._api.knob import Value, defaults
from holdsup._protocol.scores import Scores, divergences, finite_mean
from holdsup._protocol.trial import ArmSpec, Purpose, StudySpec, Trial, Work, ask, together
from holdsup._protocol.tuning.log import Log, Run
from holdsup._protocol.tuning.probes import Round
from holdsup._protocol.tuning.space import Knobs, Space
from holdsup._report import ReportWarning, Setting, Tuning
from holdsup._stats import Floats

STABILITY_SEED = 4000
"""The first of the seeds that test a win. It lies beyond any seed that a tuner uses."""
SURE = 0.95
"""A regret is reported as this quantile."""

_MOST_REPORTED = 64  # A report lists at most this many settings. The store keeps every trial.
# A round of this many trials or more is requested in two halves, to keep two cores busy.
_TWO_STACKS = 96


def rank(scores: Scores, higher_is_better: bool) -> tuple[int, float]:
    """A sort key that puts the best setting first: fewer divergences, then the better mean."""
    mean = float(np.nan_to_num(finite_mean(scores)))
    return divergences(scores), -mean if higher_is_better else mean


def sample(count: int) -> list[int]:
    """Evenly spaced indices into `count` items, as many as a report has room for."""
    return [round(x) for x in np.linspace(0, count - 1, min(count, _MOST_REPORTED))]


class Tuner:
    """As it stands, the tuner of an arm that has no knob."""

    def __init__(self, arm: ArmSpec, spec: StudySpec) -> None:
        self.arm, self.spec = arm, spec
        self.chosen: Knobs = defaults(arm.knobs)
        self.log = Log(Space({}, read=()))
        self.inertia = 0.0
        """By how much another setting must be better, to be worth racing anew."""
        self.sign = -1 if spec.tuning_higher_is_better else 1
        """A score times this is a loss."""

    def scores(self, wanted: Round) -> Work[list[float]]:
        rules = self.spec.rules
        purpose: Purpose = "evaluation" if rules.protocol.tunes_on == "test" else "tuning"
        trials = [Trial(knobs, rules.first_tuning_seed + seed, purpose) for knobs, seed in wanted]
        half = len(trials) // 2 if len(trials) >= _TWO_STACKS else 0
        parts = yield from together(ask(self.arm, trials[:half]), ask(self.arm, trials[half:]))
        return [o.score if math.isfinite(o.score) else math.nan for part in parts for o in part]

    def attempt(self, wanted: Round) -> Work[None]:
        """Run a round of tuning, and learn from it."""
        scores = yield from self.scores(wanted)
        self.learn([Run(*each, self.sign * x) for each, x in zip(wanted, scores, strict=True)])

    def tune(self, most_runs: int) -> Work[None]:
        """Tune with no race to say when it is enough: until the regret is within the margin."""
        self.update()
        while spare := most_runs - len(self.log):
            round_ = self.owed() or (self.proposal() if self.regret() > self.margin() else [])
            if not round_:
                return
            yield from self.attempt(round_[:spare])

    def learn(self, runs: list[Run]) -> None:
        self.log.add(runs)

    def update(self) -> None:
        """Take in what the baseline's tuner has found since."""

    def owed(self) -> Round:
        """The next of the runs that must come before any race."""
        return []

    def owed_before_losing(self, rise: float) -> Round:
        """The next runs that follow each knob, on both sides, until the loss rises so much."""
        return []

    def proposal(self) -> Round:
        """The runs that should lower the regret most."""
        return []

    def note_failures(self, losses: Floats, first_seed: int) -> bool:
        """Learn of the chosen setting's runs outside tuning. Returns whether one failed anew."""
        return False

    def is_copy(self) -> bool:
        """Whether the arm scores exactly as the baseline, at every setting."""
        return False

    def score(self) -> float | None:
        """The tuning score that the chosen setting is expected to reach."""
        return None

    def margin(self) -> float:
        """The study's margin, in the units of the tuning score."""
        return 0.0

    def noise(self) -> float:
        """The standard deviation of a run, apart from its seed's level."""
        return 0.0

    def regrets(self) -> Floats:
        """Draws of how much better the best setting is than the chosen one."""
        return np.zeros(1)

    def regret(self) -> float:
        return float(np.quantile(self.regrets(), SURE))

    def shared_regret(self) -> float:
        """The part of the regret that would not change the gap, as the baseline would gain too."""
        return 0.0

    def lead(self) -> Floats | None:
        """Draws of how much better the arm is than the baseline, if tuning has shown that."""
        return None

    def gain_over(self, setting: Knobs) -> float:
        """How much better the chosen setting is expected to be than this one."""
        return 0.0

    def warnings(self) -> Iterator[ReportWarning]:
        yield from ()

    def summary(self) -> Tuning | None:
        if not self.arm.knobs:
            return None
        seeds = max(
            (run.seed + 1 for run in self.log.runs if 0 <= run.seed < STABILITY_SEED), default=0
        )
        return Tuning(trials=len(self.log), seeds=seeds)

    def settings(self) -> list[Setting]:
        scores: dict[tuple[Value, ...], list[float]] = {}
        for knobs, _, loss in self.log.runs:
            scores.setdefault(tuple(knobs.values()), []).append(self.sign * loss)
        every = list(scores.items())
        return [
            Setting(
                knobs=dict(zip(self.chosen, values, strict=True)),
                scores=list(s),
                mean=finite_mean(s),
            )
            for values, s in (every[index] for index in sample(len(every)))
        ]


class GridTuner(Tuner):
    """A few learning rates and no weight decay, with the other knobs at their defaults."""

    def owed(self) -> Round:
        if self.log:
            return []
        fixed = {"lr": self.spec.grid_rates, "weight_decay": [0.0]}
        grid = product(*(fixed.get(name, [value]) for name, value in self.chosen.items()))
        settings = [dict(zip(self.chosen, values, strict=True)) for values in grid]
        return list(product(settings, range(self.spec.rules.protocol.ranking_seeds)))

    def learn(self, runs: list[Run]) -> None:
        super().learn(runs)
        higher = self.spec.tuning_higher_is_better
        self.chosen = min(self.settings(), key=lambda s: rank(s.scores, higher)).knobs
