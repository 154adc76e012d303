"""The reference is in step with the source, and the manual's links lead somewhere."""

import ast
import re
import runpy
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

import holdsup
from holdsup._audit.findings import Kind
from holdsup._protocol.rules import PROTOCOLS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/holdsup"
GENERATOR = runpy.run_path(str(ROOT / "docs/reference/generate.py"))
MARKDOWN = sorted(
    [*ROOT.glob("*.md")]
    + [page for folder in ("docs", "examples", "src") for page in (ROOT / folder).rglob("*.md")]
)

# Most warnings are made as `ReportWarning(code="...")`. These modules pass the code in a variable.
TAKE_A_CODE = {
    "_view/warnings.py": "warn",
    "_agent/cheat_checks.py": "_listed",
    "_audit/findings.py": "flaw",
}
LIST_CODES_IN_TUPLES = {"_data/encoding.py", "_data/logs/finding.py", "_data/logs/tabling.py"}
PASS_CODES_ON = {"_pipeline/ideas.py", "_pipeline/screening.py", "_view/series.py"}


@pytest.mark.parametrize("page", GENERATOR["PAGES"])
def test_a_generated_page_is_up_to_date(page):
    written = (ROOT / "docs/reference" / page).read_text(encoding="utf-8")
    assert written == GENERATOR["text_of"](page), "Run `make docs`."


def test_the_python_page_has_every_public_name():
    shown = {name for names in GENERATOR["PYTHON_SECTIONS"].values() for name in names}
    assert shown == set(dir(holdsup)) - {"__version__"}


def codes_in(file):
    for node in ast.walk(ast.parse((PACKAGE / file).read_bytes())):
        called = ast.unparse(node.func).split(".")[-1] if isinstance(node, ast.Call) else None
        if called == "ReportWarning":
            (code,) = [keyword.value for keyword in node.keywords if keyword.arg == "code"]
            if isinstance(code, ast.Constant):
                yield code.value
            else:
                assert file in {*TAKE_A_CODE, *LIST_CODES_IN_TUPLES, *PASS_CODES_ON}
        elif called in TAKE_A_CODE.values() and node.args:
            first = node.args[0]
            if isinstance(first, ast.Constant):
                yield first.value
        elif isinstance(node, ast.Tuple) and node.elts and file in LIST_CODES_IN_TUPLES:
            yield from re.findall(r"^'([a-z]+_[a-z_]+)'$", ast.unparse(node.elts[0]))


def test_the_registry_has_exactly_the_warnings_that_the_source_emits():
    files = [path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")]
    emitted = {code for file in files for code in codes_in(file)}
    emitted |= {f"{kind}_mismatch" for kind in get_args(Kind)}
    emitted |= {f"{name}_protocol" for name, protocol in PROTOCOLS.items() if protocol.caveat}
    registered = [code for group in GENERATOR["registered_warnings"]().values() for code in group]
    assert sorted(registered) == sorted(emitted)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    found = tokens(page)
    headings = [found[i + 1].content for i, x in enumerate(found) if x.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for block in tokens(page):
        for token in [block, *(block.children or ())]:
            if token.type in ("link_open", "image"):
                yield token.attrs.get("href") or token.attrs["src"]
            elif token.type.startswith("html"):
                yield from re.findall(r'(?:src|href)="([^"]+)"', token.content)


@pytest.mark.parametrize("page", MARKDOWN, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_and_their_anchors_resolve(page):
    def resolves(link):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not (anchor and target.suffix == ".md"):
            return target.exists()
        return target.exists() and anchor in anchors(target)

    assert [link for link in links(page) if ":" not in link and not resolves(link)] == []


def test_the_pages_that_messages_name_exist():
    sources = (path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    named = {page for source in sources for page in re.findall(r"docs/[\w/-]+\.md", source)}
    assert [page for page in named if not (ROOT / page).exists()] == []
