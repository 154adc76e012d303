"""The stacked engine: many trials as one vectorised model.

It may refuse, but it may not differ from the loop. Whatever it cannot vouch for raises
`Unstackable`, and the trials then run on the loop.
"""


class Unstackable(Exception):
    """The message completes the sentence "It runs on the loop, as ..."."""


_VMAP_COMPLAINTS = {
    ".item()": "it turns a tensor into a Python number (.item())",
    "data-dependent control flow": "it branches on a tensor's value",
    "random": "it draws random numbers in a way that would mix trials",
    "dynamic shape": "the shape of one of its tensors depends on the data",
    "storage": "it reads a tensor's memory, as .numpy() and .tolist() do",
}


def reason_for(error: BaseException) -> str:
    if isinstance(error, Unstackable):
        return str(error)
    for words, reason in _VMAP_COMPLAINTS.items():
        if words in str(error):
            return reason
    return f"it cannot be vectorised ({str(error).partition('. ')[0].strip()[:100]})"
