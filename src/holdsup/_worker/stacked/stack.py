"""Train a stack: one forward and one backward pass a step, for all its trials."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice

import torch
from torch import Tensor, nn

from holdsup._api.idea import Batch, checked_loss, declared_knobs
from holdsup._protocol.trial import Outcome, Trial
from holdsup._worker import streams
from holdsup._worker.stacked import Unstackable, guards
from holdsup._worker.stacked.rules import StackRules
from holdsup._worker.stacked.updates import (
    Gradients,
    NotPlainAdamW,
    OwnOptimizers,
    SharedAdamW,
)
from holdsup._worker.stacked.weights import TensorSlots, Weights, tensors_of
from holdsup._worker.state import TrainConfig, TrainState

# How far a trial's loss and gradient may lie from the loop's, relative to their size. Late in a
# run gradients are small differences of large terms, so rounding weighs more.
_TOLERANCE_AT_START, _TOLERANCE_AT_END = 1e-4, 1e-2


def train_stack(config: TrainConfig, trials: Sequence[Trial]) -> list[Outcome]:
    start = time.perf_counter()
    states = train_weights(config, trials)
    seconds = (time.perf_counter() - start) / len(trials)
    return [state.finish(seconds) for state in states]


def train_weights(config: TrainConfig, trials: Sequence[Trial]) -> list[TrainState]:
    try:
        return _Stack(config, trials, SharedAdamW).train()
    except NotPlainAdamW:
        return _Stack(config, trials, OwnOptimizers).train()


class _Stack:
    """The first trial's idea and model run for all, holding every trial's knobs and weights."""

    def __init__(
        self,
        config: TrainConfig,
        trials: Sequence[Trial],
        updater: type[SharedAdamW | OwnOptimizers],
    ) -> None:
        self.config, self.workload, self.device = config, config.workload, config.workload.device
        self.states: list[TrainState] = []
        self.updater = updater()
        for trial in trials:  # one by one, so that an optimizer's set-up draws as on the loop
            self.states.append(TrainState(config, trial))
            self.updater.enrol(self.states[-1])
        guards.check_alike(self.states)
        self.weights = Weights([state.model for state in self.states])
        self.updater.start(self.weights)
        self.first = self.states[0]
        self.slots = TensorSlots(self.first.model)
        self.generators = [streams.generator(t.seed, "training", self.device) for t in trials]
        self.knobs = {
            name: torch.tensor([trial.knobs[name] for trial in trials], device=self.device)
            for name, value in trials[0].knobs.items()
            if any(trial.knobs[name] != value for trial in trials)
        }
        self.needs_rules = True
        self.losses = torch.vmap(self._loss)

    def train(self) -> list[TrainState]:
        steps = min(self.first.steps, self.config.stop_after or self.first.steps)
        before = self._shared_state()
        for step, (x, y) in enumerate(islice(self._batches(), steps)):
            checked = step in (0, steps - 1)
            gradients = self._checked_gradients(x, y, step) if checked else self._gradients(x, y)[1]
            self.updater.update(gradients, step)
            if step + 1 in self.first.marks:
                for state in self.states:
                    state.note_progress(step + 1)
        for state in self.states:
            guards.check_stateless(state.idea)
        for reason, value in self._shared_state().items():
            if value != before[reason]:
                raise Unstackable(reason)
        return self.states

    def _shared_state(self) -> dict[str, object]:
        """What trials would share if it changed, each under the reason for refusing."""
        idea, model = self.first.idea, self.first.model
        return {
            "it draws random numbers in a way that would mix trials": streams.global_states(
                self.device
            ),
            "its model keeps state outside its buffers": guards.layout(model),
            "it changes its knobs as it runs": [
                getattr(idea, k) for k in declared_knobs(type(idea))
            ],
        }

    def _batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        seeds = list(dict.fromkeys(state.trial.seed for state in self.states))
        sets = [self.workload.splits(seed).train for seed in seeds]
        if len({(x.shape, y.shape) for x, y in sets}) > 1:
            raise Unstackable("the size of its data differs between seeds")
        x, y = (torch.cat(parts) for parts in zip(*sets, strict=True))
        owner = torch.tensor([seeds.index(t.trial.seed) for t in self.states], device=self.device)
        offsets = owner[:, None] * len(sets[0][0])
        for orders in zip(*map(self.workload.epochs, seeds), strict=True):
            epoch = torch.stack(orders)[owner] + offsets
            for rows in epoch.split(self.workload.track.batch_size, dim=1):
                picked = rows.flatten()
                yield (
                    x.index_select(0, picked).unflatten(0, rows.shape),
                    y.index_select(0, picked).unflatten(0, rows.shape),
                )

    def _loss(self, x: Tensor, y: Tensor, *varying: Tensor) -> Tensor:
        idea, count = self.first.idea, len(self.knobs)
        given = dict(zip(self.knobs, varying, strict=False))
        own = {name: vars(idea)[name] for name in given}
        vars(idea).update(given)
        try:
            rules = StackRules(self.generators, y) if self.needs_rules else None
            with self.slots.holding(varying[count:]), rules or nullcontext():
                loss = idea.loss(self.first.model, Batch(x, y, self.workload.track.criterion))
            self.needs_rules = rules is not None and rules.applied  # they slow every operation
            if any(vars(idea)[name] is not value for name, value in given.items()):
                raise Unstackable("it changes its knobs as it runs")
        finally:
            vars(idea).update(own)
        return checked_loss(loss)

    def _gradients(self, x: Tensor, y: Tensor) -> tuple[Tensor, Gradients]:
        tensors = self.weights.tensors
        losses = self.losses(x, y, *self.knobs.values(), *tensors)
        # Trials share no weights, so the gradient of the sum is each trial's own, NaN or not.
        trained = [tensors[index] for index in self.weights.trained]
        return losses, torch.autograd.grad(losses.sum(), trained, allow_unused=True)

    def _checked_gradients(self, x: Tensor, y: Tensor, step: int) -> Gradients:
        """The stack's gradients, after a trial has been recomputed alone and found to agree."""
        tensors = [tensor.detach().clone() for tensor in self.weights.tensors]
        draws = [generator.get_state() for generator in self.generators]
        losses, gradients = self._gradients(x.clone(), y.clone())
        guards.check_stateless(self.first.idea)
        others = range(1, len(x)) or range(1)
        if self.config.stop_after:
            witnesses = list(range(len(x)))
        elif step == 0:
            witnesses = [others[-1]]
        else:  # the steadiest, since near a divergence rounding alone can part two results
            steadiness = losses.detach().flatten().abs().nan_to_num(torch.inf).tolist()
            witnesses = [min(others, key=steadiness.__getitem__)]
        tolerance = _TOLERANCE_AT_END if step else _TOLERANCE_AT_START
        for trial in witnesses:
            with _rewound(self.states[trial].model, [tensor[trial] for tensor in tensors]):
                loss, expected = self._alone(trial, x[trial], y[trial], draws[trial])
                own = [tensor.detach().clone() for tensor in tensors_of(self.states[trial].model)]
            if not (
                guards.agree([losses[trial]], [loss], tolerance)
                and guards.agree(
                    [g if g is None else g[trial] for g in gradients], expected, tolerance
                )
                and guards.agree([t[trial] for t in self.weights.tensors], own, tolerance)
            ):
                raise Unstackable("a stack did not reproduce its loss and gradient")
        return gradients

    def _alone(self, trial: int, x: Tensor, y: Tensor, draws: Tensor) -> tuple[Tensor, Gradients]:
        """What the loop would compute: the trial's own idea, model and parameters."""
        state = self.states[trial]
        tensors = tensors_of(state.model)
        with streams.undisturbed(self.device):
            streams.set_torch_state(draws, self.device)
            loss = checked_loss(state.idea.loss(state.model, state.batch((x, y))))
        trained = [tensors[index] for index in self.weights.trained]
        return loss, torch.autograd.grad(loss, trained, allow_unused=True)


@contextmanager
def _rewound(model: nn.Module, values: Sequence[Tensor]) -> Iterator[None]:
    """Let a model hold earlier values for a while, as a forward pass may have moved its buffers."""
    tensors = tensors_of(model)
    views = [tensor.data for tensor in tensors]
    for tensor, value in zip(tensors, values, strict=True):
        tensor.data = value
    try:
        yield
    finally:
        for tensor, view in zip(tensors, views, strict=True):
            tensor.data = view
