"""Experiments on an idea's own checks. They run its code, and so belong in a worker."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import CodeType
from unittest.mock import patch

import torch

from holdsup._agent.scrutiny import Enquiry, Evidence, Toy
from holdsup._bench.files import PACKAGE, is_users
from holdsup._bench.survey import Setup
from holdsup._check import Check
from holdsup._idea import Idea, fresh
from holdsup._protocol.trial import Trial
from holdsup._training.loop import run_steps, train_one
from holdsup._training.streams import generator, seed_globals
from holdsup._training.trainee import Lesson, Trainee, listed_checks
from holdsup._training.workshop import Workshop

_TRAINING_HOOKS = ("model", "loss", "optimizer", "scheduler", "step")
# At the very same rate, a run without the idea would tie with the baseline, and ties pass bounds.
_RATE_FACTORS = (0.8, 1.25, 0.9, 1.1)
_SHUFFLES = 3  # a single one can leave a trend in the targets by chance


def gather(setup: Setup, enquiry: Enquiry) -> Evidence:
    """An experiment that the idea's code does not survive shows nothing, and is left out."""
    shop, evidence = Workshop(setup), Evidence()
    with shop.open():
        if enquiry.won:
            with suppress(Exception):
                evidence.remembers = _remembers(shop, enquiry)
            with suppress(Exception):
                evidence.blind = [_train_blind(shop, enquiry, seed) for seed in range(_SHUFFLES)]
        if enquiry.signature:
            with suppress(Exception):
                evidence.null_signature = list(_null_signature(shop, enquiry))
        if enquiry.toy:
            with suppress(Exception):
                training = _training_code(shop, enquiry)
                evidence.toy = _traced_toy(shop, training)
                with _knocked_out(shop.arms[1].idea):
                    evidence.null_toy = _traced_toy(shop, training)
    return evidence


@contextmanager
def _knocked_out(idea: Idea) -> Iterator[None]:
    """On its classes, so that the instances which a toy makes for itself lose their hooks too."""
    with ExitStack() as patches:
        for cls in type(idea).__mro__:
            for hook in _TRAINING_HOOKS if cls is not Idea else ():
                if hook in vars(cls):
                    patches.enter_context(patch.object(cls, hook, getattr(Idea, hook)))
        yield


@contextmanager
def _calls() -> Iterator[set[CodeType]]:
    """Collect the Python functions that are called meanwhile."""
    called: set[CodeType] = set()
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code) if event == "call" else None)
    try:
        yield called
    finally:
        sys.setprofile(None)


def _training_code(shop: Workshop, enquiry: Enquiry) -> set[CodeType]:
    """The idea's functions that a training run calls, less those that only construct the idea."""
    idea = shop.arms[1].idea
    with _calls() as constructing:
        fresh(idea, {})
    with _calls() as training:
        run_steps(Trainee(Lesson(shop.arena, idea), Trial(enquiry.knobs, 0, "tuning")))
    bundled = str(PACKAGE / "methods"), str(PACKAGE / "ideas")
    return {
        code
        for code in training - constructing
        if code.co_filename.startswith(bundled)
        or (is_users(code.co_filename) and Path(code.co_filename).is_file())
    }


def _traced_toy(shop: Workshop, training: set[CodeType]) -> Toy:
    idea = fresh(shop.arms[1].idea, {})
    seed_globals(0, "checks", shop.device)
    with _calls() as called:
        checks = listed_checks("toy", idea.toy())
    return Toy(checks, ran_training_code=bool(called & training))


def _null_signature(shop: Workshop, enquiry: Enquiry) -> Iterator[Check]:
    """The signature of runs that lack the idea."""
    baseline, idea, knobs = shop.arms[0].idea, shop.arms[1].idea, enquiry.baseline_knobs
    for seed, factor in enumerate(_RATE_FACTORS):
        partner = train_one(Lesson(shop.arena, baseline, 1, True), Trial(knobs, seed, "evaluation"))
        assert partner.weights
        own = {**enquiry.knobs, **knobs}
        own["lr"] = factor * float(own.get("lr", idea.lr))
        trial = Trial(own, seed, "tuning", (knobs, partner.weights))
        with _knocked_out(idea):
            yield from train_one(Lesson(shop.arena, idea, baseline=baseline), trial).checks


def _remembers(shop: Workshop, enquiry: Enquiry) -> bool:
    """Whether a run's score depends on the runs before it. A GPU's may vary anyway."""
    if shop.device.type != "cpu":
        return False
    lesson, trial = Lesson(shop.arena, shop.arms[1].idea), Trial(enquiry.knobs, 0, "tuning")
    first, second = (train_one(lesson, trial).score for _ in range(2))
    return abs(first - second) > 1e-6 * abs(first)


def _train_blind(shop: Workshop, enquiry: Enquiry, seed: int) -> tuple[float, float]:
    """Train on shuffled targets. Returns the score against true, and against shuffled, targets."""
    trainee = Trainee(Lesson(shop.arena, shop.arms[1].idea), Trial(enquiry.knobs, seed, "tuning"))
    data, order = trainee.data, generator(seed, "checks")
    train, validation = (
        (x, y[torch.randperm(len(y), generator=order)]) for x, y in (data.train, data.validation)
    )
    trainee.data = replace(data, train=train)
    run_steps(trainee)
    true = trainee.finish(0).score
    trainee.data = replace(data, validation=validation)
    return true, trainee.finish(0).score
