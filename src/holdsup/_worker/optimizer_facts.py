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
    if arm.role == "baseline" or not overrides(arm.idea, "optimizer"):
        return spec
    setting = defaults(spec.knobs)
    with loaded.blaming(arm):
        trial = Trial(setting, REHEARSAL_SEED, "tuning")
        state = TrainState(TrainConfig(loaded.workload, arm.idea), trial)
        state.start(state.batch(state.data.train))
    optimizer, start = state.run.optimizer, {}
    # Adam hardly notices a tiny `clip`, so the baseline may have chosen one. It would cripple SGD.
    if "clip" in recipe and not isinstance(optimizer, optim.Adam | optim.AdamW):
        start["clip"] = recipe["clip"].default
    # As an L2 penalty, a decay that suits AdamW can keep a model from learning at all.
    if "weight_decay" in setting.keys() & spec.recipe_knobs and _has_l2_penalty(optimizer):
        start["weight_decay"] = _USUAL_L2
    return replace(spec, start=start, hard_coded=_hard_coded(optimizer, setting))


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
