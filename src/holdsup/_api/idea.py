"""`Idea`, and the context objects that its hooks receive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from holdsup._api.check import Check
from holdsup._api.knob import RECIPE_KNOBS, WEIGHT_DECAY, Knob, Value, learning_rate
from holdsup._api.recipe import Recipe, schedule
from holdsup._errors import HoldsupError, unknown

if TYPE_CHECKING:
    from holdsup._api.about import About

TRAINING_HOOKS = ("model", "loss", "optimizer", "scheduler", "step", "before_scoring")
HOOKS = (*TRAINING_HOOKS, "toy", "signature", "controls")


@dataclass(frozen=True)
class Batch:
    """Inputs, targets, and the track's loss as `criterion(prediction, y)`.

    On some tracks `x` is a dict of tensors. `model(batch.x)` works there too.

    >>> batch = holdsup.Batch(torch.ones(4, 1), torch.zeros(4, 1), nn.functional.mse_loss)
    >>> batch.criterion(3 * batch.x, batch.y)
    tensor(9.)
    """

    x: Tensor
    y: Tensor
    criterion: Callable[[Tensor, Tensor], Tensor]

    def _sample(self, size: int, generator: torch.Generator) -> Batch:
        rows = torch.randperm(len(self.x), generator=generator, device=self.x.device)[:size]
        return Batch(self.x[rows], self.y[rows], self.criterion)


@dataclass
class Run:
    """One training run, as the `step` hook sees it.

    >>> class TwoBatches(holdsup.Idea):
    ...     def step(self, run, batch):
    ...         super().step(run, batch)
    ...         super().step(run, run.sample(len(batch.x)))
    >>> holdsup.check(TwoBatches, workers=0).gate
    'absent'
    """

    model: nn.Module
    """The model that is scored when the run ends."""
    optimizer: Optimizer
    """If the idea returned a list, this steps them all, and holds them as `optimizers`."""
    train: Batch
    """All the training rows. Those of a `Dataset` are loaded only if they are read."""
    generator: torch.Generator
    """The idea's own random stream, on the model's device."""
    steps: int
    """How many steps the run has."""
    step: int = 0
    """How many steps are done."""
    log: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    """Named lists to append to; `signature` can read them."""

    def sample(self, size: int) -> Batch:
        """A further batch of training rows, drawn without disturbing the batch order."""
        return self.train._sample(size, self.generator)


@dataclass(frozen=True)
class Trained:
    """A finished run, as the `signature` hook sees it. Both models are in eval mode.

    >>> class Small(holdsup.Idea):
    ...     def signature(self, trained):
    ...         yield holdsup.Check("size", trained.model(trained.validation.x).std(), at_most=2)
    >>> holdsup.check(Small, workers=0).signature[0].passed
    True
    """

    model: nn.Module
    baseline: nn.Module
    """The tuned baseline, trained on the same seed."""
    train: Batch
    validation: Batch
    log: Mapping[str, list[Any]]
    generator: torch.Generator


class Idea:
    """The standard recipe: AdamW, warm-up, cosine decay and gradient clipping.

    With nothing overridden, this is the baseline. Subclass it, declare knobs with `holdsup.knob`,
    and override the hooks that your idea changes. The docstring's first line is the idea's title.
    `MyIdea(strength=0.0)`, or `strength = 0.0` in a subclass, fixes a knob so that it is not tuned.

    Every run gets a fresh instance: keep state on `self`, never in a global or on the class. The
    generators of torch, NumPy and Python are seeded, and drawing from them changes neither the
    data, the initial weights nor the batch order. No hook sees the test set.

    >>> class Sgd(holdsup.Idea):
    ...     def optimizer(self, model):
    ...         return torch.optim.SGD(model.parameters(), self.lr, weight_decay=self.weight_decay)
    >>> Sgd(lr=0.5).optimizer(nn.Linear(1, 1)).defaults["lr"]
    0.5
    """

    lr: float = cast(float, learning_rate(0.01))
    weight_decay: float = cast(float, WEIGHT_DECAY)

    recipe: Recipe = Recipe()
    """This run's `beta1`, `beta2` (together `betas`), `warmup` (a share of the steps) and `clip`
    (the largest gradient norm). It is read-only, and an idea may not reuse those names."""

    track: ClassVar[str | None] = None
    """The track to run on when none is named."""
    baseline: ClassVar[type[Idea] | Idea | None] = None
    """The idea to compare with when `--baseline` is not given. The verdict then names it."""
    about: ClassVar[About | None] = None
    """Source, tags and notes for the idea's card."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _constant_rate = False  # the classic protocol trains at a constant learning rate

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        idea = super().__new__(cls)
        idea._arguments = (args, kwargs)
        return idea

    def __init__(self, **fixed: Value) -> None:
        knobs = declared_knobs(type(self))
        for name, value in fixed.items():
            if name in RECIPE_KNOBS and name not in knobs:
                raise HoldsupError(
                    f"{name} belongs to the training recipe, which holdsup applies around an idea, "
                    "so an idea cannot fix it. To train at a report's setting, call "
                    f"holdsup.train({type(self).__name__}, setting=report)."
                )
            if name not in knobs:
                raise unknown("knob", name, knobs)
            setattr(self, name, value)

    def model(self, base: nn.Module) -> nn.Module:
        """The module to train. `base` is the track's, already initialised for this seed."""
        return base

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """The scalar to minimise."""
        return batch.criterion(model(batch.x), batch.y)

    def optimizer(self, model: nn.Module) -> Optimizer | Sequence[Optimizer]:
        """Any torch optimizer, or a list of them, each for its own weights.

        Read `self.lr`, `self.weight_decay` and `self.recipe.betas`: they are tuned as far as they
        are read. holdsup adds gradient clipping to the optimizer's `step`, whoever calls it. A list
        becomes one optimizer, with one schedule and one clipping.
        """
        return torch.optim.AdamW(
            model.parameters(), self.lr, self.recipe.betas, weight_decay=self.weight_decay
        )

    def scheduler(self, optimizer: Optimizer, steps: int) -> LRScheduler | None:
        """A scheduler, stepped after each batch, or None. Your own also replaces the warm-up."""
        return None if self._constant_rate else schedule(optimizer, steps, self.recipe.warmup)

    def step(self, run: Run, batch: Batch) -> None:
        """One whole update of `run.model`. `super().step(run, batch)` makes the usual one."""
        run.optimizer.zero_grad()
        checked_loss(self.loss(run.model, batch)).backward()
        run.optimizer.step()

    def before_scoring(self, run: Run) -> None:
        """Called once, after the last step: the place to put averaged weights into `run.model`."""

    def toy(self) -> Iterable[Check]:
        """Checks of the mechanism on a problem whose answer is known. They run before any study.

        Knobs have their defaults here, and `recipe` has torch's betas, no warm-up and no clipping.
        """
        return ()

    def signature(self, trained: Trained) -> Iterable[Check]:
        """Checks that the mechanism is at work in a model trained on the track."""
        return ()

    def controls(self) -> Mapping[str, type[Idea] | Idea]:
        """Named ideas that keep this one's side effects and drop its mechanism."""
        return {}


class BadReturn(HoldsupError):
    """A hook returned the wrong thing. The hook has ended, so the traceback does not show it."""

    def __init__(self, hook: str, problem: str) -> None:
        super().__init__(hook, problem)
        self.hook, self.problem = hook, problem

    def __str__(self) -> str:
        return f"`{self.hook}` {self.problem}"


def checked_loss(loss: object) -> Tensor:
    if not isinstance(loss, Tensor):
        raise BadReturn("loss", f"must return a scalar tensor, not {type(loss).__name__}.")
    if loss.numel() != 1:
        shape = tuple(loss.shape)
        raise BadReturn("loss", f"must return a scalar, not shape {shape}. Reduce it with .mean().")
    return loss


def listed_checks(hook: str, returned: object) -> list[Check]:
    checks: list[Any] = list(returned) if isinstance(returned, Iterable) else [returned]
    for check in checks:
        if not isinstance(check, Check):
            raise BadReturn(hook, f"must yield holdsup.Check objects, not {type(check).__name__}.")
    return checks


def declared_knobs(cls: type[Idea]) -> dict[str, Knob]:
    """A class's knobs in the order declared, except any that a subclass replaced by a constant."""
    attributes = {name: x for parent in reversed(cls.__mro__) for name, x in vars(parent).items()}
    return {name: x for name, x in attributes.items() if isinstance(x, Knob)}


def overrides(idea: Idea, hook: str) -> bool:
    return hook in vars(idea) or getattr(type(idea), hook) is not getattr(Idea, hook)


def fresh(idea: Idea, knobs: Mapping[str, Value], constant_rate: bool = False) -> Idea:
    """Build a new instance with the arguments of `idea`. Its `__init__` already sees `knobs`."""
    args, kwargs = idea._arguments
    cls = type(idea)
    instance = cls.__new__(cls, *args, **kwargs)
    own: dict[str, Any] = dict(knobs)
    recipe = Recipe(**{name: own.pop(name) for name in RECIPE_KNOBS if name in own})
    vars(instance).update(own, recipe=recipe, _constant_rate=constant_rate)
    cls.__init__(instance, *args, **kwargs)
    return instance
