"""What became of an edit, in words."""

from holdsup._protocol.screening import KEEP_CHANCE
from holdsup._report import Comparison
from holdsup._text import number
from holdsup._view.comparison import ComparisonView

_DIVERGED = "a run of the edit ended in NaN or infinity."


def screening_sentence(c: Comparison) -> str:
    return _decision(screened(c), is_kept=c.effect == "helps")


def climbing_sentence(c: Comparison, chance: float, *, is_kept: bool) -> str:
    return _decision(climbed(c, chance, is_kept=is_kept), is_kept=is_kept)


def _decision(reason: str, *, is_kept: bool) -> str:
    return f"{'Keep' if is_kept else 'Discard'}: {reason}"


def screened(c: Comparison) -> str:
    view = ComparisonView(c)
    if c.effect == "helps":
        return f"the edit {view.change}, on {view.runs}."
    if None in c.idea_scores:
        return _DIVERGED
    doubt = "" if c.effect == "hurts" else ", which shows no gain beyond the noise"
    return f"the edit {view.change} on {view.runs}{doubt}."


def climbed(c: Comparison, chance: float, *, is_kept: bool) -> str:
    if None in c.idea_scores:
        return _DIVERGED
    score, champion = c.idea_scores[0], c.baseline_scores[0]
    if score == champion:
        return f"{c.metric} is exactly as before the edit, so the edit changes nothing."
    scores = f"{c.metric} is {number(score)}, against {number(champion)} before the edit."
    if is_kept and chance < KEEP_CHANCE:
        return (
            f"{scores} A better score is enough to keep an edit, though the chance that this gain "
            f"is real is only about {chance:.0%}."
        )
    return f"{scores} Given the seed noise, the chance of a real gain is about {chance:.0%}."
