"""Fast gradient clipping, Adam and AdamW for a whole stack of trials.

Every study trains the baseline with AdamW, so this optimizer gets its own code. Other optimizers
run unchanged.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from holdsup._api.recipe import TINY_NORM
from holdsup._worker.fused_adam import is_plain_adam
from holdsup._worker.stacked.trials import whole
from holdsup._worker.torch_private import (
    foreach,
    is_wrapped,
    outside_vmap,
    stack_dim,
    unwrap,
    without_rules,
)


def clip_at_once(plainly: Callable[..., None], weights: list[Tensor], limit: Any) -> None:
    with without_rules():
        if all(is_wrapped(weight) and not stack_dim(weight) for weight in weights):
            grads = [grad for weight in weights if (grad := unwrap(weight).grad) is not None]
            if {(grad.dtype, grad.layout) for grad in grads} == {(torch.float32, torch.strided)}:
                outside_vmap(_clip, grads, getattr(limit, "values", limit))
                return
    plainly(weights, limit)


@torch.no_grad()
def _clip(grads: list[Tensor], limits: Any) -> None:
    norms = torch.stack([grad.reshape(len(grad), -1).norm(dim=1) for grad in grads]).norm(dim=0)
    scales = (norms.new_tensor(limits) / (norms + TINY_NORM)).clamp(max=1)
    foreach("mul_", grads, [scales.view(-1, *[1] * (grad.ndim - 1)) for grad in grads])


def update_at_once(optimizer: Optimizer, group: dict[str, Any]) -> bool:
    """Apply Adam to a parameter group for all trials, and return True.

    Return False to leave the update to torch, as for the first step or an option such as amsgrad.
    """
    if not is_plain_adam(optimizer, group):
        return False
    numbers = group["lr"], *group["betas"], group["weight_decay"], group["eps"]
    with without_rules():
        trained = [p for p in group["params"] if stack_dim(p) or unwrap(p).grad is not None]
        states = [optimizer.state.get(p, {}) for p in trained]
        if not (states and all(states)) or any(stack_dim(p) or p.is_complex() for p in trained):
            return False
        counts = [state["step"] for state in states]
        if any(map(is_wrapped, counts)) or len({count.item() for count in counts}) > 1:
            return False
        means, squares = ([whole(s[name]) for s in states] for name in ("exp_avg", "exp_avg_sq"))
        tensors = [*map(unwrap, trained)], means, squares, counts
        outside_vmap(_update, *tensors, group["decoupled_weight_decay"], numbers)
    return True


def _update(
    weights: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    counts: list[Tensor],
    decoupled: bool,
    numbers: tuple[Any, ...],
) -> None:
    lr, beta1, beta2, decay, eps = (
        np.array(x.values) if hasattr(x, "values") else x for x in numbers
    )
    foreach("add_", counts, 1)
    step, table = counts[0].item(), np.empty((5, len(weights[0])))
    root = (1 - beta2**step) ** 0.5
    shrink, size = 1 - lr * decay if decoupled else decay, -lr * root / (1 - beta1**step)
    for row, factor in enumerate((shrink, 1 - beta1, 1 - beta2, eps * root, size)):
        table[row] = factor
    shapes = {(w.ndim, w.dtype): w for w in weights}
    columns = {
        (rank, dtype): torch.from_numpy(table).to(w).view(5, -1, *[1] * (rank - 1)).unbind()
        for (rank, dtype), w in shapes.items()
    }
    shrinks, new_mean, new_square, floors, sizes = zip(
        *(columns[w.ndim, w.dtype] for w in weights), strict=True
    )
    grads = [weight.grad for weight in weights]
    if decoupled:
        foreach("mul_", weights, shrinks)
    else:
        grads = foreach("addcmul", grads, shrinks, weights)
    foreach("lerp_", means, grads, new_mean)
    foreach("lerp_", squares, foreach("mul", grads, grads), new_square)
    scales = foreach("sqrt", squares)
    foreach("add_", scales, floors)
    foreach("div_", scales, sizes)
    foreach("addcdiv_", weights, means, scales)
