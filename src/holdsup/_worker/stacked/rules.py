"""Batching rules for what `torch.vmap` cannot do, or does slowly."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from holdsup._worker.stacked import Unstackable
from holdsup._worker.stacked.gru import gru_layer

_DRAWS: dict[Any, Callable[..., Tensor]] = {
    torch.rand: torch.rand,
    torch.randn: torch.randn,
    torch.randint: torch.randint,
    torch.randperm: torch.randperm,
}
_DRAWS_LIKE: dict[Any, Callable[..., Tensor]] = {
    torch.rand_like: torch.rand,
    torch.randn_like: torch.randn,
}


class _Whole(torch.autograd.Function):
    """From inside `vmap`, call a function on the whole stack, with trials along dimension 0."""

    @staticmethod
    def forward(*_: Any) -> Tensor:
        raise Unstackable("it runs a layer whose weights belong to no trial")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing to save: autograd records what `vmap` below computes."""

    @staticmethod
    def vmap(
        info: Any, dims: Sequence[int | None], function: Callable[..., Tensor], *tensors: Tensor
    ) -> tuple[Tensor, int]:
        stacked = (
            t.expand(info.batch_size, *t.shape) if dim is None else t.movedim(dim, 0)
            for t, dim in zip(tensors, dims[1:], strict=True)
        )
        return function(*stacked), 0


def _on_whole_stack(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    result: Tensor = _Whole.apply(function, *tensors)  # type: ignore[no-untyped-call]
    return result


class StackRules(TorchFunctionMode):
    """Active while a stack's loss is computed."""

    def __init__(self, generators: Sequence[torch.Generator], anchor: Tensor) -> None:
        """`anchor` is any tensor that differs by trial; it tells `vmap` that a draw does too."""
        super().__init__()
        self._generators, self._anchor = generators, anchor
        self.applied = False

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.gru:
            self.applied = True
            return _gru(*args)
        if func in _DRAWS and kwargs.get("generator") is None:
            return self._draw(lambda g: _DRAWS[func](*args, **{**kwargs, "generator": g}))
        if func in _DRAWS_LIKE and not kwargs:
            shape, like = args[0].shape, {"dtype": args[0].dtype, "device": args[0].device}
            return self._draw(lambda g: _DRAWS_LIKE[func](shape, generator=g, **like))
        if func is F.dropout and kwargs["training"] and not kwargs["inplace"] and kwargs["p"]:
            x, keep = args[0], 1 - float(kwargs["p"])
            blank = torch.empty(x.shape, dtype=x.dtype, device=x.device)
            return x * self._draw(lambda g: blank.bernoulli_(keep, generator=g) / keep)
        return func(*args, **kwargs)

    def _draw(self, draw: Callable[[torch.Generator], Tensor]) -> Tensor:
        """Each trial draws from its own stream, just what it would draw on the loop."""
        self.applied = True
        return _on_whole_stack(
            lambda _: torch.stack([draw(generator) for generator in self._generators]), self._anchor
        )


def _gru(
    x: Tensor,
    first: Tensor,
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:
    if not isinstance(has_biases, bool) or bidirectional or (dropout and training and layers > 1):
        raise Unstackable("its GRU is packed or bidirectional, or has dropout between layers")
    x, last, each = x if batch_first else x.transpose(0, 1), [], len(weights) // layers
    for layer in range(layers):
        x = _on_whole_stack(gru_layer, x, first[layer], *weights[layer * each : (layer + 1) * each])
        last.append(x[:, -1])
    return x if batch_first else x.transpose(0, 1), torch.stack(last)
