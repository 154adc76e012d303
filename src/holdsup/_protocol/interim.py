"""How a study stands while it runs. The progress display shows this, and no rule reads it."""

from collections.abc import Callable
from typing import Literal

from holdsup._api.about import Model
from holdsup._api.knob import Value
from holdsup._protocol.judge import gain_of
from holdsup._protocol.tuning.base import Tuner
from holdsup._protocol.turns import lead_before_a_race
from holdsup._report import Comparison, Number

Waiting = Literal["tuning", "seeds", "size", "stability", "checks"]


class BestSetting(Model):
    arm: str
    knobs: dict[str, Value]
    tuning_runs: int


class Gap(Model):
    gain: Number
    """By how much the idea is better. None if most runs of an arm diverged."""
    rival_score: Number
    pairs: int = 0
    """The seeds on which it was measured, on test data. 0 if the tuning runs only suggest it."""
    at_earlier_settings: bool = False
    sd: Number = None
    """Of a gain that the tuning runs suggest."""


class Interim(Model):
    """It has neither an interval nor an effect, so that it cannot pass for a verdict."""

    runs: int
    budget: int
    metric: str
    margin: str | None
    """As in a report's `design`. None against a control, where any lead counts."""
    asks_no_worse: bool
    rival: BestSetting
    """The baseline. Once that is beaten, a control or the baseline with more steps."""
    idea: BestSetting
    gap: Gap | None
    waiting_for: Waiting
    being_tuned: str | None = None


Watcher = Callable[[Interim], None]


def best_setting(tuner: Tuner) -> BestSetting:
    return BestSetting(arm=tuner.arm.name, knobs=dict(tuner.chosen), tuning_runs=len(tuner.log))


def measured_gap(look: Comparison, at_earlier_settings: bool) -> Gap:
    return Gap(
        gain=None if look.delta is None else gain_of(look),
        rival_score=look.baseline_mean,
        pairs=look.n_idea,
        at_earlier_settings=at_earlier_settings,
    )


def suggested_gap(rival: Tuner, idea: Tuner) -> Gap | None:
    lead = lead_before_a_race(rival, idea)
    return Gap(gain=lead.mean, rival_score=rival.score(), sd=lead.sd) if lead else None
