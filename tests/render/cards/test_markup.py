from xml.etree.ElementTree import fromstring

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdsup._render.cards.markup import formula, is_web_address, markdown


def test_markdown_and_maths_are_drawn():
    page = markdown("**Bold**, `code`, $x^2$ and [a paper](https://example.org/a?b=1&c=2).")
    assert "<strong>Bold</strong>" in page
    assert "<msup><mi>x</mi><mn>2</mn></msup>" in page
    assert 'href="https://example.org/a?b=1&amp;c=2"' in page


def test_prices_are_not_maths():
    assert markdown("From $5 to $10.") == "<p>From $5 to $10.</p>\n"


def test_a_heading_cannot_pose_as_a_section_of_the_card():
    assert markdown("# HOLDS UP") == "<h4>HOLDS UP</h4>\n"


@pytest.mark.parametrize(
    ("latex", "read"),
    [
        (r"a < b", "a<b"),
        (r"a<b \land c>d", "a<b∧c>d"),
        (r"\beta \le \mathbb{R}", "β≤ℝ"),
        (r"\text{<b>bold</b>}", "<b>bold</b>"),
        (r"$$\alpha$$", "α"),
        (r"\begin{aligned} a &= b \\ c &= d \end{aligned}", "a=bc=d"),
    ],
)
def test_a_formula_keeps_its_characters(latex, read):
    tree = fromstring(formula(latex))
    assert tree.tag == "math"
    assert "".join(tree.itertext()) == read


@pytest.mark.parametrize("latex", [r"\frac{", r"x^", r"\left( <b>", r"\def\a{\a\a}\a", "x+" * 1500])
def test_a_formula_that_cannot_be_drawn_is_shown_as_source(latex):
    tree = fromstring(formula(latex))
    assert (tree.tag, tree.text) == ("code", latex if len(latex) < 2000 else latex[:1999] + "…")


@pytest.mark.parametrize(
    "address",
    [
        "javascript:alert(1)",
        " JavaScript:alert(1)//https://a.org",
        "data:text/html,x",
        "file:///etc/hosts",
        "//example.org",
        "../index.html",
    ],
)
def test_only_web_addresses_become_links(address):
    assert not is_web_address(address)
    assert "<a" not in markdown(f"[x]({address}) <{address}> $\\href{{{address}}}{{x}}$")
    assert "href=" not in formula(rf"\href{{{address}}}{{x}}")


PIECES = [
    *["$", "$$", r"\text{", r"\href{", r"\style{", r"\color{", r"\unicode{3c}", "{", "}"],
    *["[", "](", ")", "![", "`", '"', "'", "&lt;", "&#x3c;", "x"],
    *["<script>", "<img src=x onerror=y>", "<style>", "</math>", "javascript:y", "\n\n", " "],
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_mixture_of_markup_yields_an_active_element(text):
    for fragment in (markdown(text), formula(text)):
        well_formed = str(fragment).replace("&nbsp;", " ").replace("<br>", "")
        for element in fromstring(f"<div>{well_formed}</div>").iter():
            assert element.tag not in ("script", "img", "style", "a")
            assert not {"style", "src", "href", "onerror", "class", "id"} & set(element.attrib)
