"""The store as a static site. A rebuild redraws only what changed, and touches only its own pages.

Each page ends in a seal of two hashes. The first, of what the page was drawn from, says whether the
page is current. The second, of its name and text, proves that holdsup wrote the page and nobody has
edited it since. So no list of files is needed, which could be lost or fall out of step.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._files import write_atomically, writing
from holdsup._history.false_discovery import survival
from holdsup._history.nights import nights_in
from holdsup._history.studies import Study, series_in
from holdsup._history.supersession import Supersession, distinct, supersessions
from holdsup._protocol.rules import is_screening
from holdsup._render.cards.catalogue import catalogue
from holdsup._render.cards.drawing import draw
from holdsup._render.cards.nights import night_page
from holdsup._render.cards.page import render
from holdsup._report import Report
from holdsup._sources.files import source_digest
from holdsup._view.history import Notice, on_luck, on_members
from holdsup._view.series import series

_STUDIES = "studies"
_SEAL = re.compile(r"\n<!-- holdsup site (\w{16}) (\w{16}) -->\n\Z")


@dataclass(frozen=True)
class Page:
    source: str
    draw: Callable[[], str]


@dataclass(frozen=True)
class Built:
    index: Path
    studies: int
    drawn: int
    unchanged: int
    removed: int


def build(folder: Path, reports: Sequence[Report]) -> Built:
    pages = _pages(folder, reports)
    with writing(index := folder.absolute() / "index.html"):
        drawn, removed = _publish(pages, (folder / _STUDIES).glob("*.html"))
    return Built(index, len(reports), drawn, len(pages) - drawn, removed)


def _pages(folder: Path, reports: Sequence[Report]) -> dict[Path, Page]:
    """Every page by its path. The index comes last, so that it never links to an unwritten page."""
    texts = {Study(report): report.model_dump_json() for report in reports}
    studies = [study for study in texts if not is_screening(study.report)]
    sources: dict[str, str] = defaultdict(_renderer)
    for study, text in texts.items():
        sources[study.name] = _digest(sources[study.name], text)
    standings, survivals = supersessions(studies), survival(distinct(studies))
    histories: dict[str, dict[Study, Supersession]] = defaultdict(dict)
    for study in studies:
        histories[study.name][study] = standings[study]
    pages = {}

    def add(file: str, source: str, notices: list[Notice], drawing: Callable[..., str]) -> None:
        page = Page(_digest(source, repr(notices)), partial(drawing, notices=notices))
        pages[folder / _STUDIES / file] = page

    # A card lists its idea's other studies, so a new study redraws that idea's cards. It redraws
    # another only if it changes what the correction says of it.
    for study in studies:
        card = partial(draw, study, histories[study.name], "site")
        add(study.file, sources[study.name], on_luck(survivals.get(study)), card)
    whole_series = {}
    for file, members in series_in(studies).items():
        whole = whole_series[file] = Study(series([study.report for study in members]))
        notices = list(on_members(whole.report, members, standings, survivals))
        source = _digest(_renderer(), *(texts[study] for study in members))
        add(file, source, notices, partial(draw, whole, supersessions([whole]), "site"))
    nights, by_report = nights_in(reports), {id(study.report): study for study in studies}
    for night in nights:
        morning = by_report.get(id(night.morning))
        source = _digest(sources[night.name], texts[morning] if morning else "")
        notices = on_luck(survivals.get(morning)) if morning else []
        add(night.file, source, notices, partial(night_page, night, is_on_a_site=True))
    pages[folder / "verification.html"] = Page(_renderer(), partial(render, "verification.html"))
    pages[folder / "index.html"] = Page(
        _digest(_renderer(), *texts.values()), partial(catalogue, studies, nights, whole_series)
    )
    return pages


def _publish(pages: dict[Path, Page], present: Iterable[Path]) -> tuple[int, int]:
    """Bring the files up to date, and return how many pages were drawn and how many removed."""
    sources = {path: _sealed_source(path) for path in {*pages, *present} if path.exists()}
    for path in pages:
        if path in sources and sources[path] is None:
            raise HoldsupError(
                f"{path} is in the way: holdsup did not write it, or it was edited since. "
                "Nothing was changed. Move that file, or name another folder."
            )
    stale = {path: page for path, page in pages.items() if sources.get(path) != page.source}
    for path, page in stale.items():
        try:
            text = page.draw()
        except (ValueError, IndexError) as error:
            raise HoldsupError(f"Cannot draw {path}, as a report is damaged: {error}") from error
        seal = f"\n<!-- holdsup site {page.source} {_proof(path, text)} -->\n"
        write_atomically(path, text + seal)
    orphans = [path for path, source in sources.items() if source and path not in pages]
    for path in orphans:
        path.unlink()
    return len(stale), len(orphans)


def _sealed_source(path: Path) -> str | None:
    """The hash of what a page was drawn from, or None if holdsup did not write it as it is now."""
    if not path.is_file():
        return None
    text = path.read_text(encoding="utf-8", errors="replace")
    seal = _SEAL.search(text, max(0, len(text) - 100))
    return seal[1] if seal and seal[2] == _proof(path, text[: seal.start()]) else None


def _proof(path: Path, text: str) -> str:
    # Reading turns every kind of line ending into \n, and Git may have changed them on checkout.
    return _digest(path.name, text.replace("\r\n", "\n").replace("\r", "\n"))


def _renderer() -> str:
    """A hash of the code that draws, so that an upgrade redraws every page."""
    return source_digest(
        "_render",
        "_history",
        "_view",
        "_legacy",
        "_protocol",
        "_stats.py",
        "_text.py",
        "_version.py",
    )[:16]


def _digest(*texts: str) -> str:
    return sha256("".join(f"{text}\0" for text in texts).encode()).hexdigest()[:16]
