"""Training a group of trials on the engine chosen for it."""

from collections.abc import Sequence
from dataclasses import replace

from holdsup._protocol.trial import Outcome, Trial
from holdsup._worker.loop import train_one
from holdsup._worker.stacked import reason_for
from holdsup._worker.stacked.stack import train_stack
from holdsup._worker.state import TrainConfig


def train_trials(config: TrainConfig, trials: Sequence[Trial], *, stacked: bool) -> list[Outcome]:
    reason = None
    if stacked:
        try:
            return train_stack(config, trials)
        except Exception as error:  # if the idea is at fault, the loop will show where
            reason = reason_for(error)
    return [replace(train_one(config, trial), unstacked=reason) for trial in trials]
