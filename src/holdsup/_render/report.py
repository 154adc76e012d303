"""`holdsup.Report`: the schema's report, which can also show itself."""

from typing import Self

import holdsup._report as schema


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

    def __str__(self) -> str:
        from holdsup._render.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from holdsup._render.cards.drawing import notebook_card

        return notebook_card(self)
