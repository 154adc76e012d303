"""An index of the built-in tracks. It imports none of them, and so does not load torch."""

from typing import NamedTuple


class BuiltIn(NamedTuple):
    home: str
    task: str
    models: tuple[str, ...]
    explained: str
    """A description of the task for a reader who does not know the track."""


TRACKS = {
    "tabular": BuiltIn(
        "friedman:Friedman",
        "Friedman#1 regression, standardised",
        ("mlp_tiny",),
        "predict a noisy function of ten standardised inputs (Friedman#1)",
    ),
    "tabular-raw": BuiltIn(
        "friedman:RawFriedman",
        "Friedman#1 regression, unscaled",
        ("mlp_tiny",),
        "predict a noisy function of ten unscaled inputs (Friedman#1)",
    ),
    "dynamics": BuiltIn(
        "pendulum:Pendulum",
        "next angle of a driven pendulum",
        ("rnn_small",),
        "predict a driven pendulum's next angle from its last steps",
    ),
    "vision": BuiltIn(
        "drawn_digits:DrawnDigits",
        "generated 8×8 images of digits",
        ("cnn_tiny",),
        "classify 8×8 images of digits",
    ),
    "digits": BuiltIn(
        "digits:Digits",
        "scikit-learn's 8×8 digits",
        ("cnn_tiny",),
        "classify scikit-learn's 8×8 images of handwritten digits",
    ),
    "sequence": BuiltIn(
        "copying:Copying",
        "copy 5 symbols after a delay of 4",
        ("rnn_small", "transformer_tiny"),
        "repeat five symbols after a delay of four steps",
    ),
    "smnist": BuiltIn(
        "digits:RowMnist",
        "5,000 MNIST digits, row by row",
        ("rnn_small",),
        "classify 5,000 MNIST digits that it reads row by row",
    ),
    "text": BuiltIn(
        "text:Text",
        "next byte of Python's standard library",
        ("gpt_small",),
        "predict the next byte of the source of Python's standard library",
    ),
}
DEFAULT_TRACK = "tabular"
HOMES = {name: f"{__name__}.{track.home}" for name, track in TRACKS.items()}
"""Each track's class, as `pkgutil.resolve_name` takes it."""
