import pytest
import torch
from torch import nn

import holdsup
from holdsup._protocol.trial import Trial
from holdsup._tracks.friedman import Friedman
from holdsup._worker.cost import cost_of
from holdsup._worker.flops import FlopCounter
from holdsup._worker.state import TrainConfig
from holdsup._worker.workload import Workload


def counted(function):
    counter = FlopCounter()
    with counter.counting():
        function()
    return counter


@pytest.mark.slow
def test_the_baselines_cost_matches_a_count_by_hand_on_both_engines():
    config, trial = TrainConfig(Workload(Friedman()), holdsup.Idea()), Trial({}, 0, "cost")
    loop, stacked = (cost_of(config, trial, stacked=flag) for flag in (False, True))
    products = 400 * 18 * 2 * (2 * 10 * 32 + 3 * 32 * 32 + 3 * 32)
    assert products < loop["flops"] < 1.1 * products
    assert stacked == loop | {"flops": pytest.approx(loop["flops"], rel=1e-3)}
    assert (loop["steps"], loop["parameters"], loop["uncounted"]) == (126, 1441, [])


@pytest.mark.parametrize(("layer", "gates"), [(nn.LSTM, 4), (nn.GRU, 3), (nn.RNN, 1)])
def test_recurrent_layers_are_not_free(layer, gates):
    rnn, x = layer(64, 64), torch.zeros(5, 7, 64)
    assert counted(lambda: rnn(x)).flops == pytest.approx(35 * 2 * gates * 64 * 128, rel=0.03)


def test_attention_factorisations_and_activations():
    x = torch.randn(1, 1, 32, 16)
    assert (
        counted(lambda: nn.functional.scaled_dot_product_attention(x, x, x)).flops >= 4 * 32 * 512
    )
    assert counted(lambda: torch.linalg.svdvals(x)).flops >= 2 * 32 * 16**2
    assert counted(lambda: nn.functional.silu(x)).flops == 512


@pytest.mark.slow
def test_a_gain_of_unknown_cost_is_not_passed_off_as_free(write_idea):
    idea = write_idea("""
        def step(self, run, batch):
            batch.x.numpy()
            super().step(run, batch)
    """)
    slow = write_idea("lr = 1e-6", name="slow.py")
    report = holdsup.run(idea, baseline=slow, track="tiny.py", workers=0)
    assert (report.comparisons[0].effect, report.verdict) == ("helps", "helps_at_a_cost")
    assert "cost_uncounted" in [warning.code for warning in report.warnings]
