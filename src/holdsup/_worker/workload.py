"""A track made ready for one study: each seed's data, initial weights and batch order."""

import copy
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from holdsup._api.track import Rows, Track
from holdsup._errors import HoldsupError, unknown
from holdsup._worker.streams import generator, seed_globals, undisturbed

FEWEST_ROWS = 40
_MOST_HELD_OUT = 10_000
_CACHE_BYTES = 128 << 20


@dataclass(frozen=True)
class Splits:
    train: Rows
    validation: Rows
    test: Rows
    score_unit: float

    @property
    def nbytes(self) -> int:
        return sum(t.nbytes for rows in (self.train, self.validation, self.test) for t in rows)


class Workload:
    """All that is the same for every arm. This is what pairs them."""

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
        for name in ("epochs", "batch_size"):
            if not isinstance(value := getattr(track, name), int) or value < 1:
                raise HoldsupError(f"A track's {name} must be a whole number above 0: {value!r}.")
        models = track.models()
        self.model_name = model or next(iter(models))
        if self.model_name not in models:
            raise unknown("model on this track called", self.model_name, models)
        self._build = models[self.model_name]
        self._study_seed = study_seed
        self._splits: dict[int, Splits] = {}

    @cached_property
    def _rows(self) -> Rows | None:
        with undisturbed(self.device):
            seed_globals(0, "data", self.device)
            rows = self.track.rows()
        return None if rows is None else _checked(rows, "rows")

    @property
    def is_split_by_study(self) -> bool:
        return self._rows is not None

    @cached_property
    def test_rows(self) -> int | None:
        """How many test rows there are, if all seeds are scored on the same ones."""
        x = self.splits(0).test[0]
        fixed = self.is_split_by_study or self._drawn(0)[2][0].equal(self._drawn(1)[2][0])
        return len(x) if fixed else None

    def splits(self, seed: int) -> Splits:
        if seed not in self._splits:
            raw = self._drawn(seed)
            prepared = [
                _checked(self.track.prepare(_copied(raw[0]), _copied(rows)), "prepare")
                for rows in raw
            ]
            train, validation, test = (
                (_plain(x, self.device), _plain(y, self.device, labels=True)) for x, y in prepared
            )
            splits = Splits(train, validation, test, self.track._score_unit(raw[0]))
            while self._splits and (len(self._splits) + 1) * splits.nbytes > _CACHE_BYTES:
                del self._splits[next(iter(self._splits))]
            self._splits[seed] = splits
        return self._splits[seed]

    def _drawn(self, seed: int) -> list[Rows]:
        if self._rows is not None:
            x, y = self._rows
            return [(x[part], y[part]) for part in self._partition(len(x), seed)]
        with undisturbed(self.device):
            seed_globals(seed, "data", self.device)
            drawn = self.track.data(seed)
        if not isinstance(drawn, tuple | list) or len(drawn) != 3:
            raise HoldsupError("A track's `data` must return (train, validation, test).")
        return [_checked(rows, "data") for rows in drawn]

    def check_repeats(self) -> None:
        """Pairing, and every stored trial, rest on a seed always giving the same data."""
        if self._rows is None and content(self._drawn(0)) != content(self._drawn(0)):
            raise HoldsupError(
                "A track's `data` gave different rows for the same seed. Pass `seed` to any "
                "generator that it creates, as in np.random.default_rng(seed)."
            )

    def _partition(self, rows: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
        """Test rows are set aside once per study; each seed splits the rest anew."""
        if rows < FEWEST_ROWS:
            raise HoldsupError(f"A track needs at least {FEWEST_ROWS} rows, and has {rows}.")
        order = torch.randperm(rows, generator=generator(self._study_seed, "holdout"))
        held = min(rows // 4, _MOST_HELD_OUT)
        test, rest = order[:held], order[held:]
        rest = rest[torch.randperm(len(rest), generator=generator(seed, "data"))]
        held = min(len(rest) // 4, _MOST_HELD_OUT)
        return rest[held:], rest[:held], test

    def base_model(self, seed: int) -> nn.Module:
        borrows = self._borrows_modules
        seed_globals(seed, "weights", self.device)
        return copy.deepcopy(self._built()) if borrows else self._built()

    @cached_property
    def _borrows_modules(self) -> bool:
        """As when every model is built around one backbone, which trials must not share."""
        return share_tensors(self._built(), self._built())

    def _built(self) -> nn.Module:
        model = self._build()
        if not isinstance(model, nn.Module):
            raise HoldsupError(f"A track's model must be an nn.Module, not {type(model).__name__}.")
        return model

    def steps_per_epoch(self, seed: int) -> int:
        return math.ceil(len(self.splits(seed).train[0]) / self.track.batch_size)

    def steps(self, seed: int, stretch: float = 1.0) -> int:
        return math.ceil(round(self.track.epochs * self.steps_per_epoch(seed) * stretch, 6))

    def epochs(self, seed: int) -> Iterator[Tensor]:
        """The order of the training rows, epoch after epoch, without end."""
        rows, order = len(self.splits(seed).train[0]), generator(seed, "order")
        while True:
            yield torch.randperm(rows, generator=order).to(self.device)


def content(parts: Sequence[Rows]) -> str:
    """A digest of the values in some rows."""
    arrays = (tensor.detach().cpu().numpy() for rows in parts for tensor in rows)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def share_tensors(one: nn.Module, other: nn.Module) -> bool:
    mine, theirs = (
        {t.data_ptr() for t in (*model.parameters(), *model.buffers()) if t.numel()}
        for model in (one, other)
    )
    return bool(mine & theirs)


def _copied(rows: Rows) -> Rows:
    """For a hook that may work in place."""
    return rows[0].clone(), rows[1].clone()


def _checked(rows: object, hook: str) -> Rows:
    if not isinstance(rows, tuple | list) or len(rows) != 2:
        raise HoldsupError(f"A track's `{hook}` must give each set of rows as a pair (x, y).")
    x, y = (torch.as_tensor(part) for part in rows)
    if not (x.ndim and y.ndim and len(x) == len(y) > 1):
        raise HoldsupError(
            f"A track's `{hook}` gave x of shape {tuple(x.shape)} and y of shape "
            f"{tuple(y.shape)}. Both need the same number of rows, along their first dimension."
        )
    return x, y


def _plain(values: Tensor, device: torch.device, labels: bool = False) -> Tensor:
    """In the types that torch's layers and losses expect, whatever NumPy made."""
    dtype = torch.get_default_dtype() if values.is_floating_point() else None
    return values.detach().to(device, dtype or (torch.long if labels else values.dtype))
