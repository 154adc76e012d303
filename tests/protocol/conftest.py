"""Arms whose scores are formulas, so that the right answer is known."""

import math
from dataclasses import replace

import numpy as np
import pytest

from holdsup._api.check import Check
from holdsup._api.knob import WEIGHT_DECAY, learning_rate
from holdsup._protocol.budget import budget_of, fixed_budget
from holdsup._protocol.count import Count
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import PROTOCOLS, Rules
from holdsup._protocol.study import study
from holdsup._protocol.trial import ArmSpec, Outcome, StudySpec
from holdsup._report import JudgedIdea
from holdsup._view.conclusion import conclude, design_of


class World:
    """`scores` has a function of the knobs for each role."""

    def __init__(self, flops=1.0, noise=0.001, diverges=lambda role, seed: False, **scores):
        self.scores, self.flops, self.noise, self.diverges = scores, flops, noise, diverges
        self.seen = []

    @staticmethod
    def bowl(best_lr=0.01, floor=1.0):
        def score(knobs):
            decay = math.log(knobs["weight_decay"] / 0.16) ** 2 if knobs["weight_decay"] else 25
            return floor + 0.1 * math.log(knobs["lr"] / best_lr) ** 2 + 0.002 * decay

        return score

    def begin(self, stage, trials):
        pass

    def train(self, requests):
        return [[self.outcome(r.arm, trial) for trial in r.trials] for r in requests]

    def count(self, requests):
        self.seen += [(r.arm.role, "count") for r in requests]
        flops = [self.flops if r.arm.role == "idea" else r.arm.step_multiplier for r in requests]
        return [Count({x: 1}, steps=1, parameters=1, uncounted=[]) for x in flops]

    def outcome(self, arm, trial):
        self.seen.append((arm.role, trial))
        score = self.scores[arm.role](trial.knobs)
        if arm.role == "baseline":
            score -= 0.3 * math.log(arm.step_multiplier)
        # As in training, any change at all to a run draws its noise anew.
        entropy = [trial.seed, abs(hash(score)) if math.isfinite(score) else 0]
        score += self.noise * np.random.default_rng(entropy).normal()
        return Outcome(
            math.nan if self.diverges(arm.role, trial.seed) else score,
            weights="w" * trial.keep_weights,
            checks=[Check("c", 0, at_most=1)] if trial.partner else [],
        )

    def study(
        self,
        own=None,
        shared=None,
        *,
        runs=1200,
        pairs=None,
        signature=False,
        program=False,
        speed_up=False,
        ideas=1,
        protocol="fair",
        higher=False,
        seed=0,
        no_worse=False,
        sized=False,
        hard_coded=None,
        watcher=None,
    ):
        """The report. `own` are the idea's own knobs, and `shared` more of the recipe's."""
        recipe = {"lr": learning_rate(0.01), "weight_decay": WEIGHT_DECAY, **(shared or {})}
        knobs = {"lr": recipe["lr"], **(own or {}), **recipe}
        trusted = () if program else recipe
        baseline, control = (
            ArmSpec(r, r, recipe, recipe_knobs=trusted) for r in ("baseline", "control")
        )
        idea = ArmSpec("idea", "idea", knobs, has_signature=signature, recipe_knobs=trusted)
        idea = replace(idea, hard_coded=hard_coded or {})
        budget = budget_of(runs, pairs, default=0)
        if protocol == "classic":
            budget = fixed_budget(None, 8, 12, 2)
        margin = Margin.parse("2%" if protocol == "fair" else 0)
        spec = StudySpec(
            *(
                baseline,
                idea,
                Rules(margin, PROTOCOLS[protocol], seed, budget.pairs, ideas),
                budget,
            ),
            *("loss", higher, higher, [control] * ("control" in self.scores)),
            counts_flops=True,
            measures_speed_up=speed_up,
            sizes_the_effect=sized,
            asks_no_worse=no_worse,
            grid_rates=(0.0015, 0.003, 0.006),
        )
        found = study(spec, self, watcher)
        design = design_of(spec, found, "formulas", "loss", recipe="standard")
        return conclude("run", JudgedIdea(name="idea", fingerprint=""), design, [], found)


@pytest.fixture
def world():
    return World
