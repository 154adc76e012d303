"""What the bundled ideas have in common."""

import copy
from functools import partial

import torch
from torch import Tensor, nn

import holdsup

double = partial(torch.tensor, dtype=torch.float64, device="cpu")


def reference(name: str, observed: Tensor | float, printed: str) -> holdsup.Check:
    """A check that `observed` rounds to a published figure, in every digit that it was given."""
    mantissa, _, exponent = printed.partition("e")
    last_digit = 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    return holdsup.Check(name, observed, float(printed), atol=last_digit / 2)


def precise_model(model: nn.Module) -> nn.Module:
    """A copy in float64, for measuring small differences; on the CPU, which always has it."""
    return copy.deepcopy(model).cpu().double()  # in two steps, as MPS has no float64


def precise_rows(batch: holdsup.Batch, rows: int) -> holdsup.Batch:
    """A batch's first rows, as `precise_model` needs them."""
    x, y = (
        data[:rows].cpu().to(torch.float64 if data.is_floating_point() else data.dtype)
        for data in (batch.x, batch.y)
    )
    return holdsup.Batch(x, y, batch.criterion)


def trainable(model: nn.Module) -> list[nn.Parameter]:
    return [p for p in model.parameters() if p.requires_grad]


def cpu_generator(trained: holdsup.Trained) -> torch.Generator:
    return torch.Generator().manual_seed(trained.generator.initial_seed())


def recurrent_core(model: nn.Module) -> nn.GRU:
    """The GRU of a model that is laid out as `rnn_small` is."""
    rnn = getattr(model, "rnn", None)
    if not (isinstance(rnn, nn.GRU) and rnn.batch_first and hasattr(model, "readout")):
        raise holdsup.HoldsupError(
            "This idea needs a model with a batch-first GRU in `.rnn` and a `.readout(states)`. "
            "Use --model rnn_small, on the track dynamics, sequence or smnist."
        )
    return rnn


def unroll(model: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    """Such a model's hidden states and its prediction, from one pass."""
    states, _ = model.get_submodule("rnn")(x)
    readout = model.readout
    assert callable(readout)
    return states, readout(states)
