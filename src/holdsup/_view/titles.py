"""Ideas by their titles, for tables and figures. A report's own fields keep the names."""

from collections import Counter
from typing import TypeVar

from pydantic import BaseModel

from holdsup._protocol.facts import track_label
from holdsup._report import Report, by_role
from holdsup._text import clip

_LONGEST = 70

_Record = TypeVar("_Record", bound=BaseModel)


def titled(report: Report) -> Report:
    """A copy to show, in which arms, comparisons, ranks and trends name each idea by its title."""
    titles = _titles(report)
    if report.idea and report.idea.about.title and (arm := by_role(report.arms).get("idea")):
        titles = {arm.name: titles[report.idea.name]}

    def renamed(record: _Record, field: str) -> _Record:
        name = getattr(record, field)
        return record.model_copy(update={field: titles.get(name, name)})

    shown = {
        "arms": [renamed(x, "name") if x.role == "idea" else x for x in report.arms],
        "comparisons": [renamed(c, "idea") for c in report.comparisons],
        "ranking": [x if x.study is None else renamed(x, "name") for x in report.ranking],
        "trends": [renamed(trend, "idea") for trend in report.trends],
    }
    return report.model_copy(update=shown)


def labels(report: Report) -> list[tuple[str, str]]:
    """For each study of a series, its idea's title and its track."""
    titles = _titles(report)
    return [
        (titles[study.idea.name], track_label(study.design))
        if study.idea and study.design
        else (study.title, "no track")
        for study in report.studies
    ]


def _titles(report: Report) -> dict[str, str]:
    """Each idea's title by its name. Where two would read the same, the name is added."""
    studies = report.studies or [report]
    ideas = (study.idea for study in studies if study.idea)
    titles = {x.name: clip(x.about.title, _LONGEST) if x.about.title else x.name for x in ideas}
    rivals = {c.baseline for study in studies for c in study.comparisons}
    uses = Counter([*titles.values(), *rivals])
    return {
        name: f"{title} ({name})" if uses[title] > 1 and title != name else title
        for name, title in titles.items()
    }
