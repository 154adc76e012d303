"""Reports as self-contained HTML pages."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from holdsup._report import Report
from holdsup._store import DEFAULT_STORE, Store, identity


def card(report: Report, history: Sequence[Report] = ()) -> str:
    text = str(report.model_copy(update={"card": None}))
    title = escape(report.title)
    return f'<!doctype html><meta charset="utf-8"><title>{title}</title><pre>{escape(text)}</pre>'


def notebook_card(report: Report) -> str:
    return f'<iframe sandbox width="100%" height="600" srcdoc="{escape(card(report))}"></iframe>'


def write_card(report: Report, store: Store) -> Path:
    path = store.folder / "cards" / _file_name(report)
    with store.explaining_failure():
        path.parent.mkdir(exist_ok=True)
        path.write_text(card(report), encoding="utf-8")
    return path


def site(directory: str | Path, *, store: str | Path = DEFAULT_STORE) -> Path:
    folder, links = Path(directory), []
    (folder / "cards").mkdir(parents=True, exist_ok=True)
    with Store(store) as opened:
        for report in opened.reports():
            name = f"cards/{_file_name(report)}"
            (folder / name).write_text(card(report), encoding="utf-8")
            links.append(f'<li><a href="{name}">{escape(report.title)}</a>')
    (folder / "index.html").write_text("<!doctype html><ul>" + "".join(links), encoding="utf-8")
    return folder / "index.html"


def _file_name(report: Report) -> str:
    name = report.idea.name if report.idea else report.title
    slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:48] or "idea"
    return f"{slug}-{identity(report)}.html"
