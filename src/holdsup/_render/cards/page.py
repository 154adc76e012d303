"""What all pages share: templates, one style sheet, the rules, and a security policy."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from holdsup._history.false_discovery import RATE
from holdsup._protocol import rules
from holdsup._render.cards import markup, paper, svg
from holdsup._text import clip, number, plural, spaced
from holdsup._version import __version__
from holdsup._view import history

TEMPLATES = Path(__file__).parent / "templates"


def render(template: str, script: str | None = None, /, **context: object) -> str:
    """Render a whole page, whose security policy allows only its own style sheet and script."""
    style, style_hash = _inline("style.css")
    code, code_hash = _inline(script) if script else (None, "'none'")
    policy = (
        f"default-src 'none'; style-src {style_hash}; script-src {code_hash}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = _environment().get_template(template)
    return page.render(style=style, script=code, policy=Markup(policy), **context)


@cache
def _inline(name: str) -> tuple[Markup, str]:
    text = (TEMPLATES / name).read_text(encoding="utf-8")
    return Markup(text), f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # most processes draw one card, so compiling costs more than rendering
    )
    environment.globals.update(version=__version__, rules=rules, rate=RATE)
    environment.filters.update(
        clip=clip,
        abridge=markup.abridge,
        command=markup.command,
        effect=history.effect,
        formula=markup.formula,
        key=svg.key,
        markdown=markup.markdown,
        number=number,
        packed=paper.packed,
        plural=plural,
        share=lambda value: f"{100 * value:.3g}%",
        spaced=spaced,
        why_weaker=history.why_weaker,
    )
    environment.tests.update(web_address=markup.is_web_address)
    return environment
