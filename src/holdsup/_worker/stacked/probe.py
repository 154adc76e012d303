"""Finding out whether, and how, an arm's trials can share a stack."""

from collections.abc import Collection, Mapping
from typing import Any

from torch import Tensor

from holdsup._api.idea import Idea
from holdsup._api.knob import Knob, Value
from holdsup._protocol.trial import Trial
from holdsup._worker.loop import batches
from holdsup._worker.messages import Stacking
from holdsup._worker.stacked import Unstackable, guards, reason_for
from holdsup._worker.stacked.stack import train_weights
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.torch_private import Observer, allocates
from holdsup._worker.workload import Workload

MOST_TRIALS = 64
MOST_BYTES = 256 << 20

_STEPS = 2
_NUDGES = (0, -2, 2)  # each probe trial's place on the ladders, relative to the default


def stacking_for(workload: Workload, idea: Idea, knobs: Mapping[str, Knob]) -> Stacking:
    """Train a small stack for a few steps, with every trial checked against the loop's result."""
    try:
        guards.check_stateless(idea)
        in_setup, in_loss, nbytes = _watch_one_step(workload, idea, knobs)
        if (size := min(MOST_TRIALS, MOST_BYTES // nbytes)) < len(_NUDGES):
            raise Unstackable("one trial alone takes too much memory")
        # Only a float can become a tensor, and only inside `loss`.
        discrete = {name for name, knob in knobs.items() if {*map(type, knob.ladder)} != {float}}
        shared = in_setup | discrete
        try:
            _try_stack(workload, idea, knobs, shared)
        except Exception:
            if in_loss <= shared:
                raise
            shared |= in_loss  # as with math.log(self.strength)
            _try_stack(workload, idea, knobs, shared)
    except (Exception, SystemExit) as error:  # if the idea is at fault, the loop will show where
        raise Unstackable(reason_for(error)) from error
    return Stacking(size, tuple(name for name in knobs if name in shared))


def _try_stack(
    workload: Workload, idea: Idea, knobs: Mapping[str, Knob], shared: Collection[str]
) -> None:
    def value(name: str, nudge: int) -> Value:
        ladder = knobs[name].ladder
        position = ladder.index(knobs[name].default) + (0 if name in shared else nudge)
        return ladder[min(max(position, 0), len(ladder) - 1)]

    trials = [
        Trial({name: value(name, nudge) for name in knobs}, seed, "tuning")
        for seed, nudge in enumerate(_NUDGES)
    ]
    train_weights(TrainConfig(workload, idea, stop_after=_STEPS), trials)


def _watch_one_step(
    workload: Workload, idea: Idea, knobs: Mapping[str, Knob]
) -> tuple[set[str], set[str], int]:
    """The knobs read to build the model, those read by the loss, and a trial's memory in bytes."""
    read: set[str] = set()

    def note_read(self: Idea, name: str) -> Any:
        read.add(name)
        return object.__getattribute__(self, name)

    watched: Idea = object.__new__(type("Watched", (type(idea),), {"__getattribute__": note_read}))
    watched._arguments = idea._arguments
    defaults = {name: knob.default for name, knob in knobs.items()}
    state = TrainState(TrainConfig(workload, watched), Trial(defaults, 0, "tuning"))
    in_setup = read & knobs.keys()
    read.clear()
    allocations = _Allocations()
    with allocations:
        state.idea.loss(state.model, next(batches(state)))
    weights = sum(parameter.nbytes for parameter in state.model.parameters())
    # Activations and their gradients; weights, gradients and optimizer state; a seed's data, twice.
    return (
        in_setup,
        read & knobs.keys(),
        2 * allocations.nbytes + 8 * weights + 2 * state.data.nbytes,
    )


class _Allocations(Observer):
    nbytes = 0

    def observe(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        if isinstance(result, Tensor) and allocates(op):
            self.nbytes += result.nbytes
