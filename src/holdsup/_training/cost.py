"""What one training run costs."""

from typing import Any

from holdsup._idea import checked_loss, overrides
from holdsup._protocol.trial import Trial
from holdsup._training.flops import FlopCounter
from holdsup._training.loop import batches, run_steps
from holdsup._training.trainee import Lesson, Trainee

_ADAMW_FLOPS = 8  # for each weight and step, as the counter finds for torch.optim.AdamW


def cost_of(lesson: Lesson, trial: Trial, *, stacked: bool) -> dict[str, Any]:
    """The fields of `Cost`, but for the seconds."""
    counter = FlopCounter()
    lesson.arena.splits(trial.seed)  # making the data is no arm's cost
    with counter.counting():
        trainee = Trainee(lesson, trial)
    if stacked and not any(overrides(lesson.idea, hook) for hook in ("optimizer", "scheduler")):
        _count_by_batch_size(trainee, counter)
    else:
        with counter.counting():
            run_steps(trainee)
    return {
        "flops": counter.flops,
        "steps": trainee.steps,
        "parameters": sum(parameter.numel() for parameter in trainee.model.parameters()),
        "uncounted": sorted(counter.uncounted),
    }


def _count_by_batch_size(trainee: Trainee, counter: FlopCounter) -> None:
    """What can be stacked has no state and no branch, so batches of one size cost the same."""
    by_size: dict[int, float] = {}
    for batch in batches(trainee):
        if len(batch.x) in by_size:
            counter.flops += by_size[len(batch.x)]
            continue
        before = counter.flops
        trainee.model.zero_grad()
        with counter.counting():
            checked_loss(trainee.idea.loss(trainee.model, batch)).backward()
        trained = (p.numel() for p in trainee.model.parameters() if p.grad is not None)
        counter.flops += _ADAMW_FLOPS * sum(trained)
        by_size[len(batch.x)] = counter.flops - before
