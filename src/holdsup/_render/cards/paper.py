"""Figures as an SVG that stands alone: a paper's column wide, on white, with its own styles."""

import gzip
import json
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from textwrap import wrap

from markupsafe import escape

from holdsup._protocol.facts import track_label
from holdsup._render.cards.markup import abridge
from holdsup._render.cards.svg import BELOW, Figure, key
from holdsup._render.caveats import caveats
from holdsup._report import Report
from holdsup._text import clip

COLUMN = 237.6  # points, or 3.3 inches

# The sizes below are in a card's pixels. The plots are laid out for a phone, which is about as wide
# as a paper's column.
_WIDTH, _EDGE, _LINE, _GAP = 360, 6, 15, 8
_LETTER = 5.9  # a little over the mean width of a letter
_NOT_XML = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_HYPHEN_AS_MINUS = re.compile(r"(?<=>)-(?=\d)")

Block = tuple[str, int]
"""Some markup, and its height."""


def figure_notes(report: Report) -> list[str]:
    """What stands under a saved figure: the study that it is from, and its caveats."""
    source = clip(report.title, 100)
    if design := report.design:
        model = f" ({clip(design.model, 30)})" if design.model else ""
        source += f", on {abridge(track_label(design), 80)}{model}, study seed {design.seed}"
    return [f"{source}.", *caveats(report)]


def sheet(figures: Sequence[Figure], notes: Sequence[str] = (), unit: str = "pt") -> str:
    """One SVG with all panels, one below another. `unit` is its reader's name for a point."""
    blocks = [block for figure in figures for block in _blocks(figure)]
    blocks += _lines(" ".join([*(figure.note for figure in figures), *notes]), "note", 68)
    body, height = "", 2
    for markup, more in blocks:
        if markup:
            body += f"<g transform='translate({_EDGE} {height})'>{markup}</g>"
        height += more
    body = _HYPHEN_AS_MINUS.sub("−", body)
    return _NOT_XML.sub(
        " ",
        f"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {_WIDTH} {height}' "
        f"width='{COLUMN}{unit}' height='{COLUMN * height / _WIDTH:.2f}{unit}'>"
        f"<style>{_style()}</style>"
        f"<rect width='{_WIDTH}' height='{height}' fill='white'/>{body}</svg>",
    )


def packed(figure: Figure, notes: Sequence[str]) -> str:
    """Each panel as an SVG for `saving.js`, gzipped so as not to add half to a card's size."""
    sheets = [sheet([replace(figure, panels=[panel])], notes) for panel in figure.panels]
    return b64encode(gzip.compress(json.dumps(sheets).encode(), 6, mtime=0)).decode()


def _blocks(figure: Figure) -> Iterator[Block]:
    for panel in figure.panels:
        if panel is not figure.panels[0]:
            yield "", _GAP
        yield from _lines(panel.title, "heading", 58)
        left = (0, 36, 54, 86)[panel.gutter]
        marks = panel.drawn(_WIDTH - 2 * _EDGE - left)
        yield f"<g transform='translate({left} 7)'>{marks}</g>", panel.height + BELOW + 10
    yield from _legend(figure)
    yield "", _GAP


def _lines(text: str, kind: str, letters: int) -> Iterator[Block]:
    for line in wrap(text.strip(), letters):
        yield f"<text class='{kind}' y='12'>{escape(line)}</text>", _LINE


def _legend(figure: Figure) -> Iterator[Block]:
    row, left = "", 0
    for kind, text in figure.legend:
        width = 34 + round(_LETTER * len(text := clip(text, 40)))
        if left + width > _WIDTH:
            yield row, _LINE + 2
            row, left = "", 0
        row += f"<g transform='translate({left})'>{key(kind)}"
        row += f"<text x='26' y='12'>{escape(text)}</text></g>"
        left += width
    yield row, _LINE + 2


@cache
def _style() -> str:
    css = (Path(__file__).parent / "templates" / "paper.css").read_text(encoding="utf-8")
    return css.partition("*/")[2]
