"""A report as a card: for a file, for a notebook, for the store."""

import gzip
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from itertools import islice
from pathlib import Path
from typing import Literal

from holdsup._files import write_atomically
from holdsup._history.studies import Study, slug
from holdsup._history.supersession import Supersession, pointer, supersessions
from holdsup._protocol.facts import other_baseline
from holdsup._render.cards import (
    answer,
    benchmark,
    curve_plots,
    effect_plots,
    pytorch,
    study_plots,
    tables,
    tuning_plots,
)
from holdsup._render.cards.markup import abridge
from holdsup._render.cards.page import render
from holdsup._render.cards.paper import figure_notes
from holdsup._render.cards.reproduce import going_on, portable_command, reproduction, requirement
from holdsup._render.caveats import caveats
from holdsup._render.ranking import rank_note, rank_rows
from holdsup._report import Report, mains
from holdsup._store.identity import identity
from holdsup._view import details
from holdsup._view.ablation import about_parts
from holdsup._view.comparison import (
    ComparisonView,
    doubt_of,
)
from holdsup._view.history import Notice
from holdsup._view.titles import titled

MOST_BYTES = 400_000
MOST_HISTORY = 50
_MOST_REPEATS = 5

_MOST_PLAIN = 150_000  # bytes of JSON; a longer report is offered compressed
# A report beyond this size could not fit on a card even if compressed, so none is tried.
_MOST_COMPRESSIBLE = 2_000_000

Home = Literal["alone", "store", "site"]
"""What lies beside a card, and so what it can link to: nothing, other cards, or a catalogue too."""


def card(report: Report, history: Sequence[Report] = ()) -> str:
    """A whole page. `history` holds the idea's studies, oldest first, with or without this one."""
    study = Study(report)
    studies = {other.file: other for other in map(Study, history)} | {study.file: study}
    return draw(study, supersessions(studies.values()))


def notebook_card(report: Report) -> str:
    """The card in a frame, which keeps its styles from the notebook and lets it run no script."""
    study = Study(report)
    page = draw(study, supersessions([study]), script=None)
    return (
        f'<iframe title="holdsup card" srcdoc="{escape(page)}" '
        'sandbox="allow-downloads allow-popups allow-popups-to-escape-sandbox" '
        'width="100%" height="760" style="border: 1px solid #8884; border-radius: 6px"></iframe>'
    )


def write_card(report: Report, history: Sequence[Report], folder: Path) -> Path:
    """Write the card of an idea's newest study, and redraw the cards whose status it changes."""
    study = Study(report)
    earlier = [other for other in map(Study, history) if other.file != study.file]
    before, after = supersessions(earlier), supersessions([*earlier, study])
    write_atomically(folder / study.file, draw(study, after, "store"))
    recent = set(earlier[-MOST_HISTORY:])
    for other, was in before.items():
        # An older card may point to a study that was replaced since, whose own card points on.
        shown = [x for x in (other, was.instead) if x and other in recent]
        if was.status != after[other].status or any(before[x] != after[x] for x in shown):
            # A damaged older report must not cost the user the new verdict.
            with suppress(ValueError, IndexError):
                write_atomically(folder / other.file, draw(other, after, "store"))
    return folder / study.file


def draw(
    study: Study,
    history: dict[Study, Supersession],
    home: Home = "alone",
    script: str | None = "saving.js",
    notices: Sequence[Notice] = (),
) -> str:
    """Draw a card. `history` has the status of all the idea's studies, oldest first."""
    download = _download(study)
    context = {
        "home": home,
        "about": study.about,
        "notices": notices,
        "stem": _stem(study),
        "members": tables.studies(study.report, is_linked=home != "alone"),
        **_contents(titled(study.report)),
        **_among(study, history),
        **_reproduce(study, download["name"] if download else _json_name(study)),
    }
    page = render("card.html", script, download=download, **context)
    if len(page.encode()) >= MOST_BYTES:
        return render("card.html", script, download=None, **context)
    return page


def _stem(study: Study) -> str:
    """How the name of a saved plot begins, as "radam-text-at-size-4-1a2b3c"."""
    track = slug(abridge(study.track, 40)) if study.report.design else ""
    parts = slug(study.name), track, identity(study.report)[:6]
    return "-".join(filter(None, parts))


def _contents(report: Report) -> dict[str, object]:
    facts = {"Setup": list(tables.setup(report))}
    if len(main := mains(report.comparisons)) == 1:
        view = ComparisonView(main[0], doubt_of(report))
        doubt = f" ({view.doubt})" if view.doubt else ""
        result, evidence = list(tables.result(view)), list(tables.evidence(view))
        facts = {f"Result{doubt}": result, f"Evidence{doubt}": evidence, **facts}
    figures = (
        study_plots.trends(report),
        effect_plots.intervals(report),
        effect_plots.scores(report.comparisons),
        tuning_plots.rate(report),
        tuning_plots.tuning(report),
        study_plots.learning(report),
        curve_plots.curves(report),
        study_plots.signature(report),
    )
    return {
        "report": report,
        "kind": answer.KINDS[report.kind],
        "badges": answer.badges(report),
        "stages": answer.stages(report),
        "on_claim": details.on_claim(report),
        "other_baseline": other_baseline(report),
        "benchmark": benchmark.explained(report),
        "settings": [*details.settings(report), *details.effort(report)],
        "limitations": list(answer.limitations(report)),
        "figures": [figure for figure in figures if figure],
        "caveats": list(caveats(report)),
        "figure_notes": figure_notes(report),
        "facts": {title: rows for title, rows in facts.items() if rows},
        "comparisons": tables.comparisons(report),
        "methods": tables.methods(report),
        "papers": tables.papers(report),
        "ranking": tables.Table.of(rank_rows(report)),
        "ranking_note": rank_note(report),
        "ablation": tables.parts(report),
        "about_parts": list(about_parts(report)),
        "going_on": going_on(report),
        "overall": tables.overall(report),
        "arms": tables.arms(report),
        "checks": tables.checks(report.checks),
    }


def _among(study: Study, history: dict[Study, Supersession]) -> dict[str, object]:
    """The idea's other studies, and how this one stands among them."""
    own = history[study]
    recent = list(islice(reversed(history), MOST_HISTORY))
    earlier = [other for other in (own.instead, study) if other and other not in recent]
    speaker = own.instead or study
    latest = history[speaker].replications[-_MOST_REPEATS - 1 :]
    return {
        "study": study,
        "pointer": own.instead and pointer(study, own),
        "history": recent + sorted(earlier, key=lambda other: other.report.created, reverse=True),
        "studies": len(history),
        "supersessions": history,
        "repeats": [other for other in latest if other is not speaker][-_MOST_REPEATS:],
        "more_repeats": len(history[speaker].replications) - 1 - _MOST_REPEATS,
    }


def _reproduce(study: Study, download_name: str) -> dict[str, object]:
    report = study.report
    found = reproduction(report)
    files = found.files if found else {}
    return {
        "snippets": pytorch.snippets(report),
        "training_call": pytorch.training_call(report, found, download_name),
        "reproduction": found,
        "files": {name: _address("text/x-python", text.encode()) for name, text in files.items()},
        "requirement": found and requirement(report, found),
    }


def _download(study: Study) -> dict[str, str] | None:
    data = _without_paths(study.report).model_dump_json().encode()
    name, kind = _json_name(study), "json"
    if len(data) > _MOST_COMPRESSIBLE:
        return None
    if len(data) > _MOST_PLAIN:
        data, name, kind = gzip.compress(data, 6, mtime=0), f"{name}.gz", "gzip"
    return {"name": name, "address": _address(f"application/{kind}", data)}


def _json_name(study: Study) -> str:
    return study.file.removesuffix(".html") + ".json"


def _without_paths(report: Report) -> Report:
    """A copy of the report without local paths, since cards get published."""
    command, studies = portable_command(report), list(map(_without_paths, report.studies))
    ablation = report.ablation and report.ablation.model_copy(update={"command": going_on(report)})
    shortened = {"card": None, "command": command, "studies": studies, "ablation": ablation}
    return report.model_copy(update=shortened)


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{b64encode(data).decode()}"
