"""The built-in tracks. This index loads none of them, and so no torch."""

from typing import NamedTuple


class Entry(NamedTuple):
    home: str
    task: str
    models: tuple[str, ...]


TRACKS = {
    "tabular": Entry("friedman:Friedman", "Friedman#1 regression, standardised", ("mlp_tiny",)),
    "tabular-raw": Entry("friedman:RawFriedman", "Friedman#1 regression, unscaled", ("mlp_tiny",)),
    "dynamics": Entry("pendulum:Pendulum", "next angle of a driven pendulum", ("rnn_small",)),
    "vision": Entry("digits:Digits", "scikit-learn's 8×8 digits", ("cnn_tiny",)),
    "sequence": Entry(
        "copying:Copying", "copy 5 symbols after a delay of 4", ("rnn_small", "transformer_tiny")
    ),
    "smnist": Entry("digits:RowMnist", "5,000 MNIST digits, row by row", ("rnn_small",)),
}
DEFAULT_TRACK = "tabular"
