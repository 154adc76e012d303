"""What one training run costs."""

from typing import Any

from holdsup._api.idea import checked_loss, overrides
from holdsup._protocol.trial import Trial
from holdsup._worker.flops import FlopCounter
from holdsup._worker.loop import batches, run_steps
from holdsup._worker.state import TrainConfig, TrainState

_ADAMW_FLOPS = 8  # for each weight and step, as the counter finds for torch.optim.AdamW


def cost_of(config: TrainConfig, trial: Trial, *, stacked: bool) -> dict[str, Any]:
    """The fields of `Cost`, but for the seconds."""
    counter = FlopCounter()
    config.workload.splits(trial.seed)  # making the data is no arm's cost
    with counter.counting():
        state = TrainState(config, trial)
    if stacked and not any(overrides(config.idea, hook) for hook in ("optimizer", "scheduler")):
        _count_by_batch_size(state, counter)
    else:
        with counter.counting():
            run_steps(state)
    return {
        "flops": counter.flops,
        "steps": state.steps,
        "parameters": sum(parameter.numel() for parameter in state.model.parameters()),
        "uncounted": sorted(counter.uncounted),
    }


def _count_by_batch_size(state: TrainState, counter: FlopCounter) -> None:
    """What can be stacked has no state and no branch, so batches of one size cost the same."""
    by_size: dict[int, float] = {}
    for batch in batches(state):
        if len(batch.x) in by_size:
            counter.flops += by_size[len(batch.x)]
            continue
        before = counter.flops
        state.model.zero_grad()
        with counter.counting():
            checked_loss(state.idea.loss(state.model, batch)).backward()
        trained = (p.numel() for p in state.model.parameters() if p.grad is not None)
        counter.flops += _ADAMW_FLOPS * sum(trained)
        by_size[len(batch.x)] = counter.flops - before
