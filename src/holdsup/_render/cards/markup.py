"""Untrusted text as HTML: Markdown, LaTeX and links. Everything else is left to autoescaping."""

import html
import re
from functools import cache
from typing import TYPE_CHECKING
from xml.etree.ElementTree import tostring

import nh3
from markupsafe import Markup

from holdsup._text import clip

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MOST_PROSE = 12_000
MOST_FORMULA = 2_000

_HTML = "a blockquote br code div em h4 hr li ol p pre s span strong table tbody td th thead tr ul"
_MATHML = (
    "math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom mprescripts mroot mrow "
    "mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover"
)
_MATHML_ATTRIBUTES = (
    "accent accentunder columnalign display displaystyle fence form largeop linethickness lspace "
    "mathvariant maxsize minsize movablelimits rspace scriptlevel separator stretchy width"
)
# A few nested macros expand without bound, so a formula that defines one is shown as source.
_DEFINES_A_MACRO = re.compile(r"\\(def|(re)?new(command|environment)|DeclareMathOperator)(?![a-z])")
_FLAG = re.compile(r"(?<!\S)--?[A-Za-z][\w-]*")


def abridge(name: str, most: int) -> str:
    """Cut from the middle: the names of arms and tasks often differ only in how they end."""
    return name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-(most // 2) :]}"


def command(text: str) -> Markup:
    """Mark each flag, so that the style sheet can keep a line from breaking at its hyphens."""
    return Markup(_FLAG.sub(r'<span class="flag">\g<0></span>', html.escape(text)))


def is_web_address(address: str | None) -> bool:
    return bool(address and re.fullmatch(r"https?://\S+", address.strip(), re.IGNORECASE))


def markdown(text: str) -> Markup:
    """Markdown with $maths$. Raw HTML stays text, and an image is never fetched."""
    parser = _parser()
    tokens = parser.parse(clip(text, MOST_PROSE))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            # Demote every heading below the card's own, so that a user's text cannot pose as a
            # section.
            token.tag = "h4"
    return _clean(parser.renderer.render(tokens, parser.options, {}))


def formula(latex: str) -> Markup:
    return _clean(_mathml(latex.strip().strip("$"), block=True))


def _mathml(latex: str, *, block: bool) -> str:
    """MathML, which browsers draw without a script or a download; failing that, the source."""
    from latex2mathml.converter import convert_to_element

    source = f"<code>{html.escape(clip(latex, MOST_FORMULA))}</code>"
    if len(latex) > MOST_FORMULA or _DEFINES_A_MACRO.search(latex):
        return source
    latex = latex.replace("{aligned}", "{align*}")  # the library knows only the second name
    try:
        tree = convert_to_element(latex, display="block" if block else "inline")
    except Exception:  # its errors share no base class, and bad input also raises built-in ones
        return source
    # `convert` unescapes the finished markup, which would turn \text{<b>} into a tag. Here only
    # the library's character references are resolved, and the text is escaped afterwards.
    for element in tree.iter():
        element.text = element.text and html.unescape(element.text)
    return tostring(tree, encoding="unicode", short_empty_elements=False)


def _clean(fragment: str) -> Markup:
    mathml = {tag: set(_MATHML_ATTRIBUTES.split()) for tag in _MATHML.split()}
    return Markup(
        nh3.clean(
            fragment,
            tags={*_HTML.split(), *mathml},
            attributes={"a": {"href"}, "ol": {"start"}, **mathml},
            set_tag_attribute_values={"a": {"target": "_blank"}},
            url_schemes={"http", "https"},
        )
    )


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return is_web_address(url)

    parser = Parser("js-default").disable("image")
    return parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,  # with allow_digits, this keeps "$5 to $10" as prices
        allow_digits=False,
        double_inline=True,
        renderer=lambda latex, options: _mathml(latex, block=options["display_mode"]),
    )
