"""Predict the next byte of a text."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from holdsup._api.track import Rows, Track
from holdsup._tracks.gpt import GPT, HEAD_WIDTH

# In a few hundred steps the model learns to use only the last few bytes. With more positions than
# that, the step at which it finds them is luck, and that luck hides small gains.
CONTEXT = 8
_LONGEST_BLOCK, _FEWEST_BLOCKS = 16_384, 200
# Which block of every ten is held out for each set. The two are not adjacent.
_VALIDATION, _TEST = 3, 8
_HELD_OUT = 4096  # the most windows in the validation set, and in the test set
# Draw this many times the rows that a run needs, so that a baseline given more steps repeats none.
_SPARE = 4


class Text(Track):
    """Next-byte prediction. The text is split by long blocks, and no window crosses between two."""

    batch_size, lr = 64, 0.011
    metric, higher_is_better, margin = "cross-entropy", False, "0.5%"
    _version = 2
    _recipe_start: ClassVar = {
        "weight_decay": 0.006,
        "warmup": 0.45,
        "beta2": 0.96,
        "beta1": 0.67,
        "clip": 0.03,
    }
    _predicts_next_token = True
    _class_axis = -1
    _size_on_gpu = 16

    def __init__(self, text: bytes, size: int = 1) -> None:
        self.text, self.size = text, size
        self.run_steps = round(256 * size**0.5)
        self.run_budget = max(round(300 / size**0.5), 100)
        is_used = np.zeros(256, bool)
        is_used[raw := np.frombuffer(text, np.uint8)] = True
        self.tokens = int(is_used.sum())
        ids = torch.from_numpy((is_used.cumsum() - 1).astype(np.uint8)[raw])
        length = min(_LONGEST_BLOCK, len(ids) // _FEWEST_BLOCKS)
        self.blocks = ids[: len(ids) // length * length].view(-1, length)
        # Windows of one block are alike. Taken as independent, they give too narrow an interval.
        _, homes = _spread(self.blocks[_TEST::10])
        self._test_groups = homes.unique(return_inverse=True)[1]

    def at_size(self, size: int) -> Track:
        """Scale up: 4 times the FLOPs means twice the steps, and twice the weights."""
        return Text(self.text, size)

    def data(self, seed: int) -> tuple[Rows, Rows, Rows]:
        count, length = self.blocks.shape
        place = torch.arange(count) % 10
        train = ((place != _VALIDATION) & (place != _TEST)).nonzero()
        rows = _SPARE * self.batch_size * (self.run_steps or 0)
        starts = torch.randint(length - CONTEXT, (rows, 1))
        windows = self.blocks[train[torch.randint(len(train), (rows,))], starts + _window()]
        validation, test = (_spread(self.blocks[k::10])[0] for k in (_VALIDATION, _TEST))
        return _rows(windows), _rows(validation), _rows(test)

    def models(self) -> Mapping[str, Callable[[], nn.Module]]:
        width = HEAD_WIDTH * round(2 * self.size**0.27)
        return {"gpt_small": lambda: GPT(self.tokens, CONTEXT, width)}

    def criterion(self, prediction: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(prediction.flatten(0, 1), y.flatten())

    def score(self, prediction: Tensor, y: Tensor) -> Tensor:
        losses = F.cross_entropy(prediction.flatten(0, 1), y.flatten(), reduction="none")
        return losses.view_as(y).mean(1)


def _window() -> Tensor:
    return torch.arange(CONTEXT + 1)


def _spread(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Windows that do not overlap, evenly from all of these blocks, and the block of each."""
    windows = blocks.unfold(1, CONTEXT + 1, CONTEXT + 1)
    total = len(blocks) * windows.shape[1]
    count = min(_HELD_OUT, total)
    picks = torch.arange(count) * total // count
    return windows.flatten(0, 1)[picks], picks // windows.shape[1]


def _rows(windows: Tensor) -> Rows:
    return windows[:, :-1].long(), windows[:, 1:].long()
