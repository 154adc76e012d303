"""Saving a study's report, with its attempt number and its card."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._files import write_atomically
from holdsup._history.attempts import number_attempt
from holdsup._history.nights import Night
from holdsup._history.studies import Study
from holdsup._history.supersession import pointer, supersessions
from holdsup._protocol.rules import is_screening
from holdsup._render.cards.drawing import write_card
from holdsup._render.cards.nights import night_page
from holdsup._report import Report, ReportWarning
from holdsup._store import Store
from holdsup._store.identity import identity
from holdsup._text import spaced


def save_report(report: Report, store: Store) -> None:
    """Save a report and its card. A damaged history or an unwritable card is only a warning."""
    assert report.idea
    history = []
    try:
        # Screenings are not numbered as attempts, because each has seeds of its own.
        if not is_screening(report):
            history = store.reports(report.idea.name)
            report.warnings += number_attempt(report, history)
            _defer(report, history)
            _stay_in_its_series(report, history)
    except HoldsupError as error:
        message = f"earlier attempts were not counted. {error}"
        report.warnings.append(ReportWarning(code="history_unread", message=message))
    _write_card(report, history, store)
    store.keep_report(report)


def _stay_in_its_series(report: Report, history: Sequence[Report]) -> None:
    """A repeat replaces the stored report, which a published ranking or trend may be made of."""
    for earlier in history:
        if earlier.series and identity(earlier) == identity(report):
            assert report.design and earlier.design
            report.series, report.design.size = earlier.series, earlier.design.size


def save_series(report: Report, store: Store) -> None:
    """Write a series' card. It is not stored: its studies name one another, and it is rebuilt."""
    if report.ranking or report.trends:
        members = list(map(identity, report.studies))
        for study in report.studies:
            assert study.idea
            study.series = members
            store.keep_report(study)
            with suppress(HoldsupError):  # Saving the study has warned of this already.
                write_card(study, store.reports(study.idea.name), store.folder / "cards")
    _write_card(report, [], store)


def save_night(night: Night, store: Store) -> Path:
    """Write a night's page beside the cards, where its morning's card lies."""
    write_atomically(
        path := store.folder / "cards" / night.file, night_page(night, is_on_a_site=False)
    )
    return path


def _defer(report: Report, history: list[Report]) -> None:
    """If an earlier study outranks this study, point to its verdict as the next step."""
    study = Study(report)
    supersession = supersessions([*map(Study, history), study])[study]
    if other := supersession.instead:
        why = pointer(study, supersession)
        report.next_step = f"{why}. Go by its verdict, {spaced(other.outcome)}: {other.file}"


def _write_card(report: Report, history: list[Report], store: Store) -> None:
    try:
        report.card = str(write_card(report, history, store.folder / "cards"))
    except HoldsupError as error:
        report.warnings.append(ReportWarning(code="card_unwritten", message=f"no card. {error}"))
