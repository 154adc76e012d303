"""The plain engine: one trial at a time. It is the definition of what a trial computes."""

import time
import warnings
from collections.abc import Iterator
from itertools import islice

from holdsup._api.idea import Batch, Run
from holdsup._protocol.trial import Outcome, Trial
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.streams import generator, seed_globals


def train_one(config: TrainConfig, trial: Trial) -> Outcome:
    state = TrainState(config, trial)
    seconds = run_steps(state)
    return state.finish(seconds)


def run_steps(state: TrainState) -> float:
    """Train, and return the seconds that it took."""
    seed, device = state.trial.seed, state.workload.device
    optimizer, scheduler = state.optimizer()
    run = Run(
        model=state.model,
        optimizer=optimizer,
        train=state.batch(state.data.train),
        generator=generator(seed, "idea", device),
        steps=state.steps,
        log=state.log,
    )
    seed_globals(seed, "training", device)
    start = time.perf_counter()
    with warnings.catch_warnings():
        # A custom step may update the weights without the optimizer; the scheduler need not mind.
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        try:
            for step, batch in enumerate(batches(state)):
                run.step = step
                state.idea.step(run, batch)
                if scheduler is not None:
                    scheduler.step()
                state.model = run.model
                state.note_progress(step + 1)
        except Exception:
            # Code that trips over weights which are already NaN is not at fault: the run diverged.
            if not state.has_blown_up():
                raise
    return time.perf_counter() - start


def batches(state: TrainState) -> Iterator[Batch]:
    (x, y), track = state.data.train, state.workload.track
    epochs = state.workload.epochs(state.trial.seed)
    picks = (rows for order in epochs for rows in order.split(track.batch_size))
    for rows in islice(picks, min(state.steps, state.config.stop_after or state.steps)):
        yield Batch(x[rows], y[rows], track.criterion)
