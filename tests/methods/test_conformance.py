"""What every method promises to someone who drops it into their own training loop."""

import copy
import io
import subprocess
import sys

import pytest
import torch
from torch import nn

from holdsup.methods import AnnealedNoise, DelayedRNN, PreparedPacket, rollout_penalty

pytestmark = [pytest.mark.usefixtures("seeded"), pytest.mark.slow]

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


class Loop:
    """A user's loop: a recurrent model that learns to sum a sequence."""

    wrapper = None

    def __init__(self, dtype=torch.float32, device="cpu"):
        torch.manual_seed(0)
        self.x = torch.randn(16, 4, 2).to(device, dtype)
        self.model = nn.ModuleDict({"rnn": self.rnn(), "head": nn.Linear(6, 1)}).to(device, dtype)
        # Users' models have these too.
        self.model.unused = nn.Parameter(torch.ones(2, dtype=dtype, device=device))
        self.model.head.bias.requires_grad_(False)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.2, momentum=0.8)
        self.wrapper = self.wrap()

    def rnn(self):
        return nn.GRU(2, 6, batch_first=True)

    def wrap(self):
        return None

    def penalty(self, states):
        return 0

    def error(self, states=None):
        states = self.model.rnn(self.x)[0] if states is None else states
        return (self.model.head(states[:, -1])[:, 0] - self.x.mean((1, 2))).square().mean()

    def step(self, k):
        if self.wrapper:
            self.wrapper.step(self.error)
            return
        states, _ = self.model.rnn(self.x)
        self.optimizer.zero_grad()
        (self.error(states) + self.penalty(states)).backward()
        self.optimizer.step()

    def train(self, steps):
        for k in steps:
            self.step(k)
        return torch.cat([p.detach().flatten() for p in self.model.parameters()])

    @property
    def parts(self):
        return self.model, self.wrapper or self.optimizer


class Noise(Loop):
    def wrap(self):
        return AnnealedNoise(self.optimizer, delta=0.1, draws=4, every=3)


class Rollout(Loop):
    def penalty(self, states):
        return 0.01 * rollout_penalty(self.model.rnn, states, self.x)


class Margin(Loop):
    def rnn(self):
        return DelayedRNN(2, 6)

    def penalty(self, states):
        rnn = self.model.rnn
        lanczos = rnn.margins(states[:1], solver="lanczos").sum()
        return 0.01 * (rnn.penalty(states[:2], floor=1) + rnn.penalty(4, floor=1) - lanczos / 10)


class Packet(Loop):
    def wrap(self):
        return PreparedPacket(self.optimizer)

    def step(self, k):
        if k in (2, 6):
            self.wrapper.prepare(self.error, iterations=5)
        super().step(k)


every_method = pytest.mark.parametrize("loop", [Noise, Rollout, Margin, Packet])


@every_method
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_trains_in_any_dtype(loop, dtype, device):
    loop = loop(dtype, device)
    before, frozen = loop.error().item(), loop.model.head.bias.clone()
    weights = loop.train(range(20))
    assert loop.error().item() < before / 2
    assert weights.dtype == dtype
    assert loop.model.head.bias.equal(frozen)


@every_method
def test_makes_tensors_on_the_models_device_not_the_default_one(loop):
    expected, loop = loop().train(range(4)), loop()
    with torch.device("meta"):
        assert loop.train(range(4)).equal(expected)


@every_method
def test_differs_from_plain_training(loop):
    plain = type("Plain", (Loop,), {"rnn": loop.rnn})
    assert (loop().train(range(4)) - plain().train(range(4))).abs().max() > 1e-5  # NaN fails


@every_method
@pytest.mark.parametrize("pause", [0, 1, 4])
def test_resumes_exactly_from_a_checkpoint(loop, pause):
    first = loop()
    first.train(range(pause))
    file, random_state = io.BytesIO(), torch.get_rng_state()
    torch.save([part.state_dict() for part in first.parts], file)
    expected = first.train(range(pause, 8))

    second = loop()
    second.train(range(3))
    file.seek(0)
    for part, state in zip(second.parts, torch.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    torch.set_rng_state(random_state)
    assert second.train(range(pause, 8)).equal(expected)


@every_method
def test_a_diverged_model_gives_nan_and_no_error(loop):
    loop = loop()
    nn.init.constant_(next(loop.model.rnn.parameters()), torch.nan)
    loop.train(range(4))
    assert loop.model.head.weight.isnan().all()


@pytest.mark.parametrize("loop", [Noise, Packet])
@pytest.mark.parametrize("failing_call", [0, 1])
def test_an_interrupted_step_leaves_the_mean_in_the_model(loop, failing_call):
    loop = loop()
    before, calls = loop.train(range(3)), []

    def loss():
        if len(calls) == failing_call:
            raise KeyboardInterrupt
        calls.append(None)
        return loop.error()

    with pytest.raises(KeyboardInterrupt):
        loop.wrapper.step(loss)
    assert loop.train([]).equal(before)


@pytest.mark.parametrize("loop", [Noise, Packet])
def test_a_scheduler_on_the_wrapped_optimizer_takes_effect(loop):
    loop = loop()
    before = loop.train(range(4))
    torch.optim.lr_scheduler.LambdaLR(loop.optimizer, lambda _: 0.0)
    torch.testing.assert_close(loop.train([4]), before)


@every_method
def test_a_deep_copy_trains_on_its_own(loop):
    original = loop()
    before = original.train(range(4))
    random_state = torch.get_rng_state()
    copied = copy.deepcopy(original).train([4])
    assert original.train([]).equal(before)
    torch.set_rng_state(random_state)
    assert original.train([4]).equal(copied)
    assert not copied.equal(before)


def test_methods_import_nothing_of_the_bench():
    code = "import sys, holdsup.methods; print(*(m for m in sys.modules if 'holdsup.' in m))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {name.split(".")[1] for name in output.split()} == {"methods", "_errors", "_version"}
