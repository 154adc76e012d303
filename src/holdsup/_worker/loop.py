"""The loop engine, which trains one trial at a time. The stacked engine must match its results."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from holdsup._api.idea import Batch
from holdsup._protocol.trial import Outcome, Trial
from holdsup._worker.devices import clock
from holdsup._worker.fused_adam import update_fused
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.streams import seed_globals
from holdsup._worker.torch_private import before_adam


def train_one(config: TrainConfig, trial: Trial) -> Outcome:
    state = TrainState(config, trial)
    seconds = run_steps(state)
    return state.finish(seconds)


def run_steps(state: TrainState) -> float:
    """Train, and return the seconds that it took."""
    state.start(state.batch(state.data.train))
    seed_globals(state.trial.seed, "training", state.workload.device)
    start = clock(state.workload.device)
    with stepping(), before_adam(update_fused):
        try:
            for step, batch in enumerate(batches(state)):
                state.take_step(step, batch)
                state.note_progress(step + 1)
        except Exception:
            # Ignore errors if the weights are already NaN: the run diverged, and the code is not
            # wrong.
            if not state.has_blown_up():
                raise
    return clock(state.workload.device) - start


@contextmanager
def stepping() -> Iterator[None]:
    with warnings.catch_warnings():
        # A custom `step` may update the weights without the optimizer, so this warning is noise.
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        # `vmap` warns when it falls back to a loop.
        warnings.filterwarnings("ignore", "There is a performance drop")
        yield


def batches(state: TrainState) -> Iterator[Batch]:
    workload, seed = state.workload, state.trial.seed
    picks = (x for order in workload.epochs(seed) for x in order.split(workload.track.batch_size))
    for step, rows in enumerate(islice(picks, state.last)):
        batch = workload.training_batch(state.data.train, rows, seed, step)
        yield Batch(*batch, workload.track.criterion)
