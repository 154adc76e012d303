"""The words that the user typed, from which a stopped study gets the command to go on."""

from contextvars import ContextVar

from holdsup._text import command_line

typed_words: ContextVar[tuple[str, ...]] = ContextVar("typed_words", default=())
"""All that followed `holdsup`. Empty if a function was called from Python."""


def command_to_go_on(seed: int | None = None) -> str | None:
    """The typed command, with the `seed` that --confirm chose.

    --fresh stays: the command may have stopped before it discarded all that it was told to.
    """
    words = list(typed_words.get())
    if "--confirm" in words and seed is not None:
        words[words.index("--confirm")] = f"--seed={seed}"
    return command_line(*words) if words else None
