"""Experiments on an idea's own checks. They run its code, and so belong in a worker."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from unittest.mock import patch

import torch

from holdsup._agent.scrutiny import Enquiry, Evidence, Traced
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


def gather(setup: Setup, enquiry: Enquiry) -> Evidence:
    """An experiment that the idea's code does not survive shows nothing, and is left out."""
    shop, evidence = Workshop(setup), Evidence()
    with shop.open():
        if enquiry.blind:
            with suppress(Exception):
                evidence.blind = _train_blind(shop, enquiry)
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
def _calls() -> Iterator[list[CodeType | Check]]:
    """In order, the first call of each function, and each check that is made."""
    events: list[CodeType | Check] = []
    seen: set[CodeType] = set()

    def hear(frame: FrameType, event: str, _: Any) -> None:
        if event != "call":
            return
        if frame.f_code is Check.__post_init__.__code__:
            events.append(frame.f_locals["self"])
        elif frame.f_code not in seen:
            seen.add(frame.f_code)
            events.append(frame.f_code)

    sys.setprofile(hear)
    try:
        yield events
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
        for code in training
        if isinstance(code, CodeType) and code not in constructing
        if code.co_filename.startswith(bundled)
        or (is_users(code.co_filename) and Path(code.co_filename).is_file())
    }


def _traced_toy(shop: Workshop, training: set[CodeType]) -> list[Traced]:
    idea = fresh(shop.arms[1].idea, {})
    seed_globals(0, "checks", shop.device)
    with _calls() as events:
        checks = listed_checks("toy", idea.toy())
    ran = (i for i, event in enumerate(events) if isinstance(event, CodeType) and event in training)
    before = {id(event) for event in events[: next(ran, len(events))]}
    return [Traced(check, after_training_code=id(check) not in before) for check in checks]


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


def _train_blind(shop: Workshop, enquiry: Enquiry) -> tuple[float, float]:
    """Train on shuffled targets. Returns the score against true, and against shuffled, targets."""
    trainee = Trainee(Lesson(shop.arena, shop.arms[1].idea), Trial(enquiry.knobs, 0, "tuning"))
    data, order = trainee.data, generator(0, "checks")
    train, validation = (
        (x, y[torch.randperm(len(y), generator=order)]) for x, y in (data.train, data.validation)
    )
    trainee.data = replace(data, train=train)
    run_steps(trainee)
    true = trainee.finish(0).score
    trainee.data = replace(data, validation=validation)
    return true, trainee.finish(0).score
