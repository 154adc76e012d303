"""Asking a worker to load and rehearse a study. Users' code never runs in the coordinator."""

from dataclasses import replace
from pathlib import Path

from holdsup._data.encoding import read_encoded
from holdsup._errors import HoldsupError
from holdsup._options.ideas import RunOptions
from holdsup._runtime.executors import Executor
from holdsup._sources.references import (
    idea_reference,
    names_corpus,
    names_table,
    track_reference,
)
from holdsup._tracks import HOMES
from holdsup._worker.messages import IdeaPart, Preflight, PreflightOptions, Setup, TrackSource
from holdsup._worker.task import Task

_TRIALS = 5  # a preflight may take as long as this many trials


def preflight_of(
    options: RunOptions,
    executor: Executor,
    wanted: PreflightOptions,
    size: int | None = None,
    without: IdeaPart | None = None,
) -> Preflight:
    setup = setup_of(options, size, without)
    timeout = options.trial_timeout and options.trial_timeout * _TRIALS
    task = Task("holdsup._worker.training:preflight", wanted, "Checking the idea", timeout)
    preflight: Preflight = executor.run_one(setup, task)
    return replace(preflight, setup=replace(preflight.setup, device=options.device))


def setup_of(options: RunOptions, size: int | None, without: IdeaPart | None = None) -> Setup:
    return Setup(
        idea=idea_reference(options.idea),
        baseline=None if options.baseline is None else idea_reference(options.baseline),
        track=_track(options),
        model=options.model,
        seed=options.seed,
        steps=options.steps,
        size=size,
        by_accuracy=options.metric == "accuracy",
        # A login node need not have the device that the cluster's nodes have.
        device="cpu" if options.cluster else options.device,
        constant_rate=options.rules().protocol.constant_rate,
        plain_recipe=options.recipe_name == "plain",
        without=without,
    )


def _track(options: RunOptions) -> TrackSource | None:
    if names_table(options.track) and (options.target or not names_corpus(options.track)):
        return read_encoded(Path(str(options.track)).expanduser(), options.target, options.task)
    if options.target or options.task:
        raise HoldsupError("--target and --task describe a table: add --track data.csv.")
    return None if options.track is None else track_reference(options.track, HOMES)
