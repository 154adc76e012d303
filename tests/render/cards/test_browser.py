"""The pages in headless Chromium. Every test fails on a console error, a dialog or a request."""

import os
import shutil
from xml.etree.ElementTree import parse

import pytest
from playwright.sync_api import expect, sync_playwright

import holdsup
from holdsup._protocol.rules import VERDICTS, is_screening
from holdsup._render.cards.drawing import card
from holdsup._report import Reproduction
from holdsup._store import Store, stored_reports
from holdsup._store.identity import identity

pytestmark = pytest.mark.slow

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"width": 360, "height": 740}
MARKUP = [
    "\"'><img src=x onerror=alert(1)><b id=planted>",
    "</title></style></script></text></svg></math></pre><script>alert(1)</script>",
    "javascript:alert(1)",
    "[x](javascript:alert(1)) ![x](planted.png) {{ 7 * 7 }} $\\text{<b id=planted>}$",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def tab(browser):
    """Opens a tab with the given options."""
    problems, contexts = [], []

    def tab(**options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
        return page

    yield tab
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="module")
def index(study, tmp_path_factory):
    """A site with one idea for each verdict, named after it. The last took two attempts.

    The first was also tried on a second track, and two come from one paper.
    """
    folder = tmp_path_factory.mktemp("site")
    with Store(folder / "store") as store:
        store.keep_report(study("hurts", name="gate_failed"))
        store.keep_report(study("no_gain", name="holds_up", track="sequence"))
        for verdict in VERDICTS:
            track = "vision" if verdict in ("hurts", "helps") else "tabular"
            report = study(verdict, name=verdict, title=f"Idea {verdict}", track=track)
            if verdict in ("hurts", "no_gain"):
                report.idea.about = holdsup.About(
                    tags=["a, b"], description="After Cramér and Rao", paper="a&b #1.pdf"
                )
            store.keep_report(report)
    return holdsup.site(folder, store=store.folder)


def listed(page):
    titles = page.locator("#entries tr:not([hidden]) .title").all_text_contents()
    return [title.removeprefix("Idea ") for title in titles]


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_search_and_filters_combine(tab, index):
    page = tab()
    page.goto(index.as_uri())
    assert listed(page) == list(reversed(VERDICTS))
    page.fill("[name=search]", " RAO cramer")
    assert listed(page) == ["hurts", "no_gain"]
    expect(page.locator("#entries tr:visible")).to_have_count(2)
    page.select_option("[name=track]", "vision")
    assert listed(page) == ["hurts"]
    page.fill("[name=search]", "")
    page.press("[name=search]", "Enter")
    assert listed(page) == ["hurts", "helps"]
    page.select_option("[name=verdict]", "helps")
    assert listed(page) == ["helps"]
    page.select_option("[name=tag]", "a, b")
    assert listed(page) == []
    expect(page.locator("#count")).to_contain_text("No idea matches")


@pytest.mark.parametrize("has_only_edits", [False, True])
def test_the_search_finds_an_edit_and_leads_to_it(tab, has_only_edits, examples, tmp_path):
    released = shutil.copytree(examples.parent / "tests/release/e022710/store", tmp_path / "old")
    with Store(tmp_path / "store") as store:
        for report in stored_reports(released):
            if is_screening(report) or not has_only_edits:
                store.keep_report(report)
    page = tab(viewport=PHONE)
    page.goto(holdsup.site(tmp_path / "site", store=store.folder).as_uri())
    expect(found := page.locator(".edits li:visible a")).to_have_count(0)
    page.fill("[name=search]", "try BROKEN")
    found.click()
    expect(page.locator(".edit:target")).to_contain_text("Try broken")
    assert fits_the_screen(page)


def test_sorting(tab, index):
    page = tab()
    page.goto(index.as_uri())
    page.select_option("[name=sort]", "gain")
    assert listed(page)[-4:] == ["inconclusive", "no_gain", "hurts", "gate_failed"]
    page.select_option("[name=sort]", "verdict")
    assert listed(page)[:3] == ["holds_up", "helps", "helps_at_a_cost"]
    page.select_option("[name=sort]", "title")
    assert listed(page) == sorted(VERDICTS)
    page.select_option("[name=sort]", "attempts")
    assert listed(page)[0] == "gate_failed"
    page.select_option("[name=sort]", label="newest")
    assert listed(page) == list(reversed(VERDICTS))


def test_a_filter_survives_a_visit_to_a_card_and_its_download(tab, index):
    page = tab()
    page.goto(index.as_uri())
    page.select_option("[name=verdict]", "hurts")
    page.click("text=Idea hurts")
    with page.expect_download() as download:
        page.click("text=Download the report")
    assert holdsup.Report.model_validate_json(download.value.path().read_bytes()).verdict == "hurts"
    page.go_back()
    expect(page.locator("#entries tr:visible")).to_have_count(1)


def test_back_a_reload_and_the_address_all_restore_the_view(tab, index):
    def is_restored(page):
        expect(page.locator("#entries .title:visible")).to_have_text(["Idea no_gain", "Idea hurts"])
        expect(page.locator("[name=search]")).to_have_value("cramér ")
        expect(page.locator(".paper:visible h2")).to_have_text(["a&b #1.pdf"])
        expect(page.get_by_label("Choose Idea hurts")).to_be_checked()

    page = tab()
    page.goto(index.as_uri())
    page.fill("[name=search]", "cramér ")
    for name, value in (
        ("view", "paper"),
        ("tag", "a, b"),
        ("paper", "a&b #1.pdf"),
        ("sort", "gain"),
    ):
        page.select_option(f"[name={name}]", value)
    page.get_by_label("Choose Idea hurts").check()
    address = page.url
    assert address.startswith("file://")
    page.click("text=Idea hurts")
    expect(page.locator("h1")).to_have_text("Idea hurts")
    page.go_back()
    is_restored(page)
    page.click("text=Idea hurts")
    page.click("text=How verification works")
    page.click("nav a:text('Catalogue')")
    is_restored(page)
    page.click("text=Idea hurts")
    page.click("nav a:text('Catalogue')")
    is_restored(page)
    assert page.url == address
    page.reload()
    is_restored(page)
    (other := tab()).goto(address)
    is_restored(other)
    other.goto(f"{index.as_uri()}#sort=gone&track=gone&idea=gone&%")
    expect(other.locator("#entries tr:visible")).to_have_count(len(VERDICTS))


def test_filters_meet_in_one_verdict_and_hide_none_of_an_ideas_others(tab, index):
    page = tab()
    page.goto(f"{index.as_uri()}#verdict=holds_up")
    expect(page.locator("#entries .badge:visible")).to_have_text(["no gain", "holds up"])
    page.select_option("[name=track]", "sequence")
    assert listed(page) == []


def test_the_view_by_paper_falls_back_on_the_source(tab, index):
    page = tab(viewport=PHONE)
    page.goto(f"{index.as_uri()}#view=paper")
    shown = page.locator("#entries :is(h2, .title)").all_text_contents()
    assert shown[0] == "https://example.org/note"
    assert shown[-3:] == ["a&b #1.pdf", "Idea hurts", "Idea no_gain"]
    expect(page.locator(".paper").last).to_contain_text("2 ideas: 1 no gain, 1 hurts")
    assert fits_the_screen(page)


def test_two_ideas_side_by_side(tab, index):
    page = tab(viewport=PHONE)
    page.goto(index.as_uri())
    for verdict in ("no_gain", "holds_up"):
        page.get_by_label(f"Choose Idea {verdict}").check()
    page.click("text=Show 2 side by side")
    expect(page.locator("#chosen thead th")).to_have_text(["Idea no_gain", "Idea holds_up"])
    expect(page.locator("#chosen td")).to_contain_text(["mse", "mse -11.9%", "not studied", "mse"])
    level, better = (dot.get_attribute("cx") for dot in page.locator("#chosen circle").all()[:2])
    assert float(better[:-1]) < 25 < 48 < float(level[:-1]) < 52
    assert fits_the_screen(page)
    expect(page.locator("#chosen .notice")).to_have_count(0)
    page.go_back()
    page.click("#tray >> text=Clear")
    expect(page.locator("#entries tr:visible")).to_have_count(len(VERDICTS))
    expect(page.locator("#entries :checked")).to_have_count(0)


def test_ideas_side_by_side_share_a_scale_and_name_other_baselines(tab, study, keep, tmp_path):
    small = study("helps", name="a")
    large = study("hurts", name="b", baseline_name="Sam")
    elsewhere = study("helps", name="b", track="vision", gains=[0.06, 0.061] * 4)
    index = holdsup.site(tmp_path / "site", store=keep(small, large, elsewhere))
    page = tab(viewport=PHONE)
    page.goto(f"{index.as_uri()}#view=chosen&idea=a&idea=b")
    expect(page.locator("#chosen .notice")).to_contain_text("The baselines differ")
    expect(page.locator("#chosen td")).to_contain_text(["against Sam", "against the standard"])
    dots = [
        float(dot.get_attribute("cx")[:-1]) - 50 for dot in page.locator("#chosen circle").all()
    ]
    mains = [report.comparisons[0] for report in (large, small, elsewhere)]
    scales = [dot * c.baseline_mean / c.delta for dot, c in zip(dots, mains, strict=True)]
    assert scales == pytest.approx([scales[0]] * 3, rel=1e-3)


def test_the_search_ignores_how_words_are_joined_and_spelt(tab, study, keep, tmp_path):
    titles = ["Longer warm-up", "Add LayerNorm", "No layer norm", "Had a model optimiser"]
    store = keep(*(study(name=str(k), title=title) for k, title in enumerate(titles)))
    page = tab()
    page.goto(holdsup.site(tmp_path / "site", store=store).as_uri())
    for query, found in {
        "warmup": titles[:1],
        "warm up": titles[:1],
        "layer_norm": titles[1:3],
        "Optimizer (": titles[3:],
        "adam": [],
    }.items():
        page.fill("[name=search]", query)
        assert listed(page)[::-1] == found


def test_without_javascript_every_row_shows_and_no_dead_control(tab, index):
    page = tab(java_script_enabled=False)
    page.goto(index.as_uri())
    expect(page.locator("#entries tr:visible")).to_have_count(len(VERDICTS))
    expect(page.locator("#filters")).to_be_hidden()


def test_every_page_fits_a_phone_with_the_answer_on_the_first_screen(tab, index):
    page = tab(viewport=PHONE)
    for path in index.parent.rglob("*.html"):
        page.goto(path.as_uri())
        assert fits_the_screen(page), path.name
        if path.parent.name == "studies":
            expect(page.locator(".stages")).to_be_in_viewport(ratio=0.99)


def test_no_line_breaks_inside_a_flag(tab, study):
    flags = " ".join(f"--max-seeds {'1' * digits}" for digits in range(1, 30))
    (report := study()).reproduction = Reproduction(command=f"holdsup run {flags}")
    page = tab(viewport=PHONE)
    page.set_content(card(report))
    lines = page.locator(".flag").evaluate_all("all => all.map(x => x.getClientRects().length)")
    assert len(lines) >= 29 and set(lines) == {1}


def test_dark_mode_is_for_screens_only(tab, study):
    page = tab(color_scheme="dark")
    page.set_content(card(study()))
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_each_plot_is_saved_as_the_svg_of_that_plot(tab, study, tmp_path):
    (report := study("helps_at_a_cost")).design.size = 4
    (path := tmp_path / "card.html").write_text(card(report), encoding="utf-8")
    page = tab(color_scheme="dark")
    page.goto(path.as_uri())
    expect(page.locator("a.save:visible")).to_have_count(page.locator(".plot").count())
    with page.expect_download() as download:
        page.locator("figure.tuning a.save").click()
    name, texts = (
        download.value.suggested_filename,
        " ".join(parse(download.value.path()).getroot().itertext()),
    )
    assert name == f"small-outputs-tabular-at-size-4-{identity(report)[:6]}-tuning.svg"
    assert "Penalise large outputs, on tabular at size 4" in texts
    assert "weight_decay" in texts and "not shown to hold at equal cost" in texts


def test_a_formula_is_typeset(tab, study):
    page = tab(java_script_enabled=False)
    page.set_content(card(study()))
    above, below = (part.bounding_box() for part in page.locator("mfrac > *").all())
    assert above["y"] + above["height"] <= below["y"]


@pytest.mark.parametrize("text", MARKUP)
def test_markup_in_any_field_stays_text(tab, marked_up, keep, tmp_path, text):
    earlier = marked_up(text)
    earlier.design.seed = 1
    folder = holdsup.site(tmp_path / "site", store=keep(earlier, marked_up(text))).parent
    page = tab(bypass_csp=True, viewport=PHONE)  # escaping must hold without the policy's help
    for path, title, views in (
        (folder / "index.html", "#entries .title", ("chosen", "paper")),
        *((path, "h1", ()) for path in (folder / "studies").iterdir()),
    ):
        page.goto(path.as_uri())
        assert page.text_content(title) == text
        for view in views:
            page.select_option("[name=view]", view)
        assert page.locator("img, #planted, [onerror], [style]").count() == 0
        assert page.evaluate("[...document.links].every(a => a.protocol != 'javascript:')")
        assert page.locator("script").count() == 1
        assert fits_the_screen(page)


def test_the_policy_would_stop_a_script_that_got_through(browser, study):
    planted = "<script>document.title = 'ran'</script><p id=p onclick=\"document.title = 'ran'\">x"
    page = browser.new_page()
    page.set_content(card(study()).replace("<main>", f"<main>{planted}"))
    page.click("#p")
    assert page.title() == "Penalise large outputs · holdsup"
    page.close()


def test_in_a_notebook_the_card_and_the_page_leave_each_other_alone(tab, study):
    report, page = study(title=MARKUP[0]), tab()
    page.set_content(f"<style>h1 {{ color: red }}</style><h1>Notes</h1>{report._repr_html_()}")
    inside = page.frame_locator("iframe").locator("h1")
    expect(inside).to_have_text(MARKUP[0])
    expect(inside).to_have_css("color", "rgb(27, 31, 39)")
    expect(page.locator("h1")).to_have_css("font-size", "32px")
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None
