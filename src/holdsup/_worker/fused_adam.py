"""Adam and AdamW in one call of torch's fused kernel, for the loop on a CPU.

By default torch updates one tensor after another there, which takes a fifth of a step on `text`.
Every arm's Adam is fused alike, so two arms that do the same still score exactly the same.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from holdsup._worker.torch_private import foreach, fused_adam

_UNUSUAL = "amsgrad", "maximize", "capturable", "differentiable"


def is_plain_adam(optimizer: Optimizer, group: dict[str, Any]) -> bool:
    """Whether a parameter group gets the textbook update. A subclass may treat it differently."""
    numbers = group["lr"], *group["betas"], group["weight_decay"], group["eps"]
    is_unusual = any(map(group.get, _UNUSUAL)) or any(isinstance(x, Tensor) for x in numbers)
    return type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not is_unusual


def update_fused(optimizer: Optimizer, group: dict[str, Any]) -> bool:
    """Apply Adam to a parameter group, and return True.

    Return False to leave the update to torch, as for the first step, which makes the state.
    """
    weights = [weight for weight in group["params"] if weight.grad is not None]
    states = [optimizer.state.get(weight, {}) for weight in weights]
    if not (is_plain_adam(optimizer, group) and states and all(states)):
        return False
    means, squares, counts = ([s[x] for s in states] for x in ("exp_avg", "exp_avg_sq", "step"))
    grads = [weight.grad for weight in weights]
    if not all(map(_suits_the_kernel, weights + grads + means + squares)):
        return False
    foreach("add_", counts, 1)
    fused_adam(weights, grads, means, squares, counts, group)
    return True


def _suits_the_kernel(x: Tensor) -> bool:
    """The kernel pairs numbers by their place in memory, whatever a tensor's strides."""
    return x.is_cpu and x.dtype is torch.float32 and x.layout is torch.strided and x.is_contiguous()
