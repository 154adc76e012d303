"""A track made ready for one study: each seed's data, initial weights and batch order."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from holdsup._api.track import Rows, Source, Track, class_axis, defines
from holdsup._data.repeats import FEWEST_ROWS, groups_of
from holdsup._errors import HoldsupError, unknown
from holdsup._sources.files import watching
from holdsup._tracks.table import TableTrack
from holdsup._worker.base_models import BaseModels, accept_dicts
from holdsup._worker.flops import FlopCounter
from holdsup._worker.splits import (
    SCORED_AT_ONCE,
    InMemory,
    Split,
    Splits,
    bytes_of,
    checked,
    content,
    copied,
    glimpse,
    size_of,
    split_of,
    subset,
)
from holdsup._worker.streams import generator, seed_globals, undisturbed
from holdsup._worker.torch_private import tree_leaves

REHEARSAL_SEED = 2**31 - 1  # no study uses this seed
_MOST_HELD_OUT = 10_000
_CACHE_BYTES = 128 << 20


class Workload:
    """The data, initial weights and batch order that arms share, which makes their runs paired."""

    def __init__(
        self,
        track: Track,
        model: str | None = None,
        *,
        study_seed: int = 0,
        device: str = "cpu",
        constant_rate: bool = False,
    ) -> None:
        self.track, self.device, self.constant_rate = track, torch.device(device), constant_rate
        for name in ("epochs" if track.run_steps is None else "run_steps", "batch_size"):
            if not isinstance(value := getattr(track, name), int) or value < 1:
                raise HoldsupError(f"A track's {name} must be a whole number above 0: {value!r}.")
        models = track.models()
        self.model_name = model or next(iter(models))
        if self.model_name not in models:
            raise unknown("model on this track called", self.model_name, models)
        self._base_models = BaseModels(models[self.model_name], self.device)
        self._study_seed = study_seed
        self._splits: dict[int, Splits] = {}
        self.opened: dict[str, bool] = {}
        """The files that the track opened for its data or model, and whether it wrote to each."""

    @cached_property
    def _rows(self) -> Source | None:
        with undisturbed(self.device):
            seed_globals(0, "data", self.device)
            rows = self.track.rows()
        return None if rows is None else checked(rows, "rows")

    @cached_property
    def _groups(self) -> Tensor:
        """A group number for each row of a finite data set. Duplicate rows share a number."""
        if isinstance(self.track, TableTrack):
            return torch.from_numpy(self.track.dataset.groups)
        if isinstance(self._rows, tuple):
            *inputs, target = map(bytes_of, tree_leaves(self._rows))
            return torch.from_numpy(groups_of(inputs, target))
        # A Dataset may be too large to read through, so each of its rows counts as different.
        return torch.from_numpy(groups_of([], np.arange(size_of(self._rows))))

    @cached_property
    def test_groups(self) -> Tensor | None:
        """A group number from 0 for each test row, or None if all of them are independent."""
        if not self.is_split_by_study:
            return self.track._test_groups
        different, groups = self._groups[self.partition(0)[2]].unique(return_inverse=True)
        return groups if len(different) < len(groups) == self.test_rows else None

    @property
    def is_split_by_study(self) -> bool:
        return self._rows is not None

    @cached_property
    def test_rows(self) -> int | None:
        """How many test rows there are, if all seeds are scored on the same ones."""

        def inputs(seed: int) -> str:
            return self._content(self._drawn(seed)[2:], targets=False)

        fixed = self.is_split_by_study or inputs(0) == inputs(1)
        return self.splits(0).test.size if fixed else None

    @cached_property
    def example(self) -> Rows:
        """A few validation rows."""
        return self.whole(self.splits(REHEARSAL_SEED).validation.head(32))

    @cached_property
    def example_prediction(self) -> Any:
        """The untrained model's prediction for `example`."""
        with undisturbed(self.device), torch.no_grad():
            return self.base_model(REHEARSAL_SEED).to(self.device).eval()(self.example[0])

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """The keys of the inputs, if they are a dict."""
        x: object = self.example[0]
        return tuple(x) if isinstance(x, Mapping) else ()

    @cached_property
    def is_plain(self) -> bool:
        """Whether batches are slices of two tensors: no Dataset, dict inputs or augmentation."""
        in_memory = all(isinstance(x, InMemory) for x in self.splits(REHEARSAL_SEED).parts)
        return in_memory and not (self.input_names or defines(self.track, "augment_batch"))

    @FlopCounter.paused()
    def splits(self, seed: int) -> Splits:
        if seed not in self._splits:
            with watching(self.opened):
                raw = self._drawn(seed)
                prepared = [
                    checked(self.track.prepare(copied(raw[0]), copied(rows)), "prepare")
                    for rows in raw
                ]
            train, validation, test = (split_of(x, self.track, self.device) for x in prepared)
            splits = Splits(train, validation, test, self.track._score_unit(raw[0]))
            while self._splits and (len(self._splits) + 1) * splits.nbytes > _CACHE_BYTES:
                del self._splits[next(iter(self._splits))]
            self._splits[seed] = splits
        return self._splits[seed]

    def _drawn(self, seed: int) -> list[Source]:
        if self._rows is not None:
            return [subset(self._rows, x) for x in self.partition(seed)]
        with undisturbed(self.device):
            seed_globals(seed, "data", self.device)
            drawn = self.track.data(seed)
        if not isinstance(drawn, tuple | list) or len(drawn) != 3:
            raise HoldsupError("A track's `data` must return (train, validation, test).")
        return [checked(rows, "data") for rows in drawn]

    def _content(self, sources: list[Source], targets: bool = True) -> str:
        parts = (self.whole(glimpse(split_of(x, self.track, self.device))) for x in sources)
        return content((x, y if targets else y[:0]) for x, y in parts)

    def check_repeats(self) -> None:
        """Refuse a track whose data differ for the same seed.

        Pairing and stored trials rely on it.
        """
        if self._rows is None and self._content(self._drawn(0)) != self._content(self._drawn(0)):
            raise HoldsupError(
                "A track's `data` gave different rows for the same seed. Pass `seed` to any "
                "generator that it creates, as in np.random.default_rng(seed)."
            )

    def partition(self, seed: int) -> list[Tensor]:
        """The training, validation and test rows. Equal rows stay together.

        Test rows are set aside once per study; each seed splits the rest anew.
        """
        sizes = self._groups.bincount()
        groups = torch.arange(len(sizes))
        test, rest = _held_out(groups, sizes, generator(self._study_seed, "holdout"))
        validation, train = _held_out(rest, sizes, generator(seed, "data"))
        parts = train, validation, test
        # Each group's position in the order train, validation, test.
        place = torch.cat(parts).argsort()
        rows = place[self._groups].argsort(stable=True)
        return list(rows.split([int(sizes[part].sum()) for part in parts]))

    def base_model(self, seed: int) -> nn.Module:
        with watching(self.opened):
            wants_dicts, model = self.input_names, self._base_models(seed)
        if wants_dicts:
            accept_dicts(model)
        return model

    def settle_class_axis(self) -> None:
        """Find the prediction's class axis, from the first batch whose shape is unambiguous.

        A batch of variable length may happen to have as many positions as there are classes.
        """
        if self.is_plain or self.example[1].ndim < 2 or self.example[1].is_floating_point():
            return
        with undisturbed(self.device), torch.no_grad():
            model = self.base_model(REHEARSAL_SEED).to(self.device).eval()
            pieces = self.pieces(glimpse(self.splits(REHEARSAL_SEED).validation))
            axes = (class_axis(p, y) for x, y in pieces if isinstance(p := model(x), Tensor))
            self.track._class_axis = next(filter(None, axes), None)

    def steps(self, seed: int, step_multiplier: float = 1.0) -> int:
        batches = math.ceil(self.splits(seed).train.size / self.track.batch_size)
        return math.ceil(
            round((self.track.run_steps or self.track.epochs * batches) * step_multiplier, 6)
        )

    def epochs(self, seed: int) -> Iterator[Tensor]:
        """The order of the training rows, epoch after epoch, without end."""
        rows, order = self.splits(seed).train.size, generator(seed, "order")
        while True:
            yield torch.randperm(rows, generator=order).to(self.device)

    def training_batch(self, train: Split, rows: Tensor, seed: int, number: int) -> Rows:
        """Load and augment the run's batch number `number`, with the same draws in every arm."""
        if self.is_plain:
            return train.take(rows)
        with self._fetching(seed, number):
            return self.track.augment_batch(*train.take(rows))

    def whole(self, split: Split) -> Rows:
        with self._fetching(0, 0):
            return split.take(torch.arange(split.size))

    def pieces(self, split: Split) -> Iterator[Rows]:
        """The rows of a split in order, in chunks of the size that is scored at once."""
        is_small = isinstance(split, InMemory) and not self.input_names
        size = SCORED_AT_ONCE if is_small else self.track.batch_size
        for number, rows in enumerate(torch.arange(split.size).split(size)):
            with self._fetching(0, number):
                piece = split.take(rows)
            yield piece

    @contextmanager
    def _fetching(self, seed: int, number: int) -> Iterator[None]:
        with undisturbed(self.device), FlopCounter.paused(), watching(self.opened):
            seed_globals(seed, "batches", self.device, number)
            yield


def _held_out(groups: Tensor, sizes: Tensor, order: torch.Generator) -> tuple[Tensor, Tensor]:
    """Split the groups into a random held-out quarter, of limited size, and the rest."""
    groups = groups[torch.randperm(len(groups), generator=order)]
    fitting = int((sizes[groups].cumsum(0) <= _MOST_HELD_OUT).sum())
    held = min(len(groups) // 4, max(fitting, FEWEST_ROWS))
    return groups[:held], groups[held:]
