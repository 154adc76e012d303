"""What large published runs found for each idea of the atlas, and the half that it is in.

docs/reference/atlas.md gives the runs behind each figure. The halves were fixed before any study of
these files. A track may be developed on the first half only.
"""

from typing import Literal, NamedTuple


class Answer(NamedTuple):
    name: str
    change: float | None
    """In the final loss, in per cent of the baseline's. None where only the sign is known."""
    sign: Literal["helps", "nothing", "hurts"]
    """A change of less than 0.5%, the margin of `text`, is "nothing"."""
    source: str
    half: Literal["development", "held out"]


WEN = "Wen et al., arXiv:2509.02046"
NARANG = "Narang et al., arXiv:2102.11972"

# Against AdamW: the median of 12 tasks, with 130M to 520M weights.
OPTIMIZERS = [
    Answer("muon", -0.69, "helps", WEN, "development"),
    Answer("soap", -0.65, "helps", WEN, "held out"),
    Answer("kron", -0.51, "helps", WEN, "development"),
    Answer("scion", -0.51, "helps", WEN, "held out"),
    Answer("mars", -0.23, "nothing", WEN, "development"),
    Answer("nadamw", -0.17, "nothing", WEN, "development"),
    Answer("cautious", -0.09, "nothing", WEN, "held out"),
    Answer("sophia", 0.16, "nothing", WEN, "held out"),
    Answer("lion", 0.16, "nothing", WEN, "development"),
    Answer("adam-mini", 0.20, "nothing", WEN, "held out"),
]
CHANGES = [
    Answer("swiglu", -2.67, "helps", NARANG, "development"),  # 1.838 to 1.789
    Answer("rotary", -1.78, "helps", "Biderman et al., 2021", "held out"),  # 2.809 to 2.759
    Answer("gelu", 0.0, "nothing", NARANG, "held out"),  # 1.838 to 1.838
    Answer("radam", None, "nothing", "Ma and Yarats, arXiv:1910.04209", "development"),
    Answer("elu", 5.11, "hurts", NARANG, "held out"),  # 1.838 to 1.932
    Answer("constant-rate", None, "hurts", WEN, "held out"),
    Answer("shared-layers", None, "hurts", "ALBERT, arXiv:1909.11942", "development"),
    Answer("plain-sgd", None, "hurts", "Zhao et al., arXiv:2407.07972", "development"),
]
ANSWERS = OPTIMIZERS + CHANGES
