"""From a model's predictions to a run's score."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from holdsup._api.track import PADDING, Track, defines
from holdsup._errors import HoldsupError
from holdsup._worker.accuracy import right_answers
from holdsup._worker.torch_private import tree_leaves, tree_map

USE_SCORE_ALL = "For a metric of the whole set, such as F1, define `score_all` in place of `score`."
_FOLDS = 32  # the jackknife leaves out one of this many folds at a time

Piece = tuple[Any, Tensor]
"""The prediction for some rows, and their targets."""


class Scored(NamedTuple):
    score: float
    rows: Tensor | None
    """Values whose spread gives the score's sampling error: per-row scores, or pseudo-values."""
    accuracy: float | None


@torch.no_grad()
def scored(
    track: Track,
    pieces: Iterable[Piece],
    unit: float,
    *,
    by_row: bool = False,
    groups: Tensor | None = None,
) -> Scored:
    """Score the predictions.

    Rows with the same number in `groups` are not independent, and count as one observation.
    """
    whole, kept, hits = defines(track, "score_all"), [], []
    scores: list[Tensor] = []
    for prediction, y in pieces:
        if whole or not scores:
            kept.append(tree_map(Tensor.cpu, (prediction, y)) if whole else (prediction, y))
        if not whole:
            scores.append(row_scores(track, prediction, y))
        if (right := right_answers(track, prediction, y)) is not None:
            hits.append(right[y >= 0])
    accuracy = torch.cat(hits).float().mean().item() if hits else None
    if whole:
        return Scored(*_as_a_whole(track, kept, by_row, groups), accuracy)
    if len(scores) > 1 and depends_on_other_rows(track, *kept[0]):
        raise HoldsupError(
            "The `score` of a row depends on the rows that are scored with it, so a mean over "
            f"pieces of the set would be wrong. {USE_SCORE_ALL}"
        )
    rows = torch.cat(scores) * unit
    score = float(rows.mean())
    if groups is not None:  # each group's sum, scaled so that the mean stays the score
        rows = groups.bincount(rows) / groups.bincount().double().mean()
    return Scored(score, rows if by_row else None, accuracy)


def row_scores(track: Track, prediction: Any, y: Tensor) -> Tensor:
    score = track.score(prediction, y)
    if not isinstance(score, Tensor) or score.ndim == 0 or len(score) != len(y):
        raise HoldsupError(
            f"A track's `score` must return a tensor of one value a row. {USE_SCORE_ALL}"
        )
    return score.cpu().double().reshape(len(y), -1).mean(1)


def depends_on_other_rows(track: Track, prediction: Any, y: Tensor) -> bool:
    if not defines(track, "score") or len(y) < 4:
        return False
    halves = slice(len(y) // 2), slice(len(y) // 2, None)
    apart = torch.cat([row_scores(track, *_part((prediction, y), half)) for half in halves])
    together, again = (row_scores(track, prediction, y) for _ in range(2))
    rounding = 1e-5 * float(together.nan_to_num(0, 0, 0).abs().mean())
    agrees = partial(torch.allclose, together, rtol=1e-4, atol=rounding, equal_nan=True)
    # A score that uses random numbers never agrees with itself, so it cannot be tested.
    return agrees(again) and not agrees(apart)


def _part(piece: Piece, rows: slice | Tensor) -> Any:
    """Select rows of a prediction and its targets. Parts without rows, such as a loss, are kept."""
    size = piece[1].shape[:1]
    return tree_map(lambda x: x[rows] if getattr(x, "shape", ())[:1] == size else x, piece)


def _joined(*parts: Tensor) -> Tensor:
    """Concatenate batches of different lengths.

    Integers are padded with `PADDING`, others with 0.
    """
    longest = [max(sizes) for sizes in zip(*(part.shape[1:] for part in parts), strict=True)]
    padded = []
    for part in parts:
        lacking = [n - size for n, size in zip(longest, part.shape[1:], strict=True)]
        sides = [side for n in reversed(lacking) for side in (0, n)]
        padded.append(F.pad(part, sides, value=PADDING if part.dtype == torch.long else 0))
    return torch.cat(padded)


def _as_a_whole(
    track: Track, pieces: Sequence[Piece], by_row: bool, groups: Tensor | None
) -> tuple[float, Tensor | None]:
    """Score the whole set with `score_all`.

    Such a metric has no per-row values, so jackknife pseudo-values stand in for them.
    """
    everything = tree_map(_joined, *pieces)
    if any(part.isnan().any() for part in tree_leaves(everything[0])):
        return math.nan, None
    score = float(track.score_all(*everything))
    if not by_row:
        return score, None
    groups = torch.arange(len(everything[1])) if groups is None else groups
    folds = min(_FOLDS, int(groups.max()) + 1)
    fold = groups % folds
    without = [float(track.score_all(*_part(everything, fold != k))) for k in range(folds)]
    return score, folds * score - (folds - 1) * torch.tensor(without, dtype=torch.double)
