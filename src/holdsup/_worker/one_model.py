"""One run in the caller's own process, for the model and not for its score."""

from collections.abc import Mapping

from torch import nn

from holdsup._api.knob import RECIPE_KNOBS, Value, defaults
from holdsup._errors import HoldsupError, unknown
from holdsup._protocol.trial import Trial
from holdsup._worker.knobs import knobs_of
from holdsup._worker.loaded import LoadedStudy
from holdsup._worker.loop import run_steps
from holdsup._worker.state import TrainConfig, TrainState


def trained_model(loaded: LoadedStudy, setting: Mapping[str, Value], seed: int) -> nn.Module:
    """Train the idea on the loop engine. Knobs that `setting` lacks keep their defaults."""
    arm, workload = loaded.idea, loaded.workload
    declared = defaults(knobs_of(arm.idea, workload.track.lr, recipe={}, start={}))
    known = [*declared, *RECIPE_KNOBS]
    for name in (name for name in setting if name not in known):
        raise unknown(f"knob of {arm.name} called", str(name), known)
    trial = Trial({**declared, **setting}, seed, "evaluation")
    with loaded.open(), loaded.blaming(arm):
        run_steps(state := TrainState(TrainConfig(workload, arm.idea), trial))
    if state.has_blown_up():
        raise HoldsupError(
            f"{arm.name} diverged on seed {seed}: its weights are NaN or infinite. "
            "Try another seed, or a lower lr."
        )
    return state.model.eval()
