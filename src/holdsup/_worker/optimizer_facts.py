"""What an arm's optimizer says about how to tune it, and how to tune its rivals."""

import math
from collections.abc import Mapping
from dataclasses import replace

from torch import optim
from torch.optim import Optimizer

from holdsup._api.idea import overrides
from holdsup._api.knob import Knob, Value, defaults
from holdsup._protocol.trial import ArmSpec, Trial
from holdsup._worker.loaded import LoadedArm, LoadedStudy
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.workload import REHEARSAL_SEED

# These add the decay to the gradient, as an L2 penalty, unless they are told to decouple it.
_WITH_L2 = (
    *(optim.SGD, optim.ASGD, optim.RMSprop, optim.Adagrad, optim.Adadelta),
    *(optim.Adam, optim.Adamax, optim.NAdam, optim.RAdam),
)
_USUAL_L2 = 5e-4


def with_optimizer_facts(
    spec: ArmSpec, loaded: LoadedStudy, arm: LoadedArm, recipe: Mapping[str, Knob]
) -> ArmSpec:
    if not overrides(arm.idea, "optimizer"):
        return spec
    setting = defaults(spec.knobs)
    with loaded.blaming(arm):
        trial = Trial(setting, REHEARSAL_SEED, "tuning")
        state = TrainState(TrainConfig(loaded.workload, arm.idea), trial)
        state.start(state.batch(state.data.train))
    optimizer, baseline = state.run.optimizer, loaded.baseline
    spec = replace(spec, hard_coded=_hard_coded(optimizer, setting))
    if arm is not baseline and type(arm.idea).optimizer is type(baseline.idea).optimizer:
        return spec  # The baseline's tuned setting suits it.
    return replace(spec, start=_start(optimizer, spec, recipe))


def _start(optimizer: Optimizer, spec: ArmSpec, recipe: Mapping[str, Knob]) -> dict[str, Value]:
    """Where to start the knobs whose best value for AdamW could cripple this optimizer."""
    start: dict[str, Value] = {}
    # Adam hardly notices a tiny `clip`, but SGD does.
    if "clip" in recipe and not isinstance(optimizer, optim.Adam | optim.AdamW):
        start["clip"] = recipe["clip"].default
    if "weight_decay" in spec.knobs.keys() & spec.recipe_knobs and _has_l2_penalty(optimizer):
        start["weight_decay"] = _USUAL_L2
    return start


def _has_l2_penalty(optimizer: Optimizer) -> bool:
    return isinstance(optimizer, _WITH_L2) and any(
        group["weight_decay"] and not group.get("decoupled_weight_decay")
        for group in optimizer.param_groups
    )


def _hard_coded(optimizer: Optimizer, setting: Mapping[str, Value]) -> dict[str, Value]:
    """The betas and the decay of the largest group of weights, where they are not the setting's."""
    group = max(optimizer.param_groups, key=lambda x: sum(w.numel() for w in x["params"]))
    used = {"weight_decay": group.get("weight_decay")}
    if isinstance(betas := group.get("betas"), tuple | list):
        used |= zip(("beta1", "beta2"), betas, strict=False)
    return {
        name: float(value)
        for name, value in used.items()
        if isinstance(value, int | float) and math.isfinite(value) and value != setting.get(name)
    }
