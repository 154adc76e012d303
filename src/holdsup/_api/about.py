"""`About`: what an idea's author says of it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Rating = Annotated[float, Field(ge=0, le=10)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class About(Model):
    """What an idea's card says about it. Every field is optional.

    Longer texts are Markdown with `$maths$`. Ratings are out of 10, and are shown as opinions.

    >>> class Mine(holdsup.Idea):
    ...     about = holdsup.About(source="arXiv:1711.05101", tags=["optimizer"], novelty=2)
    """

    title: str | None = None
    description: str | None = None
    source: str | None = None
    source_url: str | None = None
    tags: list[str] = []
    usefulness: Rating | None = None
    difficulty: Rating | None = None
    novelty: Rating | None = None
    formulas: list[str] = []
    """LaTeX, without dollar signs."""
    statement: str | None = None
    notes: str | None = None
    prediction: str | None = None
    limitations: list[str] = []
    proposed_by_model: bool = False
    paper: str | None = None
    """The file or arXiv id that it was proposed from."""
