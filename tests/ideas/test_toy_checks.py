"""Each bundled idea passes its toy checks, and fails when one line of its method is made wrong."""

import inspect
import textwrap

import pytest

from holdsup._api.check import passes
from holdsup.ideas._shared import reference
from holdsup.ideas.bifurcation_margin import BifurcationMargin
from holdsup.ideas.cramer_rao import CramerRao
from holdsup.ideas.knieper import Knieper
from holdsup.ideas.prepared_packet import Packet
from holdsup.methods import (
    AnnealedNoise,
    DelayedRNN,
    PreparedPacket,
    TemperatureController,
    _margin,
    _rollout,
    energy_response,
    linearised_gain,
    ode_step,
    rollout_gain,
    saturation_ratio,
)

pytestmark = [pytest.mark.usefixtures("seeded"), pytest.mark.slow]


@pytest.mark.parametrize("idea", [CramerRao, Knieper, BifurcationMargin, Packet])
def test_the_reference_values_are_met(idea):
    checks = list(idea().toy())
    assert len({check.name for check in checks}) == len(checks) >= 10
    assert [check for check in checks if not passes(check)] == []


@pytest.mark.parametrize(
    "idea, function, right, wrong",
    [
        (CramerRao, TemperatureController.advance, "variance * information + ", "variance + "),
        (CramerRao, TemperatureController.advance, "self.safeguard and variance", "False"),
        (CramerRao, TemperatureController.step, "else weights.detach()", "else weights.sqrt()"),
        (CramerRao, saturation_ratio, "variance * information", "variance * variance"),
        (CramerRao, energy_response, "(2 * beta * difference)", "(2 * difference)"),
        (CramerRao, AnnealedNoise._information.fget, "2 * self.beta**2", "2 * self.beta**3"),
        (Knieper, _rollout._over_time, "gains.amax(-1)", "gains[..., -1]"),
        (
            Knieper,
            _rollout._over_time,
            "gains.amax(-1)",
            "gains.amax(-1).detach() + 0 * gains.sum()",
        ),
        (Knieper, rollout_gain, "if inclusive", "if True"),
        (Knieper, rollout_gain, "(size + _EPSILON)", "1"),
        (Knieper, linearised_gain, "ord=2", "ord='fro'"),
        (Knieper, ode_step, "2 * k2 + 2 * k3 + k4", "5 * k1"),
        (BifurcationMargin, _margin.shifts, "1 - 2 * (wraps", "1 - 0 * (wraps"),
        (BifurcationMargin, _margin._dense_vectors, "vectors[..., 0]", "vectors[..., -1]"),
        (BifurcationMargin, _margin._lanczos_vector, "ritz.vectors[0]", "ritz.vectors[-1]"),
        (BifurcationMargin, _margin.zero_reference_margins, "math.pi", "2 * math.pi"),
        (BifurcationMargin, _margin.spectral_radius, "history[-lag]", "history[-1]"),
        (BifurcationMargin, DelayedRNN._slopes, ".square()", ""),
        (BifurcationMargin, DelayedRNN.penalty, "amin", "amax"),
        (Packet, PreparedPacket.prepare, "weights - shift * v", "weights"),
        (Packet, PreparedPacket.prepare, "< _SLOWEST *", "< 0.9 *"),
        (Packet, PreparedPacket.step, "2 * self.coupling", "self.coupling"),
        (Packet, PreparedPacket.step, "(plus + minus) / 2", "plus"),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_a_broken_method_fails(monkeypatch, idea, function, right, wrong):
    source, scope = textwrap.dedent(inspect.getsource(inspect.unwrap(function))), {}
    assert source.count(right) == 1
    function = inspect.unwrap(function)
    exec(source[source.index("def ") :].replace(right, wrong), function.__globals__, scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)
    assert not all(passes(check) for check in idea().toy())


@pytest.mark.parametrize(
    "observed, printed, expected",
    [
        (1.2344, "1.234", True),
        (1.2346, "1.234", False),
        (1.24e-5, "1.2e-5", True),
        (1.26e-5, "1.2e-5", False),
    ],
)
def test_a_reference_holds_to_its_printed_digits(observed, printed, expected):
    assert passes(reference("figure", observed, printed)) is expected
