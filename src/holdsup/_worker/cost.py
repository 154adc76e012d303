"""What one training run costs."""

from contextlib import nullcontext, suppress

from holdsup._api.idea import TRAINING_HOOKS, overrides
from holdsup._protocol.count import Count
from holdsup._protocol.trial import Trial
from holdsup._worker.flops import FlopCounter
from holdsup._worker.loop import run_steps
from holdsup._worker.reads import attributes_read, knob_values, only_read
from holdsup._worker.state import TrainConfig, TrainState


def cost_of(config: TrainConfig, trial: Trial) -> Count:
    """Count the FLOPs of a training run, and of its predictions for the test rows.

    Predictions count because an idea could defer any amount of work until its model is called.
    """
    training, predicting = FlopCounter(), FlopCounter()
    # Building the track's model counts towards no arm's cost.
    base = config.workload.base_model(trial.seed)
    with attributes_read() as read:
        with training.counting():
            state = TrainState(config, trial, base)
            values = knob_values(state.idea, trial.knobs, read)
            run_steps(state)
        if config.stop_after is None:
            # Ignore errors if the weights are already NaN: the run diverged, and the code is right.
            ignoring = suppress(Exception) if state.has_blown_up() else nullcontext()
            with ignoring, predicting.counting():
                for _ in state.predictions(state.data.test):
                    pass
    return Count(
        dict(training.tally + predicting.tally),
        state.steps,
        sum(parameter.numel() for parameter in state.model.parameters()),
        sorted(training.uncounted | predicting.uncounted),
        sum(flops * times for flops, times in predicting.tally.items()),
        config.workload.track.batch_size,
        [hook for hook in TRAINING_HOOKS if overrides(state.idea, hook)],
        only_read(values, read),
    )
