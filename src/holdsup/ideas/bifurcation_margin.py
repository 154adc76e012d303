"""Keep a delayed RNN away from folds and period doublings."""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

import holdsup
from holdsup import Check
from holdsup.ideas._forcing import steady_response
from holdsup.ideas._shared import precise_model, precise_rows, recurrent_core, reference, unroll
from holdsup.methods import DelayedRNN

WINDOW = 8
PENALISED_ROWS = 1  # of each batch, since each costs two factorisations of size 8n


class Delayed(holdsup.Idea):
    """The delayed RNN with no penalty."""

    def model(self, base: nn.Module) -> nn.Module:
        gru = recurrent_core(base)
        base.rnn = DelayedRNN(gru.input_size, gru.hidden_size).to(gru.all_weights[0][0])
        return base


class BifurcationMargin(Delayed):
    r"""Keep a delayed RNN away from folds and period doublings.

    The GRU gives way to $h_t = \tanh(\sum_j W_j h_{t-\tau_j} + U u_t + b)$, with lags 1, 2 and 4.
    Along a window of 8 states, the linearised recurrence with periodic or antiperiodic ends is
    singular just where a Floquet multiplier is $+1$ or $-1$. The penalty keeps its smallest
    singular value $m$ above 0.5.
    """

    strength: float = holdsup.knob(0.1, low=1e-5, high=10.0)

    track = "dynamics"
    baseline = Delayed
    about = holdsup.About(
        tags=["recurrent", "regulariser", "stability"],
        formulas=[
            r"(L_\pm z)_t = z_t - D_t \sum_j W_j z_{t-\tau_j}, \quad z_{t-T} = \pm z_t",
            r"L + \lambda \operatorname{mean} \operatorname{relu}(m_0 - m)^2, "
            r"\quad m = \min_\pm \sigma_{\min}(L_\pm)",
        ],
        prediction="1/m is the steady gain from a force on the state, and the penalty lowers it.",
        limitations=[
            "The first report gave no formulas: these, and every default, are reconstructions.",
            "A large margin does not prove stability: it grows again past a crossing, and can "
            "miss a complex one.",
        ],
    )

    def loss(self, model: nn.Module, batch: holdsup.Batch) -> Tensor:
        states, prediction = unroll(model, batch.x)
        penalty = delayed_core(model).penalty(states[:PENALISED_ROWS, -WINDOW:])
        return batch.criterion(prediction, batch.y) + self.strength * penalty

    def toy(self) -> Iterator[Check]:
        taps, at_zero = {1: 0.3, 2: 0.16, 4: 0.075}, _states([1.0] * WINDOW)
        for scale, figure in (0.5, "3.7383177570"), (1, "1.8691588785"), (2, "0.9345794393"):
            # Below its root, the periodic margin falls linearly from 1.
            root = 0.1 / (1 - float(_scalar_rnn(taps, 0.1 * scale).margins(at_zero)[0, 0]))
            yield reference(f"scale {scale}: gain at the fold", root, figure)
            margin = _scalar_rnn(taps, root * scale).margins(at_zero)[0, 0]
            yield Check(f"scale {scale}: margin at the fold", margin, at_most=1e-12)

        rnn, late = _scalar_rnn(taps), _scalar_rnn({8: -0.535})
        alternating = _states([1.0, 0.5] * (WINDOW // 2))
        for name, margins, figures in (
            ("zero reference", rnn.margins(WINDOW), ("0.465000", "0.680813")),
            ("alternating slopes", rnn.margins(alternating)[0], ("0.594614", "0.741170")),
            ("by Lanczos", rnn.margins(alternating, solver="lanczos")[0], ("0.594614", "0.741170")),
            ("one tap at lag 8", late.margins(at_zero)[0], ("1.535000", "0.465000")),
        ):
            yield reference(f"{name}: periodic margin", margins[0], figures[0])
            yield reference(f"{name}: antiperiodic margin", margins[1], figures[1])
        yield reference("zero reference: spectral radius", rnn.spectral_radius(at_zero), "0.073413")
        yield Check("zero reference: penalty", rnn.penalty(at_zero), 0.035**2, rtol=1e-9)

        unstable = _scalar_rnn({1: 2.0})
        yield Check("z ↦ 2z: margin", unstable.margins(at_zero).min(), 1, rtol=1e-9)
        yield Check("z ↦ 2z: spectral radius", unstable.spectral_radius(at_zero), 256, rtol=1e-9)

    def signature(self, trained: holdsup.Trained) -> Iterator[Check]:
        model, baseline = precise_model(trained.model), precise_model(trained.baseline)
        windows = precise_rows(trained.validation, 32).x[:, :WINDOW]
        response = steady_response(delayed_core(model), windows)
        yield Check(
            "share of windows that settle", len(response.observed) / len(windows), at_least=0.5
        )
        error = (response.observed / response.predicted - 1).abs()
        yield Check("steady gain against 1/m: median error", _quantile(error, 0.5), at_most=0.05)
        tail = math.nan  # against a baseline of another kind, the claim cannot be tested
        if isinstance(plain := getattr(baseline, "rnn", None), DelayedRNN):
            tail = _quantile(steady_response(plain, windows).observed, 0.95)
        ratio = _quantile(response.observed, 0.95) / tail
        # Short of 1, so that a penalty that was never active cannot pass on a tie.
        yield Check("95th-percentile gain over the baseline's", ratio, at_most=0.999)

    def controls(self) -> dict[str, type[holdsup.Idea]]:
        return {"weight decay on the taps": TapDecay}


class TapDecay(Delayed):
    """Shrinks the same taps with a plain L2 penalty, which knows nothing of bifurcations."""

    strength: float = holdsup.knob(1e-3, low=1e-7, high=0.1)

    def loss(self, model: nn.Module, batch: holdsup.Batch) -> Tensor:
        return super().loss(model, batch) + self.strength * delayed_core(model).taps.square().sum()


def delayed_core(model: nn.Module) -> DelayedRNN:
    assert isinstance(model.rnn, DelayedRNN)
    return model.rnn


def _quantile(values: Tensor, q: float) -> float:
    return float(values.quantile(q)) if len(values) else math.nan


def _scalar_rnn(taps: Mapping[int, float], gain: float = 1.0) -> DelayedRNN:
    rnn = DelayedRNN(1, 1, list(taps)).to("cpu", torch.float64).requires_grad_(False)
    rnn.taps[:, 0, 0] = gain * rnn.taps.new_tensor(list(taps.values()))
    return rnn


def _states(slopes: list[float]) -> Tensor:
    """A window of one unit, whose tanh has these slopes."""
    return (1 - torch.tensor(slopes, dtype=torch.float64, device="cpu")).sqrt().view(1, -1, 1)
