import gzip
import json
import re
import subprocess
import sys
from base64 import b64decode
from html import unescape
from pathlib import Path

import numpy as np
import pytest

from holdsup import Report
from holdsup._api.about import About
from holdsup._errors import HoldsupError
from holdsup._pipeline.saving import save_report
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.rules import VERDICTS
from holdsup._render.cards.drawing import card, write_card
from holdsup._report import (
    Ablation,
    CheckResult,
    Claim,
    Omission,
    PaperResult,
    ReportWarning,
    Reproduction,
)
from holdsup._store import Store
from holdsup._store.identity import identity
from holdsup._tracks import TRACKS
from holdsup._view.series import series


def text(page, tag="main"):
    """What a reader sees in the first element of this name."""
    inside = re.search(rf"<{tag}\b.*?</{tag}>", page, re.DOTALL)[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", inside)).split())


def download(page):
    name, data = re.search(
        r'download="([^"]+)" href="data:application[^,]+,([^"]+)"', page
    ).groups()
    data = b64decode(data)
    return json.loads(gzip.decompress(data) if name.endswith(".gz") else data)


@pytest.mark.parametrize("verdict", VERDICTS)
def test_the_answer_comes_first(study, verdict):
    report = study(verdict)
    top = text(card(report), "header")
    assert top.startswith(f"{report.title} {verdict.replace('_', ' ')} {report.summary}")
    gate, mechanism, effect = {
        "holds_up": ("passed", "confirmed", "helps"),
        "helps": ("passed", "not tested", "helps"),
        "helps_at_a_cost": ("passed", "not tested", "helps"),
        "no_worse": ("passed", "not tested", "no worse"),
        "no_gain": ("passed", "not confirmed", "no gain"),
        "hurts": ("passed", "not tested", "hurts"),
        "inconclusive": ("passed", "not tested", "inconclusive"),
        "gate_failed": ("failed", "not tested", "not measured"),
    }[verdict]
    assert f"Checks on a toy problem {gate}" in top
    assert f"Predicted mechanism {mechanism}" in top
    assert f"Effect on the score {effect}" in top


def test_a_full_card_has_six_plots_and_all_about_the_idea(study):
    page = card(study())
    plots = re.findall(r'<figure class="(\w+)', page)
    assert plots == ["intervals", "scores", "rate", "tuning", "learning", "signature"]
    assert '<a href="https://example.org/note"' in page
    assert "<mfrac>" in page
    for expected in (
        "regularisation",
        "The author's opinion, not measured Usefulness 6/10 Difficulty 2/10 Novelty 3.5/10",
        "Mathematical statement The minimiser",
        "Implementation notes One line in loss",
        "class SmallOutputs",
        "shrinkage passed 0.5 0.5 ± 0.01",
        "Targets must be centred.",
        "holdsup run small_outputs.py --track tabular --seed 0",
    ):
        assert expected in text(page)


def test_figures_match_a_case_worked_by_hand(comparison):
    # Differences of -1 to -6: the only flips as extreme are all or none, so p = 2/64, and the
    # interval's ends are the smallest and the largest difference.
    shown = text(card(comparison(([10] * 6, [9, 8, 7, 6, 5, 4]))))
    for expected in (
        "Mean of adamw 10 Mean of arm 0 6.5 Effect -3.5 (-35%) 95% interval -6 to -1",
        "6 paired seeds Wins 6 of 6 Test exact sign-flip test, two-sided p 0.0312",
        "Smallest detectable effect, at 80% power 2.684 (26.8%)",  # 1.435 standard deviations
    ):
        assert expected in shown


@pytest.mark.parametrize("scale", [0.0003, 3e-14, 3e12])
def test_numbers_keep_their_digits(study, scale):
    report = study(scale=scale)
    shown = re.search(r"Mean of idea (\S+) Effect (\S+)", text(card(report))).groups()
    main = report.comparisons[0]
    assert list(map(float, shown)) == pytest.approx([main.idea_mean, main.delta], rel=1e-3, abs=0)


def test_limitations_follow_from_the_study(study):
    shown = text(card(study("helps", attempt=3)))
    for expected in (
        "One task was tested (tabular",
        "An arm has only 8 runs",
        "No control",
        "This is attempt 3",
    ):
        assert expected in shown
    assert "mechanism was not confirmed" in text(card(study("no_gain")))
    assert "With 64 runs" not in text(card(study("inconclusive")))
    assert "No control" not in text(card(study("holds_up")))


def test_a_failed_gate_names_its_check_and_draws_no_race(study):
    page = card(study("gate_failed"))
    assert "1 of 2 toy checks passed. Failed: shrinkage." in text(page, "header")
    assert "<figure" not in page


def test_a_gain_after_a_failed_gate_is_not_shown_as_one(study):
    forced = study("gate_failed", comparisons=study("holds_up").comparisons)
    top = text(card(forced), "header")
    assert "Effect on the score does not count" in top
    assert "11.9%" not in top.replace(forced.summary, "")
    assert "helps" not in text(card(forced)) + str(forced)
    assert "Result (does not count)" in text(card(forced))


def test_a_models_proposal_is_marked(study):
    about = About(novelty=9, proposed_by_model=True)
    shown = text(card(study(about=about)))
    assert "A model proposed this idea" in shown
    assert "A model's opinion, not measured Novelty 9/10" in shown
    assert "A model" not in text(card(study()))


@pytest.mark.parametrize(("verdict", "agrees"), [("no_gain", False), ("helps", True)])
def test_a_claim_stands_beside_the_verdict(study, verdict, agrees):
    claim = Claim(worked=True, confidence=9, verdict="A clear win", agrees=agrees)
    top = text(card(study(verdict, kind="implement", claim=claim)), "header")
    assert "made before the study Says that it works. Self-rated confidence: 9/10. A clear" in top
    assert re.findall(r"holdsup \w*agrees", top) == [
        f"holdsup {'agrees' if agrees else 'disagrees'}"
    ]


@pytest.mark.parametrize("agrees", [None, False], ids=["now", "as once stored"])
def test_an_inconclusive_study_is_no_disagreement(study, agrees):
    report = study("inconclusive", kind="implement", claim=Claim(worked=True, agrees=agrees))
    for shown in (text(card(report), "header"), str(report)):
        assert "the study does not settle it" in shown
        assert "agrees" not in shown.lower()
    assert 'class="claim"' in card(report)


def test_a_forecast_is_called_one_and_kept_from_the_answer(study):
    report = study("no_gain")
    assert "Forecast, not a finding Outputs shrink" in text(card(report))
    assert not re.search("Outputs shrink|Usefulness", text(card(report), "header") + str(report))


@pytest.mark.parametrize(
    ("factor", "word", "said"),
    [
        (1.25, "idea wins", "the idea beats fixed noise by 20% (mse -20%, "),
        (0.8, "idea loses", "fixed noise beats the idea by 25% (mse +25%, "),
        (1, "no win", "the idea does not beat fixed noise (mse 0%, "),
    ],
)
def test_a_controls_row_says_who_beat_whom_and_by_what_margin(study, factor, word, said):
    report = study("helps")
    scores = np.array(report.comparisons[0].idea_scores)
    question = Question("mse", False, "fixed noise", "idea", role="control")
    report.comparisons.append(judge(question, factor * scores, scores))
    page = card(report)
    for shown in (text(page, "header"), " ".join(str(report).split())):
        assert said in shown.replace("The idea", "the idea")
        assert "no margin: any clear lead wins" in shown
    assert f"Against a control {word}" in text(page, "header")
    assert f"fixed noise (control) {word}" in text(page)
    assert "Interval Margin" in text(page)


@pytest.mark.parametrize("track", TRACKS)
def test_a_card_explains_its_track_and_baseline(study, track):
    top = text(card(study(track=track)), "header")
    assert f"built into holdsup, in which mlp_tiny learns to {TRACKS[track].explained};" in top
    assert "The baseline. The standard recipe: the same model trained by AdamW with warm-up" in top
    assert "Another baseline" not in top


@pytest.mark.parametrize(
    ("given", "name", "origin"),
    [
        ("knieper", "knieper", "an idea that comes with holdsup"),
        ("soap", "soap", "an idea that comes with holdsup (SOAP: Adam in"),
        ("bifurcation-margin:Delayed", "Delayed", "an idea that comes with holdsup (a recurrent"),
        ("mine.py:Delayed", "Delayed", "a method of the author's"),
    ],
)
def test_another_baseline_never_passes_for_the_standard_recipe(study, given, name, origin):
    report = study("helps", baseline_name=name, track="Reviews")
    report.command += f" --baseline {given}"
    top = text(card(report), "header")
    assert f"compared with {name}. This study does not say whether it beats the standard" in top
    assert f"The baseline. {name}, {origin}" in top
    assert "The track. Reviews is the author's own task" in top
    assert f"against {name}, not the standard baseline" in " ".join(str(report).split())


def test_a_series_says_that_its_wins_met_the_weaker_baseline(study):
    studies = [study(), study(track="vision")]
    assert "weaker baseline" not in text(card(series(studies)), "header")
    studies[1].design.recipe = "plain"
    assert "weaker baseline" in text(card(series(studies)), "header")


def test_a_series_a_program_and_a_table_explain_theirs(study, comparison):
    top = text(card(series([study(), study(track="vision")])), "header")
    assert '"Against">Sam' in card(series([study(), study(track="vision", baseline_name="Sam")]))
    assert (top.count("The track."), top.count("The baseline.")) == (2, 1)
    top = text(card(study("helps", kind="script", track="train.py")), "header")
    assert "train.py is the author's own program" in top
    assert "AdamW" not in top
    assert "calls “adamw”; holdsup neither" in text(card(comparison(([1, 2], [2, 4]))), "header")


@pytest.mark.parametrize("classic_first", [True, False])
def test_an_outranked_study_points_to_the_fair_one_and_gives_no_advice(study, keep, classic_first):
    classic, fair = study("hurts", protocol="classic", next_step="Drop the idea."), study("helps")
    with Store(keep()) as store:
        for report in (classic, fair) if classic_first else (fair, classic):
            save_report(report, store)
    page, name = Path(classic.card).read_text(encoding="utf-8"), Path(fair.card).name
    assert "A fair study outranks this one. Go by its verdict: helps" in text(page, "header")
    assert f'<a href="{name}">See its card' in page
    assert "Drop the idea" not in text(page)
    assert classic_first or classic.next_step.endswith(f"Go by its verdict, helps: {name}")


def test_a_card_never_points_to_a_verdict_that_was_replaced_since(study, keep):
    reports = [study(verdict, version=k) for k, verdict in enumerate(["no_gain", "helps", "hurts"])]
    with Store(keep()) as store:
        for report in reports:
            save_report(report, store)
    assert "Go by its verdict: hurts" in text(Path(reports[0].card).read_text("utf-8"), "header")


def test_a_loss_that_shrinks_with_size_is_no_gain_that_grows(study):
    studies = [study("hurts", gains=x + np.linspace(-0.01, 0.01, 8)) for x in (-0.3, -0.2, -0.1)]
    for one, size in zip(studies, (1, 4, 16), strict=True):
        one.design.size = size
    report = Report._of(series(studies))
    for said in (text(card(report), "header"), str(report)):
        said = " ".join(said.split())
        assert "the harm shrinks with size, and no gain is shown at any size" in said
        assert not re.search("grows|better with|lead", said.lower())


@pytest.mark.parametrize(
    ("gains", "said"),
    [
        ((-0.1, -0.2, -0.3), "the harm grows with size, and no gain is shown at any size."),
        (
            (-0.2, -0.2, -0.2),
            "the harm stays the same with size, and no gain is shown at any size.",
        ),
        ((-0.2, -0.1, 0.1), "the harm turns into a gain with size."),
        ((0.1, -0.1, -0.2), "the gain turns into harm with size."),
        ((0.1, 0.2, 0.3), "the gain grows with size."),
        ((0.3, 0.2, 0.1), "the gain fades with size."),
        ((0.2, 0.2, 0.2), "the gain holds with size."),
    ],
)
def test_a_trend_names_a_gain_or_a_harm_as_the_sizes_show_it(study, gains, said):
    noise = np.linspace(-0.01, 0.01, 8)
    studies = [study("helps" if x > 0 else "hurts", gains=x + noise) for x in gains]
    for one, size in zip(studies, (1, 4, 16), strict=True):
        one.design.size = size
    assert series(studies).summary.startswith(f"small-outputs, on tabular: {said}")


def test_tables_and_figures_take_the_ideas_title(study, tmp_path):
    one, other = (study("helps", name=f"{x}.py:Mine", title=x.upper()) for x in ("aaa", "bbb"))
    for report in one, other:
        report.idea.about = About(title=report.title)
        report.comparisons[0].idea = report.arms[1].name = "Mine"
    for report in one, Report._of(series([one, other])):
        figure = report.figure(tmp_path / "figure.svg").read_text(encoding="utf-8")
        for shown in report.table(), figure, text(card(report)).partition("About the idea")[0]:
            assert "AAA" in shown and "Mine" not in shown
        assert "Mine" in report.comparisons[0].idea
    other.idea.about = one.idea.about
    assert "AAA (aaa.py:Mine) ≈ AAA (bbb.py:Mine)" in series([one, other]).summary


def test_a_programs_card_says_nothing_of_toys_or_mechanisms(study):
    report = study("helps", kind="script", checks=[], gate="absent")
    assert not re.search("toy|mechanism|signature|control", text(card(report)), re.IGNORECASE)


def test_many_replications_share_one_notice(study):
    studies = [study("helps", seed=seed) for seed in range(8)]
    top = text(card(studies[0], studies), "header")
    assert top.count("on other seeds") == 1
    assert f"on other seeds: {'helps ' * 5}and 2 more" in top


def test_an_idea_that_diverged_is_not_said_to_lack_runs(comparison):
    top = text(card(comparison(([1, 2, 3, 4] * 5, [np.nan] * 20))), "header")
    assert "hurts Most runs of an arm diverged." in top


@pytest.mark.parametrize("count", [0, 1])
def test_research_shows_what_came_of_each_paper(study, count):
    omission = Omission(idea="lost", reason="No <b>code</b>.\nIts trace", failed=True)
    papers = [PaperResult(name="a.pdf", studies=list(range(count)), omissions=[omission])]
    report = Report(kind="series", title="R", summary="", studies=[study()] * count, papers=papers)
    seen = text(unescape(report._repr_html_()))
    assert "a.pdf lost failed No <b>code</b>." in seen
    assert ("a.pdf small-outputs tabular holds up" in seen) == bool(count)
    assert not re.search("toy|not compared|ranked|Its trace|The command", seen)


def test_a_win_shows_the_replication_that_it_failed(study, keep):
    win, again = study("helps"), study("no_gain", seed=1)
    with Store(keep()) as store:
        save_report(win, store)
        save_report(again, store)
    first, second = (Path(r.card).read_text(encoding="utf-8") for r in (win, again))
    assert "The same study on other seeds: no gain" in text(first, "header")
    assert "no gain replication" in text(second, "header")
    assert not re.search(r"replaced(?!</i>)", first + second)


def test_an_audit_leads_with_its_findings_not_with_a_win(comparison):
    report = comparison(([10] * 6, [9, 8, 7, 6, 5, 4]))
    report.kind, report.warnings = (
        "audit",
        [ReportWarning(code="edge", message="The best rate is last.")],
    )
    report.claim, report.mechanism = Claim(worked=True, agrees=True), "not_confirmed"
    top = text(card(report), "header")
    assert top.startswith("results.csv 1 finding")
    assert "holdsup agrees" not in top
    assert "Predicted mechanism not confirmed" in top
    assert "The best rate is last." in top


@pytest.mark.parametrize("kind", Report.model_fields["kind"].annotation.__args__)
def test_a_report_with_nothing_optional_has_a_card(kind):
    assert "Only a summary." in text(card(Report(kind=kind, title="T", summary="Only a summary.")))


def test_a_classic_win_is_marked_and_shows_the_fair_verdict(study):
    top = text(card(study("helps", protocol="classic"), [study("no_gain")]), "header")
    assert "helps (classic)" in top
    assert "Classic protocol: not a fair test" in top
    assert "A fair study outranks this one. Go by its verdict: no gain" in top


def test_history_marks_the_study_that_stands_on_each_track(study):
    old, elsewhere, new = (
        study("helps"),
        study("hurts", track="vision"),
        study("no_gain", version=1),
    )
    page = card(old, [old, elsewhere, new])
    assert "replaces this one. Go by its verdict: no gain" in text(page, "header")
    rows = re.findall(r"<tr.*?</tr>", page[page.index('class="history"') :], re.DOTALL)[1:]
    statuses = [re.search(r"stands|replaced.*", text(row, "tr"))[0] for row in rows]
    assert statuses == ["stands", "stands", "replaced, this card"]
    assert card(new, [old, elsewhere]) == card(new, [old, elsewhere, new])


def test_the_download_is_the_report_without_its_local_path(study):
    report = study(card="/home/ada/secret/card.html")
    page = card(report)
    assert Report.model_validate(download(page)) == report.model_copy(update={"card": None})
    assert "secret" not in page


def test_a_long_report_is_offered_compressed(study):
    report = study("inconclusive")
    report.signature = [
        CheckResult(name=f"check {k}", observed=seed / 7, high=5, passed=seed <= 35, seed=seed)
        for k in range(40)
        for seed in range(64)
    ]
    page = card(report)
    assert len(page.encode()) < 400_000
    assert '.json.gz"' in page
    assert Report.model_validate(download(page)) == report


@pytest.mark.parametrize(("runs", "paired"), [(20_000, True), (250_000, True), (250_000, False)])
def test_very_many_scores_fit_on_a_card(comparison, runs, paired):
    scores = np.random.default_rng(0).normal(5, 1, (2, runs))
    page = card(comparison(scores, paired=paired))
    assert len(page.encode()) < 400_000
    assert "too large to include in this page" in text(page)
    assert "64 are drawn" in text(page)


def test_very_many_tasks_fit_on_a_card_which_says_what_it_left_out(comparison):
    page = card(comparison(*np.random.default_rng(0).normal(5, 1, (300, 2, 5)), tasks=True))
    assert len(page.encode()) < 400_000
    for expected in ("first 40 of 300", "first 6 of 300", "200 more rows", "270 more"):
        assert expected in text(page)


def test_very_long_texts_fit_on_a_card(marked_up):
    assert len(card(marked_up("word " * 4_000)).encode()) < 400_000


def written(report, store):
    return write_card(report, store.reports(report.idea.name), store.folder / "cards")


def test_the_stores_card_is_the_same_before_and_after_its_report_is_kept(study, keep):
    earlier, report = (study(verdict, name="SmallOutputs") for verdict in ("no_gain", "helps"))
    with Store(keep(earlier, study(name="another idea"))) as store:
        first = written(earlier, store)
        path = written(report, store)
        before = path.read_text(encoding="utf-8")
        store.keep_report(report)
        assert written(report, store).read_text(encoding="utf-8") == before
    assert path == store.folder / "cards" / f"small-outputs-{identity(report)}.html"
    assert f'href="{first.name}"' in before
    assert "2 studies" in text(before)
    assert set(path.parent.iterdir()) == {first, path}


@pytest.mark.parametrize("name", ["../../up", "/etc/x", "日本語", "a" * 999, "C:\\x y?#"])
def test_no_name_leads_out_of_the_cards_folder(study, keep, name):
    with Store(keep()) as store:
        path = written(study(name=name), store)
    assert path.parent == store.folder / "cards"
    assert re.fullmatch(r"[a-z0-9-]{18,65}\.html", path.name)


def test_a_failed_write_leaves_the_old_card_whole(study, keep, monkeypatch):
    def disk_full(path, data):
        path.write_text("half a page")
        raise OSError(28, "No space left on device")

    with Store(keep()) as store:
        path = written(study(), store)
        before = path.read_bytes()
        monkeypatch.setattr(type(path), "write_bytes", disk_full)
        with pytest.raises(HoldsupError, match="No space left"):
            written(study(), store)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_card_loads_only_what_it_needs(study):
    program = (
        "import sys, holdsup, holdsup._render.cards.drawing as cards\n"
        "cards.card(holdsup.Report.model_validate_json(input()))\n"
        "print({'torch', 'matplotlib', 'latex2mathml'} & set(sys.modules))"
    )
    report = study(about=About(description="No *formula* here, for $5 or $10.")).model_dump_json()
    done = subprocess.run(
        [sys.executable, "-c", program], input=report, capture_output=True, text=True, check=True
    )
    assert done.stdout == "set()\n"


def test_the_command_that_continues_an_ablation_has_no_local_path(study):
    command = "holdsup run /home/ada/mine.py --track /home/ada/rows.csv --budget 90 --ablate"
    page = card(study(ablation=Ablation(parts=[], budget=90, command=command)))
    portable = "holdsup run mine.py --track rows.csv --budget 90 --ablate"
    assert portable in text(page) and download(page)["ablation"]["command"] == portable


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        (
            "holdsup run a.py --budget 45 --track d.csv",
            "holdsup run a.py --track d.csv --budget 90",
        ),
        ("holdsup.run(A, budget=45, track='d.csv')", "holdsup.run(A, track='d.csv', budget=90)"),
    ],
)
def test_nor_has_it_a_folder_of_a_relative_path(study, recorded, expected):
    command = "holdsup run client/a.py --track client/d.csv --budget 90"
    report = study(ablation=Ablation(parts=[], budget=90, command=command))
    report.reproduction = Reproduction(command=recorded)
    page = card(report)
    assert "client" not in page and download(page)["ablation"]["command"] == expected
