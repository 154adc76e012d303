"""An optimizer's parameters, read and written as one vector."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.optim import Optimizer

Loss = Callable[[], Tensor]
"""Computes a scalar from the parameters' present values. It does not call `backward`."""


def trainable(optimizer: Optimizer) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


@torch.no_grad()
def read(parameters: list[Tensor]) -> Tensor:
    return flatten(parameters)


@torch.no_grad()
def write(parameters: list[Tensor], weights: Tensor) -> None:
    # Copied, not rebound as torch's vector_to_parameters does: cuDNN's RNNs own their storage.
    for p, part in zip(parameters, weights.split([p.numel() for p in parameters]), strict=True):
        p.copy_(part.view_as(p))


@contextmanager
def restoring(parameters: list[Tensor]) -> Iterator[Tensor]:
    """Yield the present weights, and put them back afterwards, whatever happens."""
    weights = read(parameters)
    try:
        yield weights
    finally:
        write(parameters, weights)


def gradient(loss: Tensor, parameters: list[Tensor], create_graph: bool = False) -> Tensor:
    return flatten(
        torch.autograd.grad(loss, parameters, create_graph=create_graph, materialize_grads=True)
    )
