"""The plain engine: one trial at a time. It is the definition of what a trial computes."""

import time
import warnings
from collections.abc import Iterator
from itertools import islice

from holdsup._idea import Batch, Run
from holdsup._protocol.trial import Outcome, Trial
from holdsup._training.streams import generator, seed_globals
from holdsup._training.trainee import Lesson, Trainee


def train_one(lesson: Lesson, trial: Trial) -> Outcome:
    trainee = Trainee(lesson, trial)
    seconds = run_steps(trainee)
    return trainee.finish(seconds)


def run_steps(trainee: Trainee) -> float:
    """Train, and return the seconds that it took."""
    seed, device = trainee.trial.seed, trainee.arena.device
    optimizer, scheduler = trainee.optimizer()
    run = Run(
        model=trainee.model,
        optimizer=optimizer,
        train=trainee.batch(trainee.data.train),
        generator=generator(seed, "idea", device),
        steps=trainee.steps,
        log=trainee.log,
    )
    seed_globals(seed, "training", device)
    start = time.perf_counter()
    with warnings.catch_warnings():
        # A custom step may update the weights without the optimizer; the scheduler need not mind.
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        try:
            for step, batch in enumerate(batches(trainee)):
                run.step = step
                trainee.idea.step(run, batch)
                if scheduler is not None:
                    scheduler.step()
                trainee.model = run.model
                trainee.note_progress(step + 1)
        except Exception:
            # Code that trips over weights which are already NaN is not at fault: the run diverged.
            if not trainee.has_blown_up():
                raise
    return time.perf_counter() - start


def batches(trainee: Trainee) -> Iterator[Batch]:
    (x, y), track = trainee.data.train, trainee.arena.track
    epochs = trainee.arena.epochs(trainee.trial.seed)
    picks = (rows for order in epochs for rows in order.split(track.batch_size))
    for rows in islice(picks, min(trainee.steps, trainee.lesson.stop_after or trainee.steps)):
        yield Batch(x[rows], y[rows], track.criterion)
