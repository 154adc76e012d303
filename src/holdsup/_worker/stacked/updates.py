"""How a stack's gradients become new weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from holdsup._api.idea import cosine, overrides
from holdsup._worker.stacked import Unstackable
from holdsup._worker.stacked.weights import Weights, flattened, tensors_of
from holdsup._worker.state import TrainState
from holdsup._worker.torch_private import has_hooks

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8  # torch.optim.AdamW's defaults

Gradients = Sequence[Tensor | None]


class NotPlainAdamW(Unstackable):
    """One shared pass would differ from the trials' own optimizers."""


class SharedAdamW:
    """AdamW on the standard schedule. It is elementwise, so one pass serves all trials."""

    def __init__(self) -> None:
        self._rates: list[tuple[float, float]] = []

    def enrol(self, state: TrainState) -> None:
        self._steps, self._constant = state.steps, state.workload.constant_rate
        if overrides(state.idea, "scheduler"):
            raise NotPlainAdamW
        rates = state.idea.lr, state.idea.weight_decay
        if overrides(state.idea, "optimizer"):  # if not, torch.optim's slow first call is spared
            rates = _plain_rates(state.idea.optimizer(state.model), state.model)
        if not all(isinstance(rate, int | float) and rate >= 0 for rate in rates):
            raise NotPlainAdamW
        self._rates.append(rates)

    def start(self, weights: Weights) -> None:
        self._weights = weights
        self._mean, self._square = torch.zeros_like(weights.flat), torch.zeros_like(weights.flat)
        self._lr, weight_decay = weights.flat.new_tensor(self._rates).split(1, dim=1)
        self._decay = self._lr * weight_decay

    def update(self, gradients: Gradients, step: int) -> None:
        weights, share = self._weights, 1.0 if self._constant else cosine(step, self._steps)
        present = [gradient for gradient in gradients if gradient is not None]
        if len(present) < len(gradients):
            raise NotPlainAdamW  # which skips a parameter without a gradient, decay and all
        gradient = flattened(present)
        self._mean.lerp_(gradient, 1 - _BETA1)
        self._square.mul_(_BETA2).addcmul_(gradient, gradient, value=1 - _BETA2)
        root = (1 - _BETA2 ** (step + 1)) ** 0.5
        scale = torch.sqrt(self._square, out=gradient).add_(_EPSILON * root)
        direction = torch.div(self._mean, scale, out=scale)
        weights.flat.mul_(1 - share * self._decay)
        weights.flat.addcmul_(direction, self._lr, value=-share * root / (1 - _BETA1 ** (step + 1)))


def _plain_rates(optimizer: Optimizer, model: nn.Module) -> tuple[float, float]:
    """The rate and decay of an AdamW over the whole model that differs in nothing else."""
    if type(optimizer) is not torch.optim.AdamW or len(optimizer.param_groups) != 1:
        raise NotPlainAdamW
    group = optimizer.param_groups[0]
    usual = {"betas": (_BETA1, _BETA2), "eps": _EPSILON, "amsgrad": False, "maximize": False}
    if (
        any(group[name] != value for name, value in usual.items())
        or not group["decoupled_weight_decay"]
        or "initial_lr" in group
        or [*map(id, group["params"])] != [*map(id, model.parameters())]
        or optimizer.state
        or has_hooks(optimizer)
        or {"step", "zero_grad"} & vars(optimizer).keys()
    ):
        raise NotPlainAdamW
    return group["lr"], group["weight_decay"]


class OwnOptimizers:
    """Each trial's own optimizer and scheduler, on its views, so no norm or clip mixes trials."""

    def __init__(self) -> None:
        self._optimizers: list[tuple[Optimizer, LRScheduler | None]] = []
        self._tensors: list[list[Tensor]] = []

    def enrol(self, state: TrainState) -> None:
        optimizer, scheduler = state.optimizer()
        if getattr(optimizer.zero_grad, "__func__", None) is not Optimizer.zero_grad:
            raise Unstackable("its optimizer has its own `zero_grad`")
        self._optimizers.append((optimizer, scheduler))
        self._tensors.append(tensors_of(state.model))
        held = {id(p) for group in optimizer.param_groups for p in group["params"]}
        if not held <= {id(tensor) for tensor in self._tensors[-1]}:
            raise Unstackable("its optimizer trains tensors outside the model")

    def start(self, weights: Weights) -> None:
        self._trained = [[own[index] for index in weights.trained] for own in self._tensors]
        self._addresses = self._where()

    def update(self, gradients: Gradients, step: int) -> None:
        count = len(self._trained)
        split = [[None] * count if g is None else g.contiguous().unbind() for g in gradients]
        for trial, (optimizer, scheduler) in enumerate(self._optimizers):
            for parameter, gradient in zip(self._trained[trial], split, strict=True):
                parameter.grad = gradient[trial]
            optimizer.step()
            if scheduler is not None:
                scheduler.step()
        if self._where() != self._addresses:
            raise Unstackable("its optimizer replaces or freezes parameters as it runs")

    def _where(self) -> list[tuple[int, bool]]:
        return [
            (tensor.data_ptr(), tensor.requires_grad) for own in self._tensors for tensor in own
        ]
