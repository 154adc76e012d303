"""The weights of many models side by side, with each model left holding a view of its own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from holdsup._worker.stacked import Unstackable
from holdsup._worker.torch_private import tensor_dicts


def tensors_of(model: nn.Module) -> list[Tensor]:
    return [*model.parameters(), *model.buffers()]


class Weights:
    def __init__(self, models: Sequence[nn.Module]) -> None:
        by_tensor = list(zip(*map(tensors_of, models), strict=True))
        self.trained = [index for index, same in enumerate(by_tensor) if same[0].requires_grad]
        if len({by_tensor[index][0].dtype for index in self.trained}) != 1:
            raise Unstackable("its parameters are of several types")
        with torch.no_grad():
            self.tensors = [torch.stack(same) for same in by_tensor]
        # Trained tensors are slices of one matrix, a row per trial, which AdamW updates at once.
        self.flat = flattened([self.tensors[index] for index in self.trained])
        sizes = [by_tensor[index][0].numel() for index in self.trained]
        for index, piece in zip(self.trained, self.flat.split(sizes, dim=1), strict=True):
            self.tensors[index] = piece.view(self.tensors[index].shape).detach().requires_grad_()
        for stacked, same in zip(self.tensors, by_tensor, strict=True):
            for own, view in zip(same, stacked.detach(), strict=True):
                own.data = view


def flattened(stacked: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(len(tensor), -1) for tensor in stacked], dim=1)


class TensorSlots:
    """The places where a model holds its tensors, for running it with other ones.

    `torch.func.functional_call` does the same, but looks every name up again on each call.
    """

    def __init__(self, model: nn.Module) -> None:
        indices = {id(tensor): index for index, tensor in enumerate(tensors_of(model))}
        self._slots: list[tuple[dict[str, Any], str, Tensor, int]] = [
            (holder, name, own, indices[id(own)])
            for module in model.modules()
            for holder in tensor_dicts(module)
            for name, own in holder.items()
            if own is not None
        ]

    @contextmanager
    def holding(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        for holder, name, _, index in self._slots:
            holder[name] = tensors[index]
        try:
            yield
            for holder, name, _, index in self._slots:
                if holder[name] is not tensors[index]:
                    raise Unstackable(f"its model replaces `{name}` as it runs")
        finally:
            for holder, name, own, _ in self._slots:
                holder[name] = own
