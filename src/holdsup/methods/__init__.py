"""Four training methods in plain PyTorch, for use in your own training loop.

They follow your model's device and dtype, and factorise in float32 or wider (on MPS, on the CPU).
Bad arguments raise `ValueError`. They are tested in 16, 32 and 64 bits on a CPU, and not on a GPU.
"""

from holdsup._errors import require_extra

require_extra("torch", "torch")

from holdsup.methods._annealed_noise import AnnealedNoise
from holdsup.methods._delayed_rnn import DelayedRNN
from holdsup.methods._packet import PreparedPacket
from holdsup.methods._rollout import (
    linearised_gain,
    rollout_distance,
    rollout_gain,
    rollout_penalty,
)
from holdsup.methods._systems import DiagonalSSM, ode_step
from holdsup.methods._temperature import (
    TemperatureController,
    energy_response,
    saturation_ratio,
    temperature_score,
)

__all__ = [
    "AnnealedNoise",
    "DelayedRNN",
    "DiagonalSSM",
    "PreparedPacket",
    "TemperatureController",
    "energy_response",
    "linearised_gain",
    "ode_step",
    "rollout_distance",
    "rollout_gain",
    "rollout_penalty",
    "saturation_ratio",
    "temperature_score",
]
