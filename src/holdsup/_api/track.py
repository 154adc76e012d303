"""`Track`: data, a metric, a training budget, a margin and the models to train."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Dataset, default_collate

from holdsup._errors import HoldsupError

Rows = tuple[Tensor, Tensor]
"""Inputs and targets, with rows along the first dimension. The inputs may be a dict of tensors."""
Source = Rows | Dataset[Any]
PADDING = -100
"""The target value that the loss ignores, like `ignore_index` in torch's cross-entropy."""


class Track:
    """A task to train on: its data, its model and its metric.

    Define `model` (or `models`), and one source of data: `data` if it is generated for each seed,
    `rows` if it is a finite set. Either gives `(x, y)` pairs or torch `Dataset`s. Integer targets
    mean classification, and float ones regression.

    >>> class Sine(holdsup.Track):
    ...     def data(self, seed):
    ...         return [(x, x.sin()) for x in torch.randn(3, 100, 1)]
    ...     def model(self):
    ...         return nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    >>> holdsup.check("baseline", track=Sine, workers=0).summary
    'One untuned run on Sine reached mse ...'
    """

    epochs: int = 18
    run_steps: int | None = None
    """The updates in a run, in place of `epochs`."""
    batch_size: int = 64
    lr: float = 0.01
    """Where the search for the learning rate starts."""
    margin: str | float = "2%"
    metric: str | None = None
    """The name of what `score` or `score_all` measures."""
    higher_is_better: bool = False
    """You must set this if you define `score` or `score_all`."""
    run_budget: int | None = None
    """The default for `--budget`. If it is None, it follows from the FLOPs of a run."""

    _version = 1
    """Raise it whenever a built-in track changes its scores. No two versions are ever compared."""
    _recipe_start: ClassVar[Mapping[str, float]] = {}
    """The values from which tuning starts for the recipe's knobs, other than `lr`."""
    _classic_rates = (0.0015, 0.003, 0.006)
    _predicts_next_token = False
    _test_groups: Tensor | None = None
    """Where `data` gives fixed test rows that are not independent, a number from 0 for each."""
    """Whether the task is next-token prediction, where no output may depend on later tokens."""
    _class_axis: int | None = None
    """The axis of a prediction that holds the classes, for when its shape is ambiguous."""
    _size_on_gpu = 1
    """The smallest size that `--scale` uses on an accelerator."""

    def data(self, seed: int) -> tuple[Source, Source, Source]:
        """Training, validation and test rows. The global random generators are seeded for you."""
        raise HoldsupError(f"{type(self).__name__} must define `data(self, seed)` or `rows(self)`.")

    def rows(self) -> Source | None:
        """All rows of a finite data set. holdsup splits them."""
        return None

    def prepare(self, train: Any, rows: Any) -> Any:
        """Transform `rows` with whatever was fitted on `train`, such as a scaling."""
        return rows

    def collate_batch(self, items: list[Any]) -> Any:
        """A `Dataset`'s items as one batch: `(x, y)`, or a dict with the targets as "labels"."""
        return default_collate(items)

    def augment_batch(self, x: Any, y: Tensor) -> tuple[Any, Tensor]:
        """A training batch, changed at random. Every arm gets the same draws."""
        return x, y

    def model(self) -> nn.Module:
        """A new, untrained model. The global random generators are seeded for you."""
        raise HoldsupError(f"{type(self).__name__} must define `model(self)` or `models(self)`.")

    def models(self) -> Mapping[str, Callable[[], nn.Module]]:
        """Several models by name, for `--model`. The first is the default."""
        return {"default": self.model}

    def criterion(self, prediction: Tensor, y: Tensor) -> Tensor:
        """The training loss: mean squared error, or cross-entropy for integer targets."""
        return _standard_loss(self, prediction, y, "mean")

    def score(self, prediction: Tensor, y: Tensor) -> Tensor:
        """The metric, one value a row. Unless overridden, it is the criterion."""
        if type(self).criterion is Track.criterion:
            losses = _standard_loss(self, prediction, y, "none").reshape(len(y), -1)
            if y.is_floating_point():
                return losses.mean(1)
            return losses.sum(1) / (y != PADDING).reshape(len(y), -1).sum(1).clamp(min=1)
        batches = prediction[:, None], y[:, None]  # each row becomes a batch of one
        # Try vmap first: scoring row by row can take longer than training the model.
        with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
            return torch.vmap(self.criterion)(*batches)
        return torch.stack([self.criterion(*row) for row in zip(*batches, strict=True)])

    def score_all(self, prediction: Tensor, y: Tensor) -> float:
        """In place of `score`, for a metric that is no mean over rows, such as an AUC."""
        raise NotImplementedError

    def at_size(self, size: int) -> "Track":
        """For `--scale`: this track, with a run that takes about `size` times the FLOPs."""
        raise HoldsupError(
            "This track has one size. --scale needs text, tabular, or a track that defines "
            "`at_size(self, size)`."
        )

    def _score_unit(self, train: Any) -> float:
        """What a score must be multiplied by to undo `prepare`'s scaling of the target."""
        return 1.0


def defines(track: Track, hook: str) -> bool:
    return getattr(type(track), hook) is not getattr(Track, hook)


def class_axis(prediction: Tensor, y: Tensor) -> int | None:
    """The axis that holds the classes: 1, as torch has it, or -1. None if the shape fits both."""
    fits_second, fits_last = (
        shape == y.shape[1:] for shape in (prediction.shape[2:], prediction.shape[1:-1])
    )
    return 1 if y.ndim < 2 or not fits_last else None if fits_second else -1


def _standard_loss(track: Track, prediction: Tensor, y: Tensor, reduction: str) -> Tensor:
    if not y.is_floating_point():
        if (class_axis(prediction, y) or track._class_axis) == -1:
            prediction, y = prediction.flatten(0, -2), y.flatten()
        return F.cross_entropy(prediction, y, reduction=reduction)
    if prediction.shape != y.shape:  # broadcasting would quietly compare every row with every other
        raise ValueError(
            f"the prediction has shape {tuple(prediction.shape)}, and the target {tuple(y.shape)}"
        )
    return F.mse_loss(prediction, y, reduction=reduction)
