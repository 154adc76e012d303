"""The store as a static site. A rebuild redraws only what changed, and touches only its own pages.

Each page ends in a seal: a hash of what it was drawn from, and a hash of its name and text. The
first says whether it is current. The second proves that it is ours and was not edited since, with
no list of files that could be lost or fall out of step.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from pathlib import Path

from holdsup._cards.drawing import draw
from holdsup._cards.page import TEMPLATES, render, write_atomically
from holdsup._cards.studies import Study
from holdsup._errors import HoldsupError
from holdsup._report import Report
from holdsup._store import DEFAULT_STORE, Store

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


def site(directory: str | Path, *, store: str | Path = DEFAULT_STORE) -> Path:
    """Write the store's catalogue and cards into `directory`. Returns the path of `index.html`.

    The pages are static and make no request. A file that holdsup did not write, or that was edited
    since, is never replaced or removed.
    """
    return build(Path(directory), Path(store)).index


def build(folder: Path, store: Path) -> Built:
    if not Store.exists(store):
        raise HoldsupError(
            f"There is no store at {store.absolute()}. Run a study first, as in "
            "`holdsup run IDEA`, or name the store's folder with --store."
        )
    with Store(store) as opened:
        texts = opened.report_texts()
    try:
        pages = _pages(folder, texts)
        drawn, removed = _publish(pages, (folder / _STUDIES).glob("*.html"))
    except OSError as error:
        raise HoldsupError(
            f"Cannot write the site to {folder}: {error.strerror}. "
            "Name a folder that can be written to, with space to spare."
        ) from error
    return Built(folder.absolute() / "index.html", len(texts), drawn, len(pages) - drawn, removed)


def _pages(folder: Path, texts: list[str]) -> dict[Path, Page]:
    """The index comes last, so that it never links to a page that is not there yet."""
    from holdsup._cards.catalogue import catalogue  # brings NumPy and SciPy

    studies = [Study(Report.model_validate_json(text)) for text in texts]
    histories: dict[str, list[Study]] = defaultdict(list)
    sources: dict[str, str] = defaultdict(_renderer)
    for study, text in zip(studies, texts, strict=True):
        histories[study.name].append(study)
        sources[study.name] = _digest(sources[study.name], text)
    # A card lists its idea's other studies, so a new study redraws that idea's cards and no others.
    pages = {
        folder / _STUDIES / study.file: Page(
            sources[study.name], partial(draw, study, histories[study.name], "site")
        )
        for study in studies
    }
    pages[folder / "verification.html"] = Page(_renderer(), partial(render, "verification.html"))
    everything = _digest(_renderer(), *texts)
    pages[folder / "index.html"] = Page(everything, partial(catalogue, studies))
    return pages


def _publish(pages: dict[Path, Page], present: Iterable[Path]) -> tuple[int, int]:
    """How many pages were drawn, and how many removed."""
    sources = {path: _sealed_source(path) for path in {*pages, *present} if path.exists()}
    for path in pages:
        if path in sources and sources[path] is None:
            raise HoldsupError(
                f"{path} is in the way: holdsup did not write it, or it was edited since. "
                "Nothing was changed. Move that file, or name another folder."
            )
    stale = {path: page for path, page in pages.items() if sources.get(path) != page.source}
    for path, page in stale.items():
        text = page.draw()
        seal = f"\n<!-- holdsup site {page.source} {_proof(path, text)} -->\n"
        write_atomically(path, text + seal)
    orphans = [path for path, source in sources.items() if source and path not in pages]
    for path in orphans:
        path.unlink()
    return len(stale), len(orphans)


def _sealed_source(path: Path) -> str | None:
    """What a page was drawn from; None for a file that is not a page of ours as we left it."""
    if not path.is_file():
        return None
    text = path.read_text(encoding="utf-8", errors="replace")
    seal = _SEAL.search(text, max(0, len(text) - 100))
    return seal[1] if seal and seal[2] == _proof(path, text[: seal.start()]) else None


def _proof(path: Path, text: str) -> str:
    # Reading turns every kind of line ending into \n, and Git may have changed them on checkout.
    return _digest(path.name, text.replace("\r\n", "\n").replace("\r", "\n"))


@cache
def _renderer() -> str:
    """A hash of the code that draws, so that an upgrade redraws every page."""
    cards = TEMPLATES.parent
    files = sorted([*TEMPLATES.glob("*.*"), *cards.glob("*.py"), *cards.parent.glob("*.py")])
    return _digest(*(file.read_text(encoding="utf-8") for file in files))


def _digest(*texts: str) -> str:
    digest = sha256()
    for text in texts:
        digest.update(text.encode() + b"\0")
    return digest.hexdigest()[:16]
