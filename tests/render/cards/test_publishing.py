import cProfile
import re
from html import unescape

import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._history.studies import Study
from holdsup._pipeline.saving import save_report
from holdsup._protocol.judge import Question, judge
from holdsup._render.cards import drawing, publishing
from holdsup._report import Claim
from holdsup._store import Store
from holdsup._store.identity import identity


def rows(index):
    body = index.read_text(encoding="utf-8").split("<tbody")[1].split("</tbody")[0]
    cells = (re.sub(r"<[^>]*>", " ", row) for row in re.findall(r"<tr.*?</tr>", body, re.DOTALL))
    return [" ".join(unescape(text).split()) for text in cells]


def files(folder):
    """Each file's identity: writing a page, even the same one, replaces the file."""
    return {
        path.relative_to(folder).as_posix(): (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


def test_an_idea_is_one_row_with_a_verdict_for_each_track_and_size(study, keep, tmp_path):
    sizes = [study("helps", track="text", seed=size) for size in (16, 1, 4)]
    for report in sizes:
        report.design.size = report.design.seed
    store = keep(
        study("helps", version=1),
        study("hurts", track="vision", version=1),
        study("no_gain"),
        *sizes,
        study("gate_failed", name="broken", title="Broken"),
    )
    broken, row = rows(holdsup.site(tmp_path / "site", store=store))
    assert "gate failed tabular mlp_tiny not measured" in broken
    assert "6 studies" in row
    assert re.findall(r"(?:no gain|helps|hurts) .*?(?= mlp_tiny)", row) == [
        "no gain other tries: 1 helps tabular",
        "helps text",
        "helps text at size 4",
        "helps text at size 16",
        "hurts an earlier version of the code vision",
    ]


@pytest.mark.parametrize(("higher", "sign"), [(False, "-"), (True, "+")])
def test_an_effect_has_one_sign_in_its_row_and_on_its_card(study, keep, tmp_path, higher, sign):
    report = study("helps")
    (c,) = report.comparisons
    question = Question("score", higher, "baseline", "idea")
    scores = (c.baseline_scores, c.idea_scores)[:: -1 if higher else 1]
    report.comparisons = [judge(question, *scores)]
    index = holdsup.site(tmp_path / "site", store=keep(study(track="vision"), report))
    (effect,) = re.findall(r"score (\S+%) (\S+ to \S+),", rows(index)[0])
    assert [number[0] for number in " ".join(effect).split() if number != "to"] == [sign] * 3
    page = (index.parent / "studies" / Study(report).file).read_text(encoding="utf-8")
    assert f"score {effect[0]}, 95% interval {effect[1]}" in page
    assert f'"Effect">score {effect[0]}<' in page


def test_a_study_forced_past_its_gate_advertises_no_gain(study, keep, tmp_path):
    forced = study("gate_failed", comparisons=study("helps").comparisons)
    index = holdsup.site(tmp_path / "site", store=keep(forced))
    assert rows(index)[0].endswith("gate failed tabular mlp_tiny does not count")
    assert 'data-shares=""' in index.read_text(encoding="utf-8")


def test_another_baseline_and_fresh_seeds_stand_beside_the_first_study(study, keep, tmp_path):
    store = keep(study("helps"), study("hurts", baseline_name="Sam"), study("no_gain", seed=1))
    (row,) = rows(holdsup.site(tmp_path / "site", store=store))
    assert re.search("helps tabular .* no gain replication .* hurts .* against Sam", row)
    listed = [(s.baseline, s.standing) for s in holdsup.list(store=store).studies]
    assert listed == [("baseline", "stands"), ("Sam", "stands"), ("baseline", "replication")]


@pytest.mark.parametrize(
    ("change", "first"),
    [({}, "continued"), ({"version": 1}, "replaced")],
)
def test_a_study_that_went_on_with_more_seeds_is_one_test(study, keep, tmp_path, change, first):
    gains = [0.2, -0.1, 0.15, -0.05, 0.1, 0.12, -0.08, 0.11, *[0.12] * 24]
    short, long = study("inconclusive", gains=gains[:8]), study("helps", gains=gains, **change)
    store = keep(short, long)
    assert [s.standing for s in holdsup.list(store=store).studies] == [first, "stands"]
    index, is_one = holdsup.site(tmp_path / "site", store=store), first == "continued"
    (row,) = rows(index)
    assert "helps" in row and "replication" not in row
    assert (
        ("inconclusive" not in row)
        == ("for all 1 study here" in index.read_text("utf-8"))
        == is_one
    )
    page = (index.parent / "studies" / Study(short).file).read_text("utf-8")
    assert ("also run for longer" in page) == is_one


def test_the_banner_counts_the_wins_of_the_list(study, keep, tmp_path):
    plain = study("no_gain")
    plain.design.recipe = "plain"
    store = keep(
        *(study("helps"), plain, study("helps", baseline_name="Sam"), study("holds_up", seed=1)),
        *(study("helps", name="edited"), study("hurts", name="edited", version=1, seed=1)),
        *(study("helps_at_a_cost", name="dear"), study("helps", name="old", protocol="classic")),
    )
    page = holdsup.site(tmp_path / "site", store=store).read_text(encoding="utf-8")
    assert len(re.findall('data-verdict="(?:helps|holds_up)"', page)) == 3
    assert re.search(r"Wins that pass: \d of 3\.", page)
    assert "not counted: 1 <i>helps at a cost</i>, 1 <i>classic only</i>" in page


def test_only_a_decided_study_goes_against_a_claim(study, keep, tmp_path):
    claim = Claim(worked=True, agrees=False)
    store = keep(*(study(v, name=v, claim=claim) for v in ("inconclusive", "hurts")))
    shown = rows(holdsup.site(tmp_path / "site", store=store))
    assert ["author's claim" in row for row in shown] == [True, False]


def test_a_classic_study_neither_hides_a_fair_verdict_nor_counts_as_a_win(study, keep, tmp_path):
    store = keep(
        study("no_gain"),
        study("helps", protocol="classic"),
        study("helps", protocol="classic", name="other"),
    )
    index = holdsup.site(tmp_path / "site", store=store)
    only_classic, both = rows(index)
    assert "helps (classic) tabular" in only_classic
    assert "no gain other tries: 1 helps (classic) tabular" in both
    assert 'data-verdict="helps"' not in index.read_text(encoding="utf-8")
    assert "q =" not in only_classic + both


def test_a_win_over_another_baseline_names_it(study, keep, tmp_path):
    report = study("helps", name="other")
    report.comparisons[0].baseline = "WeakSgd"
    named, usual = rows(holdsup.site(tmp_path / "site", store=keep(study("helps"), report)))
    assert "against WeakSgd" in named
    assert "against" not in usual


def test_earlier_attempts_count_against_a_win(study, keep, tmp_path):
    verdicts = "gate_failed", "no_gain", "hurts", "helps"
    store = keep(*(study(verdict, version=k) for k, verdict in enumerate(verdicts)))
    (row,) = rows(holdsup.site(tmp_path / "site", store=store))
    assert "q = 0.12" in row  # 4 studies × 4 looks × 2/256


def test_every_link_between_pages_leads_to_a_page(study, keep, tmp_path):
    store = keep(study("helps", card=str(tmp_path)), study("hurts", seed=1), study(name="é /?#"))
    folder = holdsup.site(tmp_path / "site", store=store).parent
    reached = set()
    for page in folder.rglob("*.html"):
        text = page.read_text(encoding="utf-8")
        assert str(tmp_path) not in text
        links = re.findall(r'href="(?!data:|https:)([^"#]+)', text)
        reached |= {(page.parent / link).resolve() for link in links}
    assert reached == set(folder.resolve().rglob("*.html"))
    assert len(reached) == 5


def test_a_rebuild_redraws_only_what_changed(study, keep, tmp_path):
    folder, store = tmp_path / "site", keep(study("no_gain", name="a"), study(name="b"))
    holdsup.site(folder, store=store)
    before = files(folder)
    holdsup.site(folder, store=store)
    assert files(folder) == before

    holdsup.site(folder, store=keep(study("hurts", name="b")))
    changed = {name for name, file in files(folder).items() if before.get(name) != file}
    assert sorted(name[:9] for name in changed) == ["index.htm", "studies/b", "studies/b"]


def test_a_deleted_page_comes_back_and_an_upgrade_redraws_all(study, keep, tmp_path, monkeypatch):
    folder, store = tmp_path / "site", keep(study())
    holdsup.site(folder, store=store)
    (page,) = (folder / "studies").iterdir()
    page.unlink()
    holdsup.site(folder, store=store)
    before = files(folder)
    assert page.exists()
    monkeypatch.setattr("holdsup._render.cards.publishing._renderer", lambda: "0" * 16)
    holdsup.site(folder, store=store)
    assert all(before[name] != file for name, file in files(folder).items())


def test_only_its_own_untouched_pages_are_ever_removed(study, keep, tmp_path):
    folder, store = tmp_path / "site", keep(study(name="edited"), study(name="gone"))
    holdsup.site(folder, store=store)
    edited, gone = sorted((folder / "studies").iterdir())
    edited.write_bytes(edited.read_bytes().replace(b"<h1>", b"<h1>My "))
    (folder / "studies" / "copy.html").write_bytes(gone.read_bytes())
    (folder / "studies" / "binary.html").write_bytes(b"\xff\xfe")
    (folder / "CNAME").write_text("example.org")
    before = set(files(folder))

    (store / "store.sqlite").unlink()
    holdsup.site(folder, store=keep())
    assert before - set(files(folder)) == {f"studies/{gone.name}"}
    assert b"<h1>My " in edited.read_bytes()


def test_a_file_in_the_way_stops_the_build_before_anything_is_written(study, keep, tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    (folder / "index.html").write_text("My home page")
    with pytest.raises(holdsup.HoldsupError, match=r"index\.html is in the way"):
        holdsup.site(folder, store=keep(study()))
    assert list(files(folder)) == ["index.html"]
    assert (folder / "index.html").read_text() == "My home page"


def test_pages_are_still_its_own_after_a_change_of_line_endings(study, keep, tmp_path):
    store = keep(study(about=holdsup.About(source="Typed on\r\nWindows")))
    index = holdsup.site(tmp_path / "site", store=store)
    index.write_bytes(index.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert len(rows(holdsup.site(tmp_path / "site", store=keep(study(name="new"))))) == 2


def test_the_command_prints_the_front_page_and_counts_its_work(study, keep, tmp_path):
    arguments = ["site", str(tmp_path / "a" / "b"), "--store", str(keep(study()))]
    first, second = (CliRunner().invoke(main, arguments) for _ in range(2))
    assert (first.exit_code, first.stdout) == (0, f"{tmp_path / 'a' / 'b' / 'index.html'}\n")
    assert "3 drawn, 0 unchanged" in first.stderr
    assert "0 drawn, 3 unchanged" in second.stderr


def test_a_mistyped_store_is_an_error_and_creates_nothing(tmp_path):
    done = CliRunner().invoke(main, ["site", str(tmp_path / "a"), "--store", str(tmp_path / "b")])
    assert done.exit_code == 2
    assert "There is no store at" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_an_error(keep, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(
        holdsup.HoldsupError, match=r"Not a directory\. Something else has that name"
    ):
        holdsup.site(tmp_path / "file" / "site", store=keep())


@pytest.mark.parametrize("varied", ["version", "seed", "baseline_name"])
def test_the_work_for_a_site_grows_as_its_studies_do(varied, study, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "_contents", lambda _: {})  # which is the same for any history
    monkeypatch.setattr(drawing, "render", lambda *_, **__: "")
    monkeypatch.setattr(drawing, "_download", lambda _: None)

    def calls(count):
        values = map(str, range(count)) if varied == "baseline_name" else range(count)
        reports = [study(**{varied: value}) for value in values]
        with cProfile.Profile() as profile:
            publishing.build(tmp_path / str(count), reports)
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)
    assert calls(240) < 4.4 * calls(60)


def in_a_series(*reports):
    for report in reports:
        report.design.ideas = len(reports)
    for report in reports:
        report.series = list(map(identity, reports))
    return reports


def test_a_study_that_two_rankings_share_is_in_both(study, keep, tmp_path):
    first = in_a_series(study(name="a"), study("hurts", name="b"))
    second = in_a_series(study(name="a"), study("no_gain", name="c"))
    later = study("helps", name="b", version=1)
    folder = holdsup.site(tmp_path / "site", store=keep(*first, *second, later)).parent / "studies"
    old, new = ((folder / Study(x[1]).series_file).read_text("utf-8") for x in (first, second))
    assert "a &gt; baseline &gt; b" in old and "counts in place of: b on tabular" in old
    assert re.search("best first: a .* c", new) and "out of date" not in new


def test_a_card_says_when_its_win_fails_the_correction(study, keep, tmp_path):
    weak = study("helps", name="weak", gains=[-0.1, *[0.12] * 31])
    weak.comparisons[0].p_adjusted = 0.02
    weak, few = in_a_series(weak, study("helps", name="few"))

    def pages(*reports):
        folder = holdsup.site(tmp_path / "site", store=keep(*reports)).parent / "studies"
        files = Study(weak).file, Study(few).file, Study(weak).series_file
        return [(folder / file).read_text("utf-8") for file in files]

    assert not re.search("may be luck|rests on few seeds", "".join(pages(weak, few)))
    after = pages(*(study("no_gain", name=f"idea {k}") for k in range(24)))
    assert "This win may be luck." in after[0]
    assert "This win rests on few seeds." in after[1]
    assert "A win here may be luck." in after[2]


def test_a_repeat_of_the_smallest_size_stays_in_its_trend(study, keep):
    member, repeat = study("helps"), study("helps")
    member.design.size, member.series = 1, [identity(member)]
    with Store(keep(member)) as store:
        save_report(repeat, store)
        (stored,) = store.reports()
    assert (stored.design.size, stored.series) == (1, member.series)
