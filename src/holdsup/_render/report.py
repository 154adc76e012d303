"""`holdsup.Report`: the schema's report, which can also show itself."""

import os
from pathlib import Path
from typing import Literal, Self

import holdsup._report as schema
from holdsup._errors import unknown
from holdsup._protocol.rules import NO_WORSE


class Report(schema.Report):
    """The result of a command. It prints as on the terminal, and in a notebook shows as its card.

    >>> report = holdsup.compare([3, 4, 5, 4], [1, 2, 3, 1], higher_is_better=False)
    >>> report.comparisons[0].delta
    -2.25
    >>> holdsup.Report.model_validate_json(report.model_dump_json()) == report
    True
    """

    @classmethod
    def _of(cls, report: schema.Report) -> Self:
        return cls.model_construct(report.model_fields_set, **dict(report))

    @property
    def no_worse(self) -> bool:
        """Whether the verdict rules out a loss above the margin, as `--require no_worse` asks."""
        return self.verdict in NO_WORSE

    def table(self, language: Literal["markdown", "latex"] = "markdown") -> str:
        """The comparisons as a table with a caption, as `--table` prints it.

        >>> report = holdsup.compare([3, 4, 5, 4], [1, 2, 3, 1], higher_is_better=False)
        >>> print(report.table("latex"))
        % Needs ...
        """
        from holdsup._render.export import LANGUAGES

        if language not in LANGUAGES:
            raise unknown("kind of table called", language, LANGUAGES)
        return LANGUAGES[language](self)

    def figure(self, path: str | os.PathLike[str]) -> Path:
        """Write the effect as an .svg, .pdf or .png, a paper's column wide, as `--figure` does.

        >>> report = holdsup.compare([3, 4, 5, 4], [1, 2, 3, 1], higher_is_better=False)
        >>> report.figure("effect.svg").is_file()
        True
        """
        from holdsup._render.figure import write_figure

        write_figure(self, file := Path(path))
        return file

    def __str__(self) -> str:
        from holdsup._render.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from holdsup._render.cards.drawing import notebook_card

        return notebook_card(self)
