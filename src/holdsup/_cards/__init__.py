"""Reports as self-contained HTML pages, and the store as a static site."""

from holdsup._cards.drawing import card, notebook_card, write_card
from holdsup._cards.publishing import site

__all__ = ["card", "notebook_card", "site", "write_card"]
