"""The words that the user typed, from which a stopped study gets the command to go on."""

from contextvars import ContextVar

from holdsup._text import command_line

typed_words: ContextVar[tuple[str, ...]] = ContextVar("typed_words", default=())
"""All that followed `holdsup`. Empty if a function was called from Python."""


def command_to_go_on(seed: int | None = None) -> str | None:
    """The typed command, less the flags that would start anew. `seed` is what --confirm chose."""
    words = [word for word in typed_words.get() if word != "--fresh"]
    if "--confirm" in words and seed is not None:
        words[words.index("--confirm")] = f"--seed={seed}"
    return command_line(*words) if words else None
