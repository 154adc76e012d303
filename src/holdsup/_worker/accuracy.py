"""`--metric accuracy`: a classification track, scored by its share of right answers."""

import torch
from torch import Tensor

from holdsup._api.track import PADDING, Track, class_axis
from holdsup._errors import HoldsupError


class _ByAccuracy(Track):
    # A share of the mean would be far too coarse: 2% of an accuracy of 0.97 is most of its errors.
    metric, higher_is_better, margin = "accuracy", True, 0.005
    score_all = Track.score_all

    def score(self, prediction: Tensor, y: Tensor) -> Tensor:
        if (right := right_answers(self, prediction, y)) is None:
            raise HoldsupError(
                "--metric accuracy needs a track with classes as its targets, and a model that "
                "gives a score for each class. If it predicts at several positions, there must not "
                "be as many positions as classes."
            )
        counted = (y != PADDING).reshape(len(y), -1)
        shares = (right.reshape(counted.shape) & counted).sum(1) / counted.sum(1).clamp(min=1)
        # Even NaN has a largest class, which must not hide that a run diverged.
        return torch.where(prediction.isnan().reshape(len(y), -1).any(1), torch.nan, shares)


def judge_by_accuracy(track: Track) -> None:
    """Its training loss stays as it is."""
    for name in vars(_ByAccuracy).keys() & vars(track).keys():
        delattr(track, name)
    track.__class__ = type(f"{type(track).__name__}ByAccuracy", (_ByAccuracy, type(track)), {})


def right_answers(track: Track, prediction: Tensor, y: Tensor) -> Tensor | None:
    """Whether the likeliest class is the target, for each target.

    None if there are no classes, or if nothing shows which axis holds them.
    """
    if y.is_floating_point() or getattr(prediction, "ndim", 0) != y.ndim + 1:
        return None
    axis = class_axis(prediction, y) or track._class_axis
    return None if axis is None else prediction.argmax(axis) == y
