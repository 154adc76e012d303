"""Whose turn it is to be tuned.

An arm's score can be measured. What cannot be is how good the arm that is behind might have been.
So that arm is tuned until its regret is small beside the gap that it would have to close.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from holdsup import _stats as stats
from holdsup._protocol.judge import counted_scores, gain_of
from holdsup._protocol.rules import FEWEST_SEEDS
from holdsup._protocol.tuning.base import Tuner
from holdsup._protocol.tuning.probes import Round
from holdsup._report import Arm, Comparison

# The loser is tuned until its regret is at most this share of the gap. The winner is tuned until
# its expected regret is, so that the reported effect means something.
_LOSER_SHARE, _WINNER_SHARE = 0.7, 0.5
_HEAD_START = 12  # The winner never has this many runs more than the loser.
_LONG_RACE = 8  # pairs
# Once a race is long, a new setting must gain this share of the gap, and of the margin, to be worth
# racing anew.
_INERTIA = 0.2, 0.6
# Before any look, a race's interval is guessed at this many times the noise over the root of the
# tuning runs. That is the interval of a seventh as many pairs.
_ERROR_GUESS = 12
_FOR_SKEW = 1.2  # about how much wider the race's interval is than the t interval


class Turn(NamedTuple):
    tuner: Tuner
    round: Round


@dataclass(frozen=True)
class Lead:
    """By how much the idea is believed to be ahead, in the units of the tuning score."""

    mean: float
    sd: float
    error: float
    """How far to each side the race's interval reaches, or would reach, for seed noise alone."""
    pairs: int = FEWEST_SEEDS


def lead_before_a_race(rival: Tuner, idea: Tuner) -> Lead | None:
    if (ours := idea.lead()) is None or (theirs := rival.lead()) is None:
        return None
    lead, runs = ours - theirs, len(rival.log) + len(idea.log)
    error = _ERROR_GUESS * max(rival.noise(), idea.noise()) / math.sqrt(runs)
    return Lead(float(lead.mean()), stats.spread(lead), error)


def lead_since(
    look: Comparison, arms: tuple[Arm, Arm], rival: Tuner, idea: Tuner, tunes_on_metric: bool
) -> Lead | None:
    """The lead at a look, when the rival and the idea were `arms`, and what tuning has added."""
    if look.delta is None:
        return None
    scale = 1.0
    if not tunes_on_metric and look.baseline_mean:
        score = next((x.tuning.score for x in arms if x.tuning and x.tuning.score), 0)
        scale = abs(score / look.baseline_mean)
    baseline_scores, idea_scores = counted_scores(look)
    seeds = stats.paired_t(idea_scores - baseline_scores, look.level)
    assert seeds.interval
    added = idea.gain_over(arms[1].knobs) - rival.gain_over(arms[0].knobs)
    error = _FOR_SKEW * scale * (seeds.interval[1] - seeds.delta)
    return Lead(scale * gain_of(look) + added, scale * seeds.standard_error, error, look.n_idea)


@dataclass(frozen=True)
class Turns:
    rival: Tuner
    idea: Tuner
    lead: Lead
    margin: float
    bar: float
    """The lead that the idea needs: the margin, none against a control, or minus the margin."""
    against_baseline: bool
    """Whether the rival is the baseline, so that a regret which they share leaves the gap."""
    precision: float = math.inf
    """How closely the lead must be known, even where the verdict is clear."""

    @property
    def _loser_and_winner(self) -> tuple[Tuner, Tuner]:
        return (self.rival, self.idea) if self.lead.mean > self.bar else (self.idea, self.rival)

    def owed_to_the_loser(self) -> Turn | None:
        """A flat stretch of a knob could hide the gap, so a wide gap has each followed further."""
        loser, _ = self._loser_and_winner
        rise = abs(self.lead.mean) / 3 - self.margin
        round_ = loser.owed_before_losing(rise)
        return Turn(loser, round_) if round_ else None

    def next(self, *, lacks_only_tuning: bool) -> Turn | None:
        """The round that should do most to settle the verdict. None if pairs would do more."""
        if turn := self.owed_to_the_loser():
            return turn
        (loser, winner), lead = self._loser_and_winner, self.lead
        gap = min(math.hypot(lead.mean - self.bar, 0.8 * lead.sd), self.precision)
        least = self.margin / 3
        is_long = lead.pairs > _LONG_RACE
        for tuner in (loser, winner) if is_long else ():
            tuner.inertia = max(_INERTIA[0] * gap, _INERTIA[1] * self.margin)
        # Regret and seed noise both fall with their own runs, so the one with fewer falls faster.
        share = math.sqrt(len(loser.log) / (3 * lead.pairs))
        of_error = min(share, 1.5 if is_long else _LOSER_SHARE) * lead.error
        enough = 0 if lacks_only_tuning else max(min(share, _LOSER_SHARE) * gap, of_error, least)
        shared = loser.shared_regret() if self.against_baseline else 0.0
        is_due = {
            winner: winner.regrets().mean() > max(_WINNER_SHARE * gap, lead.error, least)
            and len(winner.log) < len(loser.log) + _HEAD_START,
            loser: loser.regret() - shared > enough,
        }
        for tuner in (winner, loser):
            if is_due[tuner] and (round_ := tuner.proposal()):
                return Turn(tuner, round_)
        return None
