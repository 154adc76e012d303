"""What must hold for one trial's idea and model to stand in for all the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from holdsup._api.idea import Idea, declared_knobs, overrides
from holdsup._worker.stacked import Unstackable
from holdsup._worker.stacked.weights import tensors_of
from holdsup._worker.state import TrainState
from holdsup._worker.torch_private import MODULE_BOOKKEEPING, TENSOR_BOOKKEEPING, has_hooks

_IDEA_BOOKKEEPING = {"_arguments", "_constant_rate"}
_PLAIN = (bool, int, float, complex, str, bytes, type(None), torch.dtype, torch.device)


def check_stateless(idea: Idea) -> None:
    if overrides(idea, "step"):
        raise Unstackable("it has its own `step`")
    if kept := sorted(vars(idea).keys() - {*declared_knobs(type(idea)), *_IDEA_BOOKKEEPING}):
        raise Unstackable(f"it keeps state on `self` ({', '.join(kept)})")


def check_alike(states: Sequence[TrainState]) -> None:
    """The models must differ in nothing but the values of their parameters and buffers."""
    first = layout(states[0].model)
    for state in states:
        check_stateless(state.idea)
        if layout(state.model) != first:
            raise Unstackable("its model differs between trials in more than its weights")
        for tensor in tensors_of(state.model):
            if has_hooks(tensor):
                raise Unstackable("it hooks the gradients of its parameters")
            if vars(tensor).keys() - TENSOR_BOOKKEEPING or type(tensor) not in (
                nn.Parameter,
                Tensor,
            ):
                raise Unstackable("it marks its parameters with attributes or a class of their own")
    if any(map(has_hooks, states[0].model.modules())):
        raise Unstackable("it hooks the gradients of its layers")


def layout(model: nn.Module) -> list[Any]:
    """All of a model that a stack takes from its first trial."""
    modules = [
        (
            type(m).__name__,
            {k: _value(v) for k, v in vars(m).items() if k not in MODULE_BOOKKEEPING},
        )
        for m in model.modules()
    ]
    return [modules, [(t.shape, t.dtype, t.requires_grad) for t in tensors_of(model)]]


def _value(thing: Any) -> Any:
    if isinstance(thing, _PLAIN):
        return thing
    if isinstance(thing, list | tuple):
        return [_value(item) for item in thing]
    if isinstance(thing, dict):
        return {key: _value(item) for key, item in thing.items()}
    if isinstance(thing, Tensor):
        if thing.requires_grad:
            raise Unstackable("its model keeps a result of its weights between steps")
        return thing.tolist()
    if callable(thing):  # what it computes is checked against the loop
        return getattr(thing, "__qualname__", type(thing).__name__)
    raise Unstackable(f"its model keeps a {type(thing).__name__}, which may differ between trials")


def agree(ours: Sequence[Tensor | None], theirs: Sequence[Tensor | None], tolerance: float) -> bool:
    """Whether two lists of tensors are equal, relative to the largest value among them."""
    if [t is None for t in ours] != [t is None for t in theirs]:
        return False
    a, b = (
        [t.detach().flatten().float() for t in side if t is not None] for side in (ours, theirs)
    )
    if not a:
        return True
    x, y = torch.cat(a), torch.cat(b)
    scale = float(y.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(x, y, rtol=0, atol=tolerance * scale, equal_nan=True)
