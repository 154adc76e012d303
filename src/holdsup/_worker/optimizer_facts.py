"""What an arm's optimizer says about how to tune it, and how to tune its rivals."""

import math
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor, optim
from torch.nn.utils import get_total_norm
from torch.optim import Optimizer

from holdsup._api.idea import overrides
from holdsup._api.knob import Knob, Value, defaults
from holdsup._protocol.trial import ArmSpec, Trial
from holdsup._worker.loaded import LoadedArm, LoadedStudy
from holdsup._worker.loop import run_steps
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.workload import REHEARSAL_SEED

# These add the decay to the gradient, as an L2 penalty, unless they are told to decouple it.
_WITH_L2 = (
    *(optim.SGD, optim.ASGD, optim.RMSprop, optim.Adagrad, optim.Adadelta),
    *(optim.Adam, optim.Adamax, optim.NAdam, optim.RAdam),
)
_USUAL_L2 = 5e-4
_FEW_STEPS = 10  # RAdam steps as SGD does for its first five.


def with_optimizer_facts(
    spec: ArmSpec, loaded: LoadedStudy, arm: LoadedArm, recipe: Mapping[str, Knob]
) -> ArmSpec:
    if not overrides(arm.idea, "optimizer"):
        return spec
    setting = defaults(spec.knobs)
    with loaded.blaming(arm):
        state = _short_run(loaded, arm, setting)
        state.start(state.batch(state.data.train))
    optimizer, baseline = state.run.optimizer, loaded.baseline
    spec = replace(spec, hard_coded=_hard_coded(optimizer, setting))
    if arm is not baseline and type(arm.idea).optimizer is type(baseline.idea).optimizer:
        return spec  # The baseline's tuned setting suits it.
    start: dict[str, Value] = {}
    if "weight_decay" in setting.keys() & spec.recipe_knobs and _has_l2_penalty(optimizer):
        start["weight_decay"] = _USUAL_L2
    if "clip" in recipe and not isinstance(optimizer, optim.Adam | optim.AdamW):
        start["clip"] = _first_clip(loaded, arm, setting, float(recipe["clip"].default))
    return replace(spec, start=start)


def _first_clip(
    loaded: LoadedStudy, arm: LoadedArm, setting: Mapping[str, Value], usual: float
) -> float:
    """The usual clip, or a tenth of it if the optimizer's steps grow with the gradient.

    Adam hardly notices a tiny `clip`, so the baseline may have one that would cripple SGD. Yet SGD
    is often best with a clip that binds and a far higher rate. A search that starts where the clip
    does not bind sees no slope towards that.
    """
    binding = usual / 10
    # An L2 penalty would drown the clipped gradient.
    without_decay = {name: 0.0 if name == "weight_decay" else x for name, x in setting.items()}
    try:
        # Noise or a decay of its own moves the weights too, as a run without a gradient shows.
        far, near, adrift = (
            _weights_after(_short_run(loaded, arm, {**without_decay, "clip": clip}))
            for clip in (binding, binding / 10, 0.0)
        )
    except Exception:
        return usual  # The idea may divide by these zeros. A true fault shows in its real runs.
    # Ten times the gradient takes SGD ten times as far, and Adam no further: 3 lies between.
    return binding if _distance(far, adrift) > 3 * _distance(near, adrift) else usual


def _short_run(loaded: LoadedStudy, arm: LoadedArm, setting: Mapping[str, Value]) -> TrainState:
    config = TrainConfig(loaded.workload, arm.idea, stop_after=_FEW_STEPS)
    return TrainState(config, Trial(setting, REHEARSAL_SEED, "tuning"))


def _weights_after(state: TrainState) -> list[Tensor]:
    weights = [weight for weight in state.model.parameters() if weight.requires_grad]
    run_steps(state)
    return [weight.detach() for weight in weights]


def _distance(these: list[Tensor], those: list[Tensor]) -> float:
    # An idea may grow or prune a weight as it trains.
    pairs = zip(these, those, strict=True)
    return float(get_total_norm(x - y for x, y in pairs if x.shape == y.shape))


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
