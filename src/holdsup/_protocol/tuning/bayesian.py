"""The fair tuner. It offers one round at a time, and the race decides whose turn it is."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from holdsup._protocol.trial import ArmSpec, StudySpec
from holdsup._protocol.tuning import likeness, summary
from holdsup._protocol.tuning.base import STABILITY_SEED, SURE, Tuner
from holdsup._protocol.tuning.choice import better_setting
from holdsup._protocol.tuning.heights import Heights
from holdsup._protocol.tuning.log import Log, Run
from holdsup._protocol.tuning.model import Fit, Runs
from holdsup._protocol.tuning.outlook import Outlook
from holdsup._protocol.tuning.posterior import Sampler, discounts
from holdsup._protocol.tuning.probes import Probes, Round
from holdsup._protocol.tuning.space import Knobs, Space
from holdsup._report import ReportWarning, Tuning
from holdsup._stats import Floats

_RUNS_A_KNOB = 10  # With so many, the model is trusted to choose a setting that was never run.
_STACKS = 4  # A round has at most this many values of the knobs that a stack must share.
_MOST_RUNS = 8000
# The baseline learns from an idea only once that has so many runs. Until then its tuning is the
# same for every idea, and so comes from the store.
_SHARED_START = 64
# A real loss has kinks that are finer than the model. The reported regret allows this share of the
# margin for them, and less once more than so many runs have had the chance to find them.
_UNSEEN_REGRET, _UNSEEN_RUNS = 0.6, 50


class BayesianTuner(Tuner):
    """Every arm but the baseline starts from the baseline's setting, and learns from its runs.

    In a long study, the baseline learns from the idea's runs too.
    """

    def __init__(self, arm: ArmSpec, spec: StudySpec, baseline: "BayesianTuner | None") -> None:
        super().__init__(arm, spec)
        self._baseline, names = baseline, list(arm.knobs)
        # A name alone may be a coincidence, so a shared knob also has the same range.
        self._shared = [n for n in names if baseline and baseline.arm.knobs.get(n) == arm.knobs[n]]
        own = [n for n in names[1:] if n not in (*self._shared, *arm.recipe_knobs)]
        self._space = Space(arm.knobs, read=names, novel=own if baseline else ())
        margin = spec.rules.margin
        self.log = Log(self._space, (0 if margin.relative else margin.size / 100) or math.inf)
        self._probes = Probes(self._space, self.log)
        self._random = np.random.default_rng([spec.rules.seed, bool(baseline)])
        self._sampler = Sampler(self._random)
        self._proposed = 0
        self._known: object = None
        self._fit: Fit | None = None
        self._outlook: Outlook | None = None
        self._idea: BayesianTuner | None = None
        if baseline and arm.role == "idea":
            baseline._idea = self

    # What to run

    def owed(self) -> Round:
        """The rate is followed until the loss rises, and each new knob is tried on both sides."""
        probes, chosen, baseline = self._probes, self.chosen, self._baseline
        if not self.log:
            return [(chosen, baseline.log.anchor(baseline.chosen) if baseline else 0)]
        if round_ := probes.of_barren_seeds(chosen):
            return round_
        if self._is_like_baseline():
            return self._to_tell_from_baseline()
        # An idea that ties so far may differ further out, so these runs go there for it to repeat.
        if self._fit is None or (self._idea and self._idea._is_like_baseline()):
            return self._all_probes(0)
        rate, *others = self.arm.knobs
        others = list(self._space.novel) if baseline else others
        return probes.around(chosen, [rate], 0)[:1] or probes.around(chosen, others, -math.inf)

    def owed_before_losing(self, rise: float) -> Round:
        if self._is_like_baseline():
            return []
        return (
            self._all_probes(rise)
            or self._probes.towards_a_cliff(self.chosen, 2 * max(rise, 0) + 2 * self.margin())
            or self._at_the_ideas_constants()
        )

    def _all_probes(self, rise: float) -> Round:
        rise = rate_rise = max(rise, self.margin() / 2)
        if len(self.log.by_seed) > 2:  # Now the noise is known, and must not pass for a rise.
            rate_rise = max(rise, 4 * self.noise())
        return self._probes.of_all_knobs(self.chosen, rise, rate_rise) or self._behind_switches()

    def _behind_switches(self) -> Round:
        unread = (name for name in self.arm.knobs if name not in self._space.read)
        return self._probes.behind_switches(self._space.novel, unread)

    def _at_the_ideas_constants(self) -> Round:
        """An idea's optimizer may fix good betas or decay. Its rivals get to try them too."""
        fixed = {
            name: min(max(self.spec.idea.hard_coded[name], knob.low), knob.high)
            for name, knob in self.arm.knobs.items()
            if self.arm.role != "idea"
            and name in self.spec.idea.hard_coded
            and knob.low is not None
            and knob.high is not None
        }
        if any(fixed.items() <= run.knobs.items() for run in self.log.runs):
            return []
        return [({**self.chosen, **fixed}, self.log.anchor(self.chosen))]

    def _is_like_baseline(self) -> bool:
        return self._baseline is not None and likeness.scores_alike(self.log, self._baseline.log)

    def _to_tell_from_baseline(self) -> Round:
        assert self._baseline
        theirs = self._baseline.log, self._baseline._space
        own_knobs = self._probes.around(self.chosen, self._space.novel, 0)
        return own_knobs or likeness.replays(self.log, self.chosen, *theirs)

    def is_copy(self) -> bool:
        return self._is_like_baseline() and not self._to_tell_from_baseline()

    def proposal(self) -> Round:
        """Rounds grow with the runs so far, and so fill stacks where runs are cheap."""
        runs = len(self.log)
        if self._outlook is None or runs >= _MOST_RUNS or self._is_like_baseline():
            return []
        if round_ := self._all_probes(0):
            return round_
        size = 1 + max(runs // 12, (runs - 36) // 3)
        settings = [self._space.setting(x, self.chosen) for x in self._outlook.proposals(size)]
        for index, setting in enumerate(settings):
            setting |= {name: settings[index % _STACKS][name] for name in self.arm.shared_knobs}
        while len(round_) < size:
            for index in self._random.permutation(len(settings))[: size - len(round_)]:
                each = settings[index], self._next_seed()
                while self.log.has(*each) or each in round_[-8:]:
                    each = settings[index], self._next_seed()
                round_.append(each)
        return round_

    def _next_seed(self) -> int:
        """Four runs share a seed at first, and later eight."""
        self._proposed += 1
        return 1 + min((self._proposed - 1) // 4, 4 + self._proposed // 8)

    # Learning

    def learn(self, runs: list[Run]) -> None:
        super().learn(runs)
        self._probes.note(runs)
        self.update()

    def note_failures(self, losses: Floats, first_seed: int) -> bool:
        barren = self.log.barren_seeds()
        if self._fit is None or len(barren) > 1:  # Then it fails on some seeds at any setting.
            return False
        best = np.nanmin(self.log.losses)
        sound = self._fit.heights.are_sound(np.append(best, np.maximum(losses, best)))[1:]
        for seed in (first_seed + np.flatnonzero(~sound)).tolist():
            if seed not in barren and not self.log.has(self.chosen, seed):
                self.learn([Run(self.chosen, seed, math.nan)])
                return True
        return False

    def update(self) -> None:
        baseline = self._baseline
        if not self.log:
            inherited = {name: baseline.chosen[name] for name in self._shared} if baseline else {}
            self.chosen = {**self.chosen, **inherited, **self.arm.start}
            return
        if baseline and self._is_like_baseline():
            self.chosen = {**self.chosen, **baseline.chosen}
        # A few more runs of the other arm are not worth a new fit.
        other = self._other()
        their_runs = int(2 * math.log2(len(other.log))) if other else 0
        known = len(self.log), baseline and baseline.chosen, their_runs
        if known == self._known:
            return
        self._known, unread = known, self._probes.unread(self.chosen)
        self._space = replace(self._space, read=[n for n in self.arm.knobs if n not in unread])
        if np.isnan(self.log.losses).all():
            return
        arms = [self._runs(), *([other._runs()] if other else [])]
        heights = Heights([arm.losses for arm in arms], self.margin())
        self.log.sound = heights.are_sound(self.log.losses)
        self._fit = Fit(arms, heights, self._sampler)
        self.log.sound &= ~self._fit.are_far_above(self.log.places, self.log.losses)
        self._outlook = self._outlook_for(self._fit)
        if not self._is_like_baseline() and (better := self._choice(self._fit, self._outlook)):
            self.chosen = better
            self._outlook = self._outlook_for(self._fit)

    def _other(self) -> "BayesianTuner | None":
        """The arm whose runs this one learns from too."""
        other, idea = self._baseline, self._idea
        if idea and len(idea.log) > _SHARED_START and not idea._is_like_baseline():
            other = idea
        return other if other and other._fit else None

    def _outlook_for(self, fit: Fit) -> Outlook:
        return Outlook(
            fit, self._space, self.log, self._space.places([self.chosen])[0], self._random
        )

    def _runs(self) -> Runs:
        """A run that varied only unread knobs is left out: it would pass for a lack of noise."""
        log, (here,) = self.log, self._space.places([self.chosen])
        keys = np.column_stack([log.seeds, self._space.points(log.places, here)])
        rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        places, weights = log.places[rows], np.ones(len(rows))
        if self._fit:
            excess = np.maximum(self._fit.mean_at(places) - self._fit.mean_at(here[None]), 0)
            weights = discounts(excess, self._fit.noise, len(log))
        return Runs(self._space, here, places, log.seeds[rows], log.losses[rows], weights)

    def _choice(self, fit: Fit, outlook: Outlook) -> Knobs | None:
        baseline, own = self._baseline, (self._space.rate, *self.arm.start)
        inherited = {n: baseline.chosen[n] for n in self._shared if baseline and n not in own}
        runs = len(self.log) + (len(baseline.log) if baseline else 0)
        return better_setting(
            *(self.chosen, fit, outlook, self._space, self.log),
            inherited=inherited,
            inertia=self.inertia,
            may_be_untried=runs > _RUNS_A_KNOB * len(self._space.read),
        )

    # What is known

    def score(self) -> float | None:
        fit = self._fit
        return summary.score_at(fit, self._space, self.chosen, self.sign) if fit else None

    def margin(self) -> float:
        best = float(np.nan_to_num(np.fmin.reduce(self.log.losses, initial=np.nan)))
        margin = self.spec.rules.margin
        return margin.at(best) if margin.relative or self.spec.tunes_on_metric else abs(best) / 100

    def noise(self) -> float:
        return self._fit.noise * self._fit.heights.size if self._fit else 0.0

    def regrets(self) -> Floats:
        if self._baseline and self._is_like_baseline():
            return self._baseline.regrets()
        return self._outlook.regrets if self._outlook else np.zeros(1)

    def shared_regret(self) -> float:
        baseline, fit, outlook = self._baseline, self._fit, self._outlook
        if not (baseline and baseline._outlook and fit and outlook) or self._is_like_baseline():
            return 0.0
        moved, gains = fit.moves_of_the_other(outlook.best_places)
        gains *= baseline._outlook.is_before_cliffs(moved)
        own = max(float(np.quantile(outlook.regrets - gains, SURE)), 0)
        return min(self.regret() - own, baseline.regret())

    def gain_over(self, setting: Knobs) -> float:
        if self._fit is None:
            return 0.0
        old, new = (summary.score_at(self._fit, self._space, x, 1) for x in (setting, self.chosen))
        return old - new

    def lead(self) -> Floats | None:
        fit, baseline = self._fit, self._baseline
        if baseline is None:
            return np.zeros(1)
        if fit is None or baseline._fit is None:
            return None
        theirs = fit.at(baseline._space.places([baseline.chosen]), arm=1)
        own = fit.at(self._space.places([self.chosen]))
        return np.ravel(fit.heights.losses(theirs) - fit.heights.losses(own))

    def summary(self) -> Tuning | None:
        tuning, log, space = super().summary(), self.log, self._space
        assert tuning
        tuning.untuned = self._untuned()
        tuning.unread = [name for name in space.knobs if name not in space.read]
        if baseline := self._baseline:
            kept = (name for name in self._shared if self.chosen[name] == baseline.chosen[name])
            tuning.inherited = [name for name in kept if name in space.read]
        tuning.lost_seeds = self._lost_seeds()
        if not log or self._is_rate_cut_off():
            tuning.regret = None
        else:
            unseen = _UNSEEN_REGRET * self.margin() * min(1, math.sqrt(_UNSEEN_RUNS / len(log)))
            tuning.regret = math.hypot(self.regret(), unseen)
            own = math.hypot(self.regret() - self.shared_regret(), unseen)
            tuning.shared_regret = tuning.regret - own
        if fit := self._fit:
            tuning.score = self.score()
            tuning.stable_seeds = summary.seeds_finished_near(space, log, self.chosen)
            tuning.curves = list(summary.curves(fit, space, log, self.chosen, self.sign))
            matter = summary.knobs_that_matter(fit, space, self.chosen)
            tuning.gains_from = [name for name in matter if name in self.arm.recipe_knobs]
        return tuning

    def _untuned(self) -> list[str]:
        columns = zip(self.arm.knobs, self.log.places.T, strict=True)
        return [name for name, places in columns if len(set(places)) < 2]

    def _lost_seeds(self) -> list[int]:
        """The tuning seeds on which every run diverged, though one had no higher a rate."""
        log, rate = self.log, self._space.places([self.chosen])[0, 0]
        lost = set(log.seeds[log.places[:, 0] <= rate]) - set(log.seeds[~np.isnan(log.losses)])
        return sorted(int(seed) for seed in lost if 0 <= seed < STABILITY_SEED)

    def _is_at_edge(self, name: str) -> bool:
        """Zero is a natural end of a range, and no edge."""
        knob, value = self.arm.knobs[name], self.chosen[name]
        return name in self._space.read and value in (knob.low, knob.high) and bool(value)

    def _is_rate_cut_off(self) -> bool:
        rate = self._space.rate
        is_a_rate = rate == "lr" or rate not in self.arm.recipe_knobs
        return is_a_rate and not self.arm.knobs[rate].is_whole and self._is_at_edge(rate)

    def warnings(self) -> Iterator[ReportWarning]:
        for name, value in self.chosen.items():
            if name in self.arm.recipe_knobs and name != "lr":
                continue
            if name not in self._space.read and name not in self.arm.recipe_knobs:
                message = (
                    f"{self.arm.name} scored the same for every {name}. Is it read at this setting?"
                )
                yield ReportWarning(code="knob_unused", message=message)
            elif self._is_at_edge(name) and name not in self._untuned():
                edge = f"{self.arm.name} did best at {name}={value}, the edge of that knob's range."
                yield ReportWarning(
                    code="knob_at_edge", message=f"{edge} A better value may lie beyond."
                )
