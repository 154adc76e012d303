"""`--table` and `--figure`, and their twins."""

import doctest
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree.ElementTree import fromstring, parse

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pypdf import PdfReader

import holdsup
from holdsup import HoldsupError, Report
from holdsup._cli import main
from holdsup._render.cards import effect_plots, paper
from holdsup._render.cards.drawing import card
from holdsup._report import Comparison
from holdsup._view.series import series

RESULTS = str(Path(__file__).parents[3] / "examples" / "results.csv")
COMMANDS = {
    "run": ["run", "idea.py"],
    "script": ["script", "--baseline", "train {seed}", "--metric", "loss"],
    "compare": ["compare", RESULTS],
}
NAME = "β−×<b>&$x_1$"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def invoke(monkeypatch):
    """Runs a command whose twin returns `report`. Without one, it must not get that far."""

    def invoke(command, report, *flags):
        monkeypatch.setattr(holdsup, command, lambda *_, **__: report or pytest.fail("it ran"))
        return CliRunner(catch_exceptions=False).invoke(main, [*COMMANDS[command], *flags])

    return invoke


def drawn(report):
    return parse(report.figure("figure.svg")).getroot()


def marks(svg, kind):
    return [e for e in svg.iter() if set(kind.split()) <= set(e.get("class", "").split())]


def texts(svg, kind):
    return [mark.text for mark in marks(svg, kind)]


def rows(report):
    lines = report.table().replace("\\", "").splitlines()[:-2]
    header, _, *body = (line.strip("| ").split(" | ") for line in lines)
    return [dict(zip(header, row, strict=True)) for row in body]


@pytest.mark.parametrize("method", [Report.table, Report.figure])
def test_the_example_runs(method):
    test = doctest.DocTestParser().get_doctest(method.__doc__, {"holdsup": holdsup}, "", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test) == (0, 2)


@pytest.mark.parametrize("count", [2, 12])  # in tall rows, and in short ones
def test_intervals_lie_where_the_axis_says(comparison, count):
    scores = np.random.default_rng(0).normal(10, 1, (count, 2, 8))
    report = comparison(*scores, tasks=True)
    svg = drawn(report)
    ticks = marks(svg, "tick middle")
    values = [float(tick.text.rstrip("%").replace("−", "-")) for tick in ticks]
    axis = np.polyfit([float(tick.get("x")) for tick in ticks], values, 1)
    *lines, _in_the_legend = marks(svg, "interval")
    ends = np.polyval(axis, [[float(line.get(end)) for end in ("x1", "x2")] for line in lines])
    expected = [100 * np.array(c.interval) / c.baseline_mean for c in report.comparisons]
    np.testing.assert_allclose(ends, expected, atol=0.1)
    assert [name[-1] for name in texts(svg, "name")] == [str(k)[-1] for k in range(count)]
    for name, outcome, line, c in zip(
        marks(svg, "name"), texts(svg, "outcome"), lines, report.comparisons, strict=True
    ):
        assert outcome.endswith(c.effect.replace("_", " "))
        assert 0 < abs(float(name.get("y")) - float(line.get("y1"))) < (8 if count > 8 else 40)


def test_what_is_drawn_follows_from_the_report(study, comparison):
    sizes = [study("helps", seed=k) for k in range(3)]
    for k, one in enumerate(sizes):
        one.design.size = 4**k
    summaries = {"arm": ["baseline", "idea"], "mean": [1, 0.8], "std": [0.1, 0.1], "n": [5, 5]}
    for report, axes in (
        (study(), ["relative change", "step"]),
        (comparison(([1, 2, 3], [2, 4, 5])), ["relative change", "pair"]),
        (holdsup.compare(summaries, higher_is_better=False), ["relative change"]),
        (Report._of(series([study(name="a"), study(name="b")])), ["relative change"]),
        (Report._of(series(sizes)), ["size"]),
    ):
        assert texts(drawn(report), "label middle") == axes


def test_a_figure_says_what_it_leaves_out(comparison):
    scores = np.random.default_rng(0).normal(10, 1, (62, 2, 3))
    scores[0, 1] = np.nan
    note = " ".join(texts(drawn(comparison(*scores, tasks=True)), "note"))
    assert "first 60 of 61" in note and "too few finite scores: 1 comparison" in note


def test_what_limits_a_win_stays_with_its_table_and_figure(study):
    plain = study("helps")
    plain.design.recipe = "plain"
    mixed = series([study("helps_at_a_cost", name="sam"), study("gate_failed", name="odd")])
    for report, caveat in (
        (study("helps", protocol="classic"), "The classic protocol is not a fair test."),
        (plain, "against the weaker baseline"),
        (Report._of(mixed), "The gain for sam on tabular is not shown to hold at equal cost."),
        (Report._of(mixed), "The result for odd on tabular does not count"),
    ):
        assert caveat in " ".join(texts(drawn(report), "note"))
        assert caveat in report.table()
    assert texts(drawn(study()), "note") == [
        "Penalise large outputs, on tabular (mlp_tiny), study seed 0."
    ]


def test_a_table_names_outcomes_as_the_card_does(study):
    assert "| idea wins |" in study("holds_up").table()
    doubted = study("helps", kind="audit", unestablished=True).table()
    assert "| not established |" in doubted and "| helps |" not in doubted


def test_a_series_claims_no_correction_that_it_did_not_make(study):
    studies = [study("helps", track=track) for track in ("tabular", "vision")]
    for one in studies:
        one.comparisons[0].looks = 1
    report = Report._of(series(studies))
    assert "allow for" not in " ".join(texts(drawn(report), "note")) + report._repr_html_()


def test_a_size_at_which_the_idea_diverged_stays_in_the_figure(study):
    studies = [study("helps"), study("helps"), study("hurts")]
    for one, size in zip(studies, (1, 4, 16), strict=True):
        one.design.size = size
    studies[-1].comparisons[0].delta = studies[-1].comparisons[0].interval = None
    assert texts(drawn(Report._of(series(studies))), "outcome") == ["helps", "helps", "hurts"]


def test_pdf_and_png_are_a_column_wide_and_keep_every_sign(comparison):
    report = comparison(([1, 2, 3], [2, 4, 5]))
    report.comparisons[0].idea = NAME
    (page,) = PdfReader(report.figure("figure.pdf")).pages
    assert (page.mediabox.width / 72, len(page.images)) == (pytest.approx(3.3), 0)
    assert NAME in page.extract_text()
    assert b"/FontFile" in Path("figure.pdf").read_bytes()
    with Image.open(report.figure("figure.PNG")) as image:
        assert (image.width, round(image.info["dpi"][0])) == (990, 300)
        assert image.convert("RGBA").getpixel((0, 0)) == (255, 255, 255, 255)
    assert drawn(report).get("width") == "237.6pt"


def test_any_text_stays_text(marked_up):
    report = marked_up("</text><a>'\"&\x00\x1b\ufffe")
    svg = drawn(report)
    assert "</text><a>'\"&" in "".join(svg.itertext())
    assert not [e for e in svg.iter() if e.tag.endswith("}a")]
    assert report.figure("figure.pdf").read_bytes().startswith(b"%PDF")


def test_every_mark_that_a_card_styles_is_styled_on_paper(study):
    page = card(study())
    plots = "".join(re.findall(r"<svg.*</svg>", page))
    used = set(" ".join(re.findall(r"class='([^']*)'", plots)).split())
    svg = fromstring(paper.sheet([effect_plots.intervals(study())]))
    styled = set(re.findall(r"\.([a-z_]+)", svg[0].text))
    effects = set(Comparison.model_fields["effect"].annotation.__args__)
    assert (used | effects) - styled == {"tick", "label"}  # plain text


def test_a_table_names_each_rival_metric_and_level_that_differs(study):
    report = study()
    assert [row["Against"] for row in rows(report)] == ["baseline", "fixed noise (control)"]
    assert "adjusted for repeated looks" in report.table() and "Holm" not in report.table()
    assert "Verdict on tabular: holds up." in report.table("latex")
    vision = study("helps_at_a_cost", track="vision")
    vision.comparisons[0].metric, vision.comparisons[0].level = "error", 0.01
    assert [
        [row[column] for column in ("Track", "Metric", "Confidence", "Verdict")]
        for row in rows(Report._of(series([report, vision])))
    ] == [
        ["tabular", "mse ↓", "98.75%", "holds up"],
        ["vision", "error ↓", "99%", "helps at a cost"],
    ]
    with pytest.raises(HoldsupError, match="Did you mean 'latex'"):
        report.table("latx")


def test_latex_holds_no_bare_letter_that_pdftex_lacks(study):
    report = study()
    report.comparisons[0].idea = "βΛ --lr é ą日"
    assert r"$\beta$$\Lambda$ -{}-lr é \ifdefined\Umathcode{}ą日\else{}a?\fi{} &" in report.table(
        "latex"
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles(marked_up, packages):
    table = marked_up(f"[{NAME} \\x{{ 5% #~^ 日本 ð ≈ λ").table("latex")
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    Path("paper.tex").write_text(f"{start}\n{table}\n\\end{{document}}", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    if b"booktabs.sty' not found" in done.stdout:
        pytest.skip("needs booktabs")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_stdout_holds_only_the_table_or_the_json(invoke, study, command):
    report = study()
    result = invoke(command, report, "--table", "LaTeX", "--figure", "a.svg")
    assert (result.exit_code, result.stdout) == (0, report.table("latex") + "\n")
    assert "HOLDS UP" in result.stderr
    result = invoke(command, report, "--json", "--figure", "b.svg")
    assert json.loads(result.stdout)["verdict"] == "holds_up"
    assert Path("a.svg").read_bytes() == Path("b.svg").read_bytes()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--figure", "a.jpg"], "ends in .svg, .pdf or .png"),
        (["--figure", "absent/a.svg"], "there is no folder absent"),
        (["--figure", "a.pdf"], "pip install 'holdsup[figure]'"),
        (["--table", "latex", "--json"], "either --table or --json"),
    ],
)
def test_mistakes_are_refused_before_any_work(invoke, monkeypatch, command, flags, message):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    result = invoke(command, None, *flags)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_with_no_effect_to_show_the_exit_status_is_still_the_verdicts(invoke, study):
    forced = study("gate_failed", comparisons=study("helps").comparisons)
    for report, reason in (
        (study("gate_failed"), "the gate failed"),
        (forced, "the gate failed"),
        (Report(kind="run", title="Dry run", summary="No study was run."), "no arms were compared"),
    ):
        result = invoke("run", report, "--table", "latex", "--figure", "a.svg")
        assert (result.exit_code, result.stdout, Path("a.svg").exists()) == (0, "", False)
        for expected in (report.summary, f"no table, as {reason}", f"no figure, as {reason}"):
            assert expected in result.stderr
    assert invoke("run", forced, "--figure", "a.svg", "--require", "helps").exit_code == 1


def test_diverged_runs_have_a_table_but_no_figure(comparison):
    report = comparison(([1, 2, 3], [np.nan] * 3))
    assert rows(report)[0]["Arm's score"] == "n/a"
    with pytest.raises(HoldsupError, match="diverged"):
        report.figure("a.svg")


def test_a_failed_write_comes_after_the_verdict(invoke, study, monkeypatch):
    def disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_full)
    result = invoke("run", study(), "--json", "--figure", "a.svg")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (2, "holds_up")
    assert "Cannot write a.svg: No space left" in result.stderr
