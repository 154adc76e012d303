"""Ideas whose answer is known from large runs, one a module, for the `text` track.

No idea imports another.
"""
