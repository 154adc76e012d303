"""The stacked engine: the idea's own code runs once, inside `vmap`, for many trials.

It may refuse, but it may not differ from the loop. Whatever it cannot vouch for raises
`Unstackable`, and the trials then run on the loop.
"""

from textwrap import shorten


class Unstackable(BaseException):
    """The message completes the sentence "It runs on the loop, as ...".

    It is no `Exception`, so that an idea's own `except` cannot turn it into another result.
    """


def refusal(error: BaseException) -> Unstackable:
    if isinstance(error, Unstackable):
        return error
    cause = shorten(str(error).partition(". ")[0], 120, placeholder=" ...")
    return Unstackable(f"it cannot be vectorised: {type(error).__name__}: {cause}")
