"""Every use of torch's private interfaces. After an upgrade of torch, look here first."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch._C import _functorch
from torch.optim import Optimizer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten as tree_flatten
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map as tree_map

# Inside `vmap`, one trial's tensor is a wrapper around the whole stack's.
wrap, unwrap = _functorch._add_batch_dim, _functorch.get_unwrapped
is_wrapped, stack_dim = _functorch.is_batchedtensor, _functorch.maybe_get_bdim
current_level = _functorch.maybe_current_level
is_view = Tensor._is_view
without_rules = torch._C.DisableTorchFunction
swap_contents = torch._C._swap_tensor_impl


@contextmanager
def vmap_level(trials: int) -> Iterator[int]:
    """Enter `torch.vmap` as a context manager. Random draws raise an error inside it."""
    level = _functorch._vmap_increment_nesting(trials, "error")
    try:
        yield level
    finally:
        _functorch._vmap_decrement_nesting()


def outside_vmap(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    level = _functorch.pop_dynamic_layer_stack()
    try:
        return function(*args, **kwargs)
    finally:
        _functorch.push_dynamic_layer_stack(level)


def shares_memory(tensor: Tensor) -> bool:
    # This object adds one to the use count, and the tensor another.
    storage = tensor.untyped_storage()
    return bool(torch._C._storage_Use_Count(storage._cdata) > 2)


def has_gradient_hooks(thing: object) -> bool:
    if isinstance(thing, Tensor):
        return bool(thing._backward_hooks or thing._post_accumulate_grad_hooks)
    return isinstance(thing, nn.Module) and bool(thing._backward_hooks or thing._backward_pre_hooks)


def runs_only_its_forward(module: nn.Module) -> bool:
    hooks = module._forward_hooks, module._forward_pre_hooks, has_gradient_hooks(module)
    everywhere = nn.modules.module._has_any_global_hook()
    return not (any(hooks) or everywhere or "forward" in vars(module))


def lend_globals(module: str, **names: Callable[..., Any]) -> Any:
    """A context in which `names` shadow the globals and built-ins of one of torch's modules."""
    return patch.dict(vars(sys.modules[f"torch.{module}"]), names)


def before_adam(update: Callable[[Optimizer, dict[str, Any]], bool]) -> Any:
    """A context in which Adam first calls `update` on a group, and skips the group on True."""
    collect: Any = torch.optim.Adam._init_group

    def init_group(self: torch.optim.Adam, group: dict[str, Any], *lists: list[Tensor]) -> Any:
        return False if update(self, group) else collect(self, group, *lists)

    return patch.object(torch.optim.Adam, "_init_group", init_group)


def foreach(name: str, *arguments: Any) -> Any:
    return getattr(torch, f"_foreach_{name}")(*arguments)


def fused_adam(
    weights: list[Tensor],
    grads: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    counts: list[Tensor],
    group: dict[str, Any],
) -> None:
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    beta1, beta2 = group["betas"]
    kernel(weights, grads, means, squares, [], counts, beta1=beta1, beta2=beta2, **options)


def spare_the_compiler() -> None:
    """Unwrap the optimizers' methods, so that they do not import torch's compiler.

    They import it only to disable it, which takes over a second.
    """
    for cls in vars(torch.optim).values():
        if isinstance(cls, type) and issubclass(cls, Optimizer):
            for name, method in list(vars(cls).items()):
                if inspect.isfunction(method) and "_dynamo" in method.__code__.co_names:
                    plain = method.__wrapped__  # type: ignore[attr-defined]
                    setattr(cls, name, _like_a_step(plain) if name == "step" else plain)


def _like_a_step(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def without_gradients(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        with torch.set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return without_gradients


class Observer(TorchDispatchMode):
    """Sees every operation that torch runs."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise torch spends seconds importing its compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # In inference mode, composite operations such as `linear` arrive undecomposed.
        if torch.is_inference_mode_enabled():
            with self:
                if (result := func.decompose(*args, **(kwargs or {}))) is not NotImplemented:
                    return result
        result = func(*args, **(kwargs or {}))
        self.observe(func, args, kwargs or {}, result)
        return result

    def observe(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        raise NotImplementedError


def allocates(op: Any) -> bool:
    return not (op.is_view or op._schema.is_mutable)
