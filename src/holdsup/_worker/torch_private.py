"""Every use of torch's private interfaces. After an upgrade of torch, look here first."""

from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves as tree_leaves

MODULE_BOOKKEEPING = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"} - {"training"}
TENSOR_BOOKKEEPING = {"_is_buffer", "persistent"}


class Observer(TorchDispatchMode):
    """Sees every operation that torch runs."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds importing its compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.observe(func, args, kwargs or {}, result)
        return result

    def observe(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        raise NotImplementedError


def allocates(op: Any) -> bool:
    return not (op.is_view or op._schema.is_mutable)


def tensor_dicts(module: nn.Module) -> tuple[dict[str, Any], ...]:
    return module._parameters, module._buffers


def has_hooks(thing: Tensor | nn.Module | Optimizer) -> bool:
    """On its gradients, or on its updates."""
    if isinstance(thing, Tensor):
        return bool(thing._backward_hooks or thing._post_accumulate_grad_hooks)
    if isinstance(thing, nn.Module):
        return bool(thing._backward_hooks or thing._backward_pre_hooks)
    return bool(thing._optimizer_step_pre_hooks or thing._optimizer_step_post_hooks)
