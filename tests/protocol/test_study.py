"""The protocol, on arms whose scores are formulas, so that the right answer is known."""

import math

import numpy as np
import pytest

from holdsup._api.check import Check
from holdsup._api.knob import WEIGHT_DECAY, Knob, learning_rate
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import PROTOCOLS, Rules
from holdsup._protocol.study import study
from holdsup._protocol.trial import ArmSpec, Outcome, StudySpec
from holdsup._protocol.verdict import mechanism_of, verdict_of

KNOBS = {"lr": learning_rate(0.01), "weight_decay": WEIGHT_DECAY}


def bowl(best_lr=0.01, floor=1.0):
    def score(knobs):
        decay = math.log((knobs["weight_decay"] + 1e-9) / 0.16) ** 2
        return floor + 0.1 * math.log(knobs["lr"] / best_lr) ** 2 + 0.001 * decay

    return score


class FormulaRunner:
    def __init__(self, scores, flops=None, noise=0.001, diverges=lambda arm, seed: False):
        self.scores, self.flops, self.noise, self.diverges = scores, flops or {}, noise, diverges
        self.seen = []

    def begin(self, stage, trials):
        pass

    def train(self, requests):
        return [[self.outcome(r.arm, trial) for trial in r.trials] for r in requests]

    def outcome(self, arm, trial):
        self.seen.append((arm.role, trial))
        if trial.purpose == "cost":
            return Outcome(0, cost={"flops": self.flops.get(arm.role, 1.0) * arm.stretch})
        noise = np.random.default_rng([trial.seed, len(arm.role)]).normal(0, self.noise)
        score = self.scores[arm.role](trial.knobs) + noise
        checks = [Check("c", 0, at_most=1)] if trial.partner else []
        return Outcome(
            math.nan if self.diverges(arm.role, trial.seed) else score,
            weights="w" * trial.keep_weights,
            checks=checks,
        )


def conducted(runner, knobs=KNOBS, signature=False, protocol="fair"):
    arms = [
        ArmSpec("baseline", "baseline", KNOBS),
        ArmSpec("idea", "idea", knobs, has_signature=signature),
        *([ArmSpec("control", "control", KNOBS)] if "control" in runner.scores else []),
    ]
    rules = Rules(Margin.parse("2%" if protocol == "fair" else 0), PROTOCOLS[protocol])
    rates = 0.0015, 0.003, 0.006
    found = study(StudySpec(*arms[:2], rules, "loss", False, False, arms[2:], True, rates), runner)
    mechanism = mechanism_of(found.signature)
    return found, verdict_of(rules.protocol, "absent", mechanism, found.comparisons, found.arms)


@pytest.mark.parametrize("best", [1e-5, 0.0141, 2.56])
def test_tuning_finds_the_optimum_to_half_a_step_wherever_it_lies(best):
    found, verdict = conducted(FormulaRunner({"baseline": bowl(best), "idea": bowl(best)}))
    assert found.arms[0].knobs["lr"] == pytest.approx(best, rel=0.19)
    assert found.arms[0].knobs["weight_decay"] == 0.16
    assert (verdict, found.comparisons[0].n_idea) == ("no_gain", 8)
    assert "knob_at_edge" not in [warning.code for warning in found.warnings]


def test_an_optimum_beyond_the_bound_is_flagged():
    found, _ = conducted(FormulaRunner({"baseline": bowl(100), "idea": bowl()}))
    (message,) = (w.message for w in found.warnings if w.code == "knob_at_edge")
    assert message.startswith("the best lr of baseline, 10.0, is at the edge")


@pytest.mark.parametrize("factor", [1.19, 1.41, 1.68, 2.38])
def test_a_disguised_rate_fools_only_the_classic_protocol(factor):
    scores = {"baseline": bowl(0.02), "idea": bowl(0.02 / factor)}
    assert conducted(FormulaRunner(scores), protocol="classic")[1] == "helps"
    assert conducted(FormulaRunner(scores))[1] == "no_gain"


def test_the_baseline_gets_as_many_settings_and_the_ideas_own():
    knobs = {**KNOBS, "a": Knob(0.1, 1e-3, 1.0), "b": Knob("x", choices=("x", "y", "z"))}
    runner = FormulaRunner({"baseline": bowl(), "idea": bowl(0.64)})
    found, _ = conducted(runner, knobs)
    baseline, idea = found.arms
    assert len(baseline.sweep) >= len(idea.sweep)
    borrowed = {name: idea.knobs[name] for name in KNOBS}
    assert [len(s.scores) for s in baseline.sweep if s.knobs == borrowed] == [16]
    unused = [w.message.split(".")[0] for w in found.warnings if w.code == "knob_unused"]
    assert unused == ["idea scored the same for every a", "idea scored the same for every b"]
    tuning, evaluation = (
        {t.seed for _, t in runner.seen if t.purpose == p} for p in ("tuning", "evaluation")
    )
    assert len(tuning) == 16 and not tuning & evaluation
    assert len({repr(pair) for pair in runner.seen}) == len(runner.seen)


def test_an_undecided_study_uses_every_look():
    runner = FormulaRunner({"baseline": bowl(), "idea": bowl(floor=0.98)}, noise=0.05)
    main = conducted(runner)[0].comparisons[0]
    assert (main.effect, main.n_idea, main.level) == ("inconclusive", 64, 0.0125)
    assert main.p_adjusted == 4 * main.p_value < 1
    gains = np.subtract(main.baseline_scores, main.idea_scores)
    z = 2.4977 + 0.8416  # for that level, and for 80% power
    needed = (z * gains.std(ddof=1) / (gains.mean() - main.margin)) ** 2
    assert main.seeds_needed == pytest.approx(needed, rel=1e-3)


@pytest.mark.parametrize(
    ("floors", "flops", "signature", "verdict"),
    [
        ({"idea": 0.8, "control": 1.0}, 1.0, True, "holds_up"),
        ({"idea": 0.8, "control": 0.8}, 1.0, True, "helps"),
        ({"idea": 0.8, "control": 1.0}, 1.0, False, "helps"),
        ({"idea": 0.8}, 1.1, True, "helps"),
        ({"idea": 0.8, "equal_cost": 0.9, "control": 1.0}, 2.0, True, "holds_up"),
        ({"idea": 0.8, "equal_cost": 0.8, "control": 1.0}, 2.0, True, "helps_at_a_cost"),
        ({"idea": 1.0, "control": 1.5}, 2.0, True, "no_gain"),
        ({"idea": 1.2}, 1.0, False, "hurts"),
    ],
)
def test_verdicts(floors, flops, signature, verdict):
    scores = {"baseline": bowl(), **{role: bowl(floor=floor) for role, floor in floors.items()}}
    found, given = conducted(FormulaRunner(scores, {"idea": flops}), signature=signature)
    assert given == verdict
    longer = [arm.cost.flops for arm in found.arms if arm.role == "equal_cost"]
    assert longer == [flops] * ("equal_cost" in floors)


@pytest.mark.parametrize("unlucky", ["baseline", "idea"])
def test_bad_luck_in_tuning_decides_nothing(unlucky):
    class Misleading(FormulaRunner):
        def outcome(self, arm, trial):
            outcome = super().outcome(arm, trial)
            if arm.role == unlucky and trial.purpose == "tuning" and trial.knobs["lr"] > 0.006:
                outcome.score += 1
            return outcome

    def steep(knobs):
        return 1 + math.log(knobs["lr"] / 0.00707107) ** 2

    found, verdict = conducted(Misleading({"baseline": steep, "idea": steep}))
    main = found.comparisons[0]
    assert min(map(abs, main.interval)) > main.margin
    assert (verdict, main.limited_by) == ("inconclusive", "tuning")


def test_a_win_is_tested_for_rare_divergence():
    def once_after_the_runoff(role, seed):
        return role == "idea" and seed == Rules(Margin()).tuning_seeds[0] + 25

    runner = FormulaRunner(
        {"baseline": bowl(), "idea": bowl(floor=0.5)}, diverges=once_after_the_runoff
    )
    found, verdict = conducted(runner)
    assert (verdict, found.comparisons[0].limited_by) == ("inconclusive", "divergence")
