"""Each change to the model or the schedule does what it says."""

import copy
import math
import re
from pathlib import Path

import pytest
import torch
from torch import nn

import holdsup
from holdsup._api.idea import fresh
from holdsup._tracks import gpt
from holdsup.atlas import _gpt
from holdsup.atlas.constant_rate import ConstantRate
from holdsup.atlas.elu import Elu
from holdsup.atlas.gelu import Gelu
from holdsup.atlas.muon import Muon
from holdsup.atlas.radam import RAdam
from holdsup.atlas.rotary import Rotary, _rotated
from holdsup.atlas.shared_layers import SharedLayers
from holdsup.atlas.swiglu import SwiGLU


@pytest.fixture
def base(seeded):
    return gpt.GPT(11, 8, 48, depth=3)


def changed(kind, base):
    return kind().model(copy.deepcopy(base))


def size(model):
    return sum(weight.numel() for weight in model.parameters())


def test_the_atlas_knows_the_tracks_head_width():
    assert _gpt.HEAD_WIDTH == gpt.HEAD_WIDTH


def test_separate_queries_keys_and_values_compute_the_same(base):
    model, x = changed(Muon, base), torch.randint(11, (2, 8))
    assert [w.shape for w in model.blocks[2].attention.qkv.parameters()] == [(48, 48)] * 3
    assert size(model) == size(base)
    assert torch.equal(model(x), base(x))


def test_swiglu_gates_at_equal_parameters(base):
    model, x = changed(SwiGLU, base), torch.randn(48)
    assert size(model) == size(base)
    for block in model.blocks:
        layer = block.feed_forward
        gate, value = layer.up.weight[:128] @ x, layer.up.weight[128:] @ x
        torch.testing.assert_close(layer(x), layer.down.weight @ (gate * gate.sigmoid() * value))


@pytest.mark.parametrize(("kind", "at_minus_one"), [(Gelu, -0.158655), (Elu, 1 / math.e - 1)])
def test_an_activation_is_replaced_in_every_block_and_no_weight_changes(base, kind, at_minus_one):
    model = changed(kind, base)
    values = [float(block.feed_forward.activation(torch.tensor(-1.0))) for block in model.blocks]
    assert values == pytest.approx([at_minus_one] * 3, rel=1e-5)
    torch.testing.assert_close(model.state_dict(), base.state_dict())


def test_shared_layers_keep_the_depth_on_one_blocks_weights(base):
    model, x = changed(SharedLayers, base), torch.randint(11, (2, 8))
    assert size(model) == size(base) - 2 * size(base.blocks[0])
    for block in base.blocks[1:]:
        block.load_state_dict(base.blocks[0].state_dict())
    assert torch.equal(model(x), base(x))


def test_a_rotation_is_a_product_with_the_papers_complex_numbers(seeded):
    x, frequencies = torch.randn(5, 16), 10_000 ** (-2 * torch.arange(8) / 16)
    expected = torch.complex(x[:, :8], x[:, 8:]) * (1j * torch.arange(5).outer(frequencies)).exp()
    torch.testing.assert_close(_rotated(x), torch.cat([expected.real, expected.imag], dim=1))


def test_rotary_attention_sees_distances_and_not_positions(base, monkeypatch):
    seen = []
    model = changed(Rotary, base)
    monkeypatch.setattr(
        nn.functional,
        "scaled_dot_product_attention",
        lambda q, k, v, **_: seen.append(q @ k.mT) or v,
    )
    model(torch.full((1, 8), 3))  # one token throughout, so only positions tell the scores apart
    assert len(seen) == 3
    for scores in seen:
        torch.testing.assert_close(scores[..., 1:, 1:], scores[..., :-1, :-1], atol=1e-4, rtol=0)
        assert scores[..., -1, :].std(-1).min() > 0.01
    assert size(model) == size(base) - size(base.position_embedding)


@pytest.mark.parametrize("kind", [SwiGLU, SharedLayers, Rotary])
def test_a_prediction_depends_on_earlier_tokens_only(base, kind):
    model, x = changed(kind, base), torch.randint(10, (1, 8))
    moved = (model(x) - model(x + (torch.arange(8) == 4))).abs().amax(-1)[0] > 1e-5
    assert moved.tolist() == [False] * 4 + [True] * 4


def test_the_manuals_qk_norm_normalises_each_head_of_the_queries_and_keys(base, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/reference/tracks.md").read_text(encoding="utf-8")
    names, seen = {"torch": torch, "nn": nn, "holdsup": holdsup}, []
    exec(re.search(r"```python\n(class NormalisedQK.*?)```", page, re.S)[1], names)
    monkeypatch.setattr(
        nn.functional, "scaled_dot_product_attention", lambda *qkv, **_: seen.append(qkv) or qkv[2]
    )
    changed(names["QKNorm"], base)(torch.randint(11, (2, 8)))
    query, key, value = (x.square().mean(-1) for x in seen[0])
    torch.testing.assert_close((query, key), (torch.ones(2, 3, 8),) * 2)
    assert value.max() < 0.9


def rates(kind):
    idea = fresh(kind(), {"lr": 1.0, "warmup": 0.25})
    optimizer = idea.optimizer(nn.Linear(1, 1))
    scheduler, seen = idea.scheduler(optimizer, 20), []
    for _ in range(20):
        seen.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return seen


def test_the_constant_rate_warms_up_as_the_baseline_does_and_then_stays():
    assert rates(ConstantRate) == rates(holdsup.Idea)[:5] + [1.0] * 15


def test_radam_has_no_warm_up():
    assert rates(RAdam) == pytest.approx([math.cos(math.pi * t / 40) ** 2 for t in range(20)])


@pytest.mark.parametrize("kind", [SwiGLU, SharedLayers, Rotary, Gelu, Muon])
def test_an_idea_for_the_gpt_names_the_fix_on_another_model(kind):
    with pytest.raises(holdsup.HoldsupError, match="--track text"):
        (idea := kind()).optimizer(idea.model(nn.Linear(2, 1)))
