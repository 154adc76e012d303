"""The idea against one rival: rounds of tuning and looks at fresh pairs, until a verdict is clear.

No choice here depends on the runs that are left, except when to stop. So a larger budget repeats a
smaller one's runs, and goes on from there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from holdsup import _stats as stats
from holdsup._protocol.arm import ArmState
from holdsup._protocol.budget import stable_seeds
from holdsup._protocol.interim import Interim, Waiting, best_setting, measured_gap, suggested_gap
from holdsup._protocol.judge import (
    CLEAR_SURPLUS,
    Question,
    gain_of,
    is_met,
    lead_of,
    surplus_divergences,
)
from holdsup._protocol.metering import MeteredRunner
from holdsup._protocol.rules import FEWEST_SEEDS, NORMAL_BELOW, SIGNATURE_SEEDS
from holdsup._protocol.scores import as_array
from holdsup._protocol.sequential import AGAINST_THE_BASELINE, SequentialTest
from holdsup._protocol.trial import Criterion, Outcome, StudySpec, Work, together
from holdsup._protocol.tuning.base import STABILITY_SEED
from holdsup._protocol.turns import Turn, Turns, lead_before_a_race, lead_since
from holdsup._protocol.verdict import may_fail_more
from holdsup._report import Arm, CheckResult, Comparison, Role, main_of

_ROUNDING = 1e-6
_OFFSET_ERROR = 0.1  # of an arm's score
_PRECISION = 1 / 6  # of an effect whose size is wanted
_SIZING = 8  # Finding that size may take so many times the runs of the verdict.
# Near the margin, the model's lead could keep tuning going for ever. A race measures it better.
_FIRST_LOOK_BY = 1000  # runs of tuning
_RUNS_A_PAIR = 24  # A look has a pair for every so many runs of tuning, which fills its stacks.
_PAIRS_FOR_FAILURES = 16  # A win goes on to so many pairs while the idea seems to fail more often.


@dataclass(frozen=True)
class Standing:
    """A look at the scores, and the arms as they were then."""

    comparisons: Sequence[Comparison]
    """One for each of the study's criteria."""
    rival: Arm
    idea: Arm
    signature: Sequence[CheckResult]

    @property
    def comparison(self) -> Comparison:
        """Of the score that tuning serves."""
        return self.comparisons[0]

    @property
    def wins(self) -> bool:
        return any(c.role == "main" and is_met(c) for c in self.comparisons)


class Race:
    def __init__(
        self, idea: ArmState, rival: ArmState, role: Role, spec: StudySpec, runner: MeteredRunner
    ) -> None:
        self._idea, self._rival, self._role = idea, rival, role
        self._spec, self._runner, self._is_main = spec, runner, role in AGAINST_THE_BASELINE
        self._arms = rival, idea
        self._races: list[tuple[bool, object]] = []
        self._last: Standing | None = None
        self._is_stale = False
        """Whether tuning has gone on since the last look."""
        self._decided: Standing | None = None
        """A verdict after which the race went on to learn more. Only tuning can upset it."""
        self._patience = 0
        """The runs after which the race settles for that verdict."""

    def run(self, limit: int) -> Standing:
        """Go on until the effect is decided, or the study has taken `limit` runs."""
        looks = self._spec.rules.looks
        closing = min(max((limit - self._runner.runs) // _RUNS_A_PAIR, looks[0]), looks[-1])
        while self._step(min(limit, self._patience) if self._decided else limit, closing):
            pass
        if self._last is None:
            self._evaluate(closing)
            return self._standing(closing, decides=False)
        if self._decided and self._last.comparison.effect == "inconclusive":
            return self._decided
        return self._last

    def tell(self, waiting: Waiting, look: Standing | None, tuned: str | None = None) -> None:
        """Say how the race stands. Before the first look, only tuning says anything of the gap."""
        spec, rival, idea = self._spec, self._rival.tuner, self._idea.tuner
        main = next(each for each in spec.criteria if each.role == "main")
        gap = None
        if look:
            has_moved = (look.rival.knobs, look.idea.knobs) != (rival.chosen, idea.chosen)
            gap = measured_gap(main_of(look.comparisons) or look.comparison, has_moved)
        elif main.name == spec.metric:
            gap = suggested_gap(rival, idea)
        interim = Interim(
            runs=self._runner.runs,
            budget=spec.budget.runs,
            metric=main.name,
            margin=None if self._role == "control" else str(main.margin),
            asks_no_worse=self._is_main and spec.asks_no_worse,
            rival=best_setting(rival),
            idea=best_setting(idea),
            gap=gap,
            waiting_for=waiting,
            being_tuned=tuned,
        )
        self._runner.tell(interim)

    def _step(self, limit: int, closing: int) -> bool:
        """Run one round of tuning, or take one look. Returns whether to go on.

        Until the first look, tuning leaves room for `closing` pairs, which give an estimate.
        """
        spare = limit - self._runner.runs
        if turn := self._turn():
            if self._last is None:
                spare -= self._runs_for(closing)
            if spare > 0:
                self.tell("tuning", self._last, turn.tuner.arm.name)
                self._spend(f"{turn.tuner.arm.role}_tuning", turn.tuner.attempt(turn.round[:spare]))
                self._is_stale = True
            return spare > 0
        done = 0 if self._last is None or self._is_stale else self._last.comparison.n_idea
        pairs = range(self._next_pairs(), max(done, FEWEST_SEEDS - 1), -1)
        affordable = next((n for n in pairs if self._runs_for(n) <= spare), None)
        return affordable is not None and not self._look(affordable, limit)

    def _spend(self, purpose: str, work: Work[object]) -> None:
        self._runner.spend(purpose if self._is_main else "testing_a_win", work)

    def _turn(self) -> Turn | None:
        for arm in self._arms:
            arm.tuner.update()
        for arm in self._arms:
            if round_ := arm.tuner.owed():
                return Turn(arm.tuner, round_)
        is_overdue = self._last is None and self._tuning_runs() >= _FIRST_LOOK_BY
        if is_overdue or (turns := self._turns()) is None:
            return None
        c = self._last.comparison if self._last and not self._is_stale else None
        has_all_pairs = c and c.n_idea == self._spec.rules.looks[-1]
        return turns.next(lacks_only_tuning=bool(has_all_pairs and c and c.limited_by == "tuning"))

    def _turns(self) -> Turns | None:
        rival, idea, last = self._rival.tuner, self._idea.tuner, self._last
        if self._is_copy():
            return None
        if last is None:
            lead = lead_before_a_race(rival, idea)
        else:
            arms = last.rival, last.idea
            lead = lead_since(last.comparison, arms, rival, idea, self._spec.tunes_on_metric)
        if lead is None:
            return None
        bar = margin = max(rival.margin(), idea.margin())
        effect = self._decided.comparison.effect if self._decided else None
        if effect and (effect == "helps") != (lead.mean > margin):
            self._decided = effect = None
        if self._role == "control":
            bar = 0.0
        elif (effect and lead.mean < -margin) or self._asks_no_worse(self._role):
            bar = -margin
        # The verdict comes first, so that a budget which is too small for the size still gets one.
        precision = self._precision(lead.mean, margin) if self._decided else math.inf
        return Turns(rival, idea, lead, margin, bar, self._is_main, precision)

    def _asks_no_worse(self, role: Role) -> bool:
        return role == "guard" or (role == "main" and self._spec.asks_no_worse)

    def _precision(self, lead: float, margin: float) -> float:
        if self._is_main and self._spec.sizes_the_effect:
            return max(margin, _PRECISION * abs(lead))
        return math.inf

    def _is_copy(self) -> bool:
        """Whether the idea has scored exactly as the baseline, in tuning and in the race."""
        pairs = zip(*(arm.evaluation.outcomes for arm in self._arms), strict=False)
        scores = np.reshape([(one.score, other.score) for one, other in pairs], (-1, 2))
        is_tie = np.allclose(scores[:, 0], scores[:, 1], rtol=_ROUNDING, atol=0, equal_nan=True)
        return self._is_main and is_tie and self._idea.tuner.is_copy()

    def _tuning_runs(self) -> int:
        return sum(len(arm.tuner.log) for arm in self._arms)

    def _next_pairs(self) -> int:
        fewest, most = self._spec.rules.looks[0], self._spec.rules.looks[-1]
        if self._is_main and self._idea.arm.has_signature:
            fewest = max(fewest, SIGNATURE_SEEDS)
        pairs = self._last.comparison.n_idea if self._last else 0
        if self._last is None or not self._is_stale:
            pairs = max(pairs + max(1, (pairs - 4) // 4), self._tuning_runs() // _RUNS_A_PAIR)
        return min(max(pairs, fewest), most)

    def _runs_for(self, pairs: int) -> int:
        """An arm whose setting has not changed keeps its runs."""
        return sum(max(pairs - len(arm.evaluation.outcomes), 0) for arm in self._arms)

    def _evaluate(self, pairs: int) -> None:
        rival, idea = self._rival, self._idea
        self.tell("size" if self._decided else "seeds", self._last)
        if self._is_main and idea.arm.has_signature:
            self._spend("race", rival.evaluate(pairs))
            self._spend("race", idea.evaluate(pairs, baseline=rival))
        else:
            self._spend("race", together(rival.evaluate(pairs), idea.evaluate(pairs)))

    def _look(self, pairs: int, limit: int) -> bool:
        """Returns whether the race is over."""
        self._evaluate(pairs)
        self._last, self._is_stale = self._standing(pairs), False
        if self._last.wins:
            self._test_stability(pairs, limit)
        if self._decided and surplus_divergences(self._last.comparison) > surplus_divergences(
            self._decided.comparison
        ):
            self._decided = None
        # Judge this now: news of a failure may move a setting, and with it the arm's runs.
        undecided = self._judged(self._last.rival, self._last.idea, pairs, race=0)
        if self._note_failures(self._last) or ((x := self._turns()) and x.owed_to_the_loser()):
            self._last, self._is_stale = replace(self._last, comparisons=undecided), True
            return False
        # All criteria must be met, so the first that is not ends the race.
        settled = [c for c in self._last.comparisons if _is_settled(c)]
        if len(settled) < len(self._last.comparisons) and all(map(is_met, settled)):
            return False
        arms = self._last.rival, self._last.idea
        if all(map(is_met, settled)) and may_fail_more(arms) and pairs < _PAIRS_FOR_FAILURES:
            return False
        if not self._has_more_to_learn(self._last.comparison):
            return True
        if not self._decided:
            runs = self._runner.runs
            # Sizing stops at half the budget, as checking a win and an ablation need runs too.
            to_size = min(_SIZING * runs, limit // 2) if self._spec.sizes_the_effect else 0
            self._patience = max(2 * runs, to_size)
        self._decided = self._last
        return False

    def _has_more_to_learn(self, c: Comparison) -> bool:
        """Whether `no_gain` may be `hurts`, or the effect's size is wanted and is still rough."""
        if not self._is_main or c.effect == "inconclusive" or c.interval is None:
            return False
        may_hurt = c.effect == "no_gain" and gain_of(c) < -c.margin
        return may_hurt or c.interval[1] - c.interval[0] > 2 * self._precision(gain_of(c), c.margin)

    def _standing(self, pairs: int, decides: bool = True) -> Standing:
        rival, idea = self._rival.summary(), self._idea.summary()
        rival.failures, idea.failures = (self._runner.failures(each.arm) for each in self._arms)
        tunings = [tuning for tuning in (rival.tuning, idea.tuning) if tuning]
        if self._is_copy():  # Whatever more tuning would gain, it would gain for both.
            for tuning in tunings:
                tuning.regret = 0.0
        elif self._idea.tuner.is_copy() and all(x.unread == [*rival.knobs] for x in tunings[:1]):
            for tuning in tunings:  # The tuning score never moves, so it has shown nothing.
                tuning.regret = None
        race = self._race_number(pairs) if decides else 0
        return Standing(self._judged(rival, idea, pairs, race), rival, idea, self._idea.signature())

    def _race_number(self, pairs: int) -> int:
        """Early looks and later ones each have a part of the error rate, so races are counted
        apart for each. A short race then takes nothing from the long one that follows it."""
        is_early = pairs < NORMAL_BELOW
        race = is_early, [arm.tuner.chosen for arm in self._arms]
        if race not in self._races:
            self._races.append(race)
        return [each for each in self._races if each[0] == is_early].index(race) + 1

    def _judged(self, rival: Arm, idea: Arm, pairs: int, race: int) -> list[Comparison]:
        spec, tunings = self._spec, (rival.tuning, idea.tuning)
        runs = [arm.evaluation.outcomes[:pairs] for arm in self._arms]

        def test(criterion: Criterion, role: Role) -> SequentialTest:
            question = Question(
                *(criterion.name, criterion.higher_is_better, rival.name, idea.name),
                asks_no_worse=self._asks_no_worse(role),
            )
            rules = replace(spec.rules, margin=criterion.margin)
            is_tuned = criterion.name == spec.metric
            return SequentialTest(
                question, role, rules, tunings, spec.tunes_on_metric, race, is_tuned
            )

        rows = None
        if spec.rules.protocol.tests_rows:
            rows = _over_rows(runs[0], runs[1], spec.rules.level(pairs, race))
        baseline_scores, idea_scores = ([o.score for o in each] for each in runs)
        found = [test(spec.criteria[0], self._role).look(baseline_scores, idea_scores, rows)]
        for criterion in spec.further:
            baseline_scores, idea_scores = ([o.score_of(criterion.name) for o in x] for x in runs)
            found.append(test(criterion, criterion.role).look(baseline_scores, idea_scores))
        return found

    def _test_stability(self, pairs: int, limit: int) -> None:
        """The baseline's runs can only excuse the idea's divergences, so it has them only then."""
        runs = 0 if self._spec.rules.protocol.caveat else stable_seeds(self._spec.budget) - pairs
        for arm in self._idea, self._rival:
            runs = min(runs, len(arm.evaluation.stability) + limit - self._runner.runs)
            if runs <= 0 or not arm.arm.knobs:
                return
            self.tell("stability", self._last)
            self._spend("testing_a_win", arm.test_stability(runs))
            self._last = self._standing(pairs)
            if self._last.wins:
                return

    def _note_failures(self, standing: Standing) -> bool:
        """Tell the tuners where a chosen setting failed. Returns whether that was news to one."""
        c, sign = standing.comparison, -1 if self._spec.higher_is_better else 1
        losses = [sign * as_array(scores) for scores in (c.baseline_scores, c.idea_scores)]
        # Test and validation losses may differ by a constant. The arm that did best shows which.
        tunings = standing.rival.tuning, standing.idea.tuning
        scores = as_array([x.score if x and self._spec.tunes_on_metric else None for x in tunings])
        offsets = np.array([np.fmin.reduce(each) for each in losses]) - sign * scores
        is_news = False
        for arm, each, size in zip(self._arms, losses, np.abs(scores), strict=True):
            # An arm whose losses are far larger knows its offset only roughly.
            doubts = _OFFSET_ERROR * np.fmax(np.abs(scores) - 2 * size, 0)
            offset = np.fmin.reduce(offsets + doubts, initial=np.inf)
            stability = arm.tuner.sign * as_array(arm.evaluation.stability)
            is_news |= arm.tuner.note_failures(
                each - offset, -self._spec.rules.protocol.tuning_offset
            ) or arm.tuner.note_failures(stability, STABILITY_SEED)
        return is_news


def _is_settled(c: Comparison) -> bool:
    """Whether the question is answered, or no further run could answer it."""
    # So few pairs may all be alike, or mostly diverge, by chance.
    if c.n_idea < NORMAL_BELOW and (c.mde == 0 or c.delta is None):
        return False
    if c.baseline_mean is None or c.limited_by == "rows":
        return True
    if c.limited_by == "divergence":
        return surplus_divergences(c) >= CLEAR_SURPLUS
    if c.limited_by == "tuning" and c.regret[0 if lead_of(c) > 0 else 1] is None:
        return True
    return c.effect != "inconclusive"


def _over_rows(
    baseline: Sequence[Outcome], idea: Sequence[Outcome], level: float
) -> tuple[float, float] | None:
    """The interval of the mean difference over test rows, each row averaged over seeds."""
    differences = [
        np.subtract(idea_run.rows, baseline_run.rows)
        for baseline_run, idea_run in zip(baseline, idea, strict=True)
        if baseline_run.rows and idea_run.rows
    ]
    if not differences:
        return None if all(o.rows is None for o in (*baseline, *idea)) else (0.0, 0.0)
    return stats.paired_t(np.mean(differences, axis=0), level).interval
