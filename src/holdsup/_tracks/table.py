"""A user's table as a track."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from holdsup._api.track import Rows, Track
from holdsup._data.encoding import EncodedTable
from holdsup._tracks.models import mlp_tiny

_MOST_CATEGORIES = 32  # per text column; rarer values share the all-zero code
_STEPS = 126, 1000  # a run has about this many at the least and at the most


class TableTrack(Track):
    """Scaling, filling of gaps and the choice of categories are fitted on training rows alone."""

    def __init__(self, dataset: EncodedTable) -> None:
        self.dataset = dataset
        rows = len(dataset.target) * 9 // 16  # what the two splits leave to train on
        self.batch_size = 64 if rows <= 10_000 else 256
        batches = math.ceil(rows / self.batch_size)
        self.epochs = max(math.ceil(_STEPS[0] / batches), min(18, _STEPS[1] // batches))
        self.numbers = torch.tensor(dataset.numbers)
        self.codes = torch.tensor(dataset.codes)
        self.has_gaps = self.numbers.isnan().any(dim=0)
        self.widths = [min(int(column.max()) + 1, _MOST_CATEGORIES) for column in self.codes.T]

    def rows(self) -> Rows:
        """Row numbers stand in for the inputs, until `prepare` can encode them."""
        y = torch.tensor(self.dataset.target)
        return torch.arange(len(y)), y if self.dataset.classes else y[:, None]

    def prepare(self, train: Rows, rows: Rows) -> Rows:
        numbers = self.numbers[rows[0]]
        parts = [_standardised(numbers, self.numbers[train[0]]), numbers.isnan()[:, self.has_gaps]]
        for column, width in zip(self.codes.T, self.widths, strict=True):
            counts = column[train[0]].bincount(minlength=width)
            common = counts.argsort(descending=True, stable=True)[:width]
            parts.append((column[rows[0], None] == common) & (counts[common] > 0))
        y = rows[1] if self.dataset.classes else _standardised(rows[1], train[1])
        return torch.cat([part.float() for part in parts], dim=1), y

    def _score_unit(self, train: Rows) -> float:
        return 1.0 if self.dataset.classes else float(_moments(train[1])[1]) ** 2

    def models(self) -> Mapping[str, Callable[[], nn.Module]]:
        inputs = self.numbers.shape[1] + int(self.has_gaps.sum()) + sum(self.widths)
        return {"mlp_tiny": lambda: mlp_tiny(inputs, self.dataset.classes or 1)}


def _moments(train: Tensor) -> tuple[Tensor, Tensor]:
    mean = train.nanmean(dim=0)
    deviation = (train - mean).square().nanmean(dim=0).sqrt()
    return mean, torch.where(deviation > 1e-12 * mean.abs(), deviation, 1.0)


def _standardised(values: Tensor, train: Tensor) -> Tensor:
    """A gap becomes 0, the training mean."""
    mean, deviation = _moments(train)
    return ((values - mean) / deviation).nan_to_num().float()
