"""Variants of the bundled ideas. They explain a result, and never decide a verdict."""

import copy
import math

import torch
from torch import nn
from torch.func import functional_call

import holdsup
from holdsup.ideas import bifurcation_margin, cramer_rao, knieper, prepared_packet
from holdsup.ideas._shared import unroll
from holdsup.methods import AnnealedNoise, DelayedRNN, rollout_penalty


class GeometricNoise(holdsup.Idea):
    """The same weight noise, cooled geometrically to `end`."""

    sigma: float = cramer_rao.SIGMA
    end = cramer_rao.COLD

    def step(self, run, batch):
        beta = cramer_rao.HOT * (self.end / cramer_rao.HOT) ** (run.step / run.steps)
        noise = AnnealedNoise(
            run.optimizer, self.sigma, beta=beta, end=beta, generator=run.generator
        )
        noise.step(lambda: self.loss(run.model, batch))
        run.log["beta"].append(beta)


class NormalisedGRU(nn.Module):
    def __init__(self, gru):
        super().__init__()
        self.gru = gru

    def forward(self, *arguments):
        gates = self.gru.weight_hh_l0.unflatten(0, (3, -1))
        norms = torch.linalg.matrix_norm(gates.nan_to_num(0, 0, 0), ord=2, keepdim=True)
        return functional_call(self.gru, {"weight_hh_l0": (gates / norms).flatten(0, 1)}, arguments)


class SpectralGRU(holdsup.Idea):
    """Each recurrent gate matrix is divided by its spectral norm."""

    def model(self, base):
        base.rnn = NormalisedGRU(base.rnn)
        return base


def knieper_with(**options):
    """Knieper, with other arguments to `rollout_penalty`."""

    class Variant(knieper.Knieper):
        def loss(self, model, batch):
            states, prediction = unroll(model, batch.x)
            rows = slice(knieper.PENALISED_ROWS)
            penalty = rollout_penalty(model.rnn, states[rows], batch.x[rows], **options)
            return batch.criterion(prediction, batch.y) + self.strength * penalty

    return Variant


class ZeroReference(bifurcation_margin.BifurcationMargin):
    def loss(self, model, batch):
        return batch.criterion(model(batch.x), batch.y) + self.strength * model.rnn.penalty()


class SingleLag(holdsup.Idea):
    """One lag, widened to about as many parameters as three lags have."""

    def model(self, base):
        inputs, hidden, outputs = base.rnn.input_size, base.rnn.hidden_size, base.head.out_features
        linear = inputs + 1 + outputs
        width = round((math.sqrt(linear**2 + 4 * hidden * (3 * hidden + linear)) - linear) / 2)
        base.rnn, base.head = DelayedRNN(inputs, width, [1]), nn.Linear(width, outputs)
        return base


class SinglePrepared(prepared_packet.Packet):
    def prepare(self, run, probe):
        self.packet.prepare(probe)
        self.packet.offset = None


class Uncoupled(prepared_packet.Packet):
    coupling = 0.0


class PreparedOnce(prepared_packet.Packet):
    preparations = prepared_packet.Packet.preparations[:1]


class DoubledBatch(holdsup.Idea):
    """One model, which sees both replicas' batches from the step at which they would split."""

    def step(self, run, batch):
        if run.step >= int(prepared_packet.Packet.preparations[0] * run.steps):
            more = run.sample(len(batch.x))
            x, y = torch.cat([batch.x, more.x]), torch.cat([batch.y, more.y])
            batch = holdsup.Batch(x, y, batch.criterion)
        super().step(run, batch)


class MeanPrediction(nn.ModuleList):
    def forward(self, x):
        return torch.stack([model(x) for model in self]).mean(0)


class Ensemble(prepared_packet.Unprepared):
    """Unprepared and uncoupled replicas, whose predictions are averaged, not their weights."""

    coupling = 0.0
    preparations = PreparedOnce.preparations

    def step(self, run, batch):
        super().step(run, batch)
        if run.step == run.steps - 1:
            mean = nn.utils.parameters_to_vector(run.model.parameters())
            run.model = MeanPrediction(copy.deepcopy(run.model) for _ in range(2))
            for model, sign in zip(run.model, (1, -1), strict=True):
                nn.utils.vector_to_parameters(mean + sign * self.packet.offset, model.parameters())
