"""What `research` takes for its papers, and what it does before any code is judged."""

from pathlib import Path

import pytest

import holdsup
from holdsup._agent.progress import papers_to_research
from holdsup._runtime.progress import meter_for

NOTHING = "open({!r}, 'a').write('.'); print('<nothing>A recipe.</nothing>')"


def names(*given):
    papers = papers_to_research(given, [Path("papers/store")], meter_for("text"))
    return [paper.name for paper in papers]


def test_a_folder_gives_each_paper_once_and_says_what_it_left(write, capsys):
    for name, text in {
        "B.TXT": "b",
        "copy of b.md": "b",
        "source/main.tex": r"\input{part}",
        "source/part.tex": "part",
        "slides.pptx": "slides",
        ".hidden/notes.md": "notes",
        "store/ledger/hypothesis.md": "ours",
    }.items():
        write(f"papers/{name}", text)
    assert names("papers") == ["B.TXT", "source/main.tex"]
    assert "PDF: slides.pptx\n" in capsys.readouterr().err


def test_two_papers_with_one_name_stay_apart_and_one_id_is_one_paper(write):
    files = write("x/paper.md", "one"), write("y/paper.md", "two")
    ids = "2509.02046", "doi:10.48550/arXiv.2509.02046"
    assert names(*files, *ids) == ["paper.md", "y/paper.md", "arXiv:2509.02046"]


def test_nothing_to_read_is_refused(write):
    Path("papers").mkdir()
    for given in ("papers", "absent.pdf"):
        with pytest.raises(holdsup.HoldsupError, match="There is no paper to read"):
            names(given)


@pytest.fixture
def research(write, scripted):
    write("papers/a.md", "A paper.")
    agent = scripted(NOTHING.format(str(Path("calls").absolute())))
    Path("calls").touch()
    return lambda *papers, **more: holdsup.research(
        papers, agent=agent, site="site", workers=1, **more
    )


def test_only_a_new_paper_goes_to_the_agent_and_an_unreadable_one_stops_nothing(research, write):
    research("papers")
    write("papers/b.md", "Another."), write("papers/broken.pdf", "<html>")
    report = research("papers")
    assert Path("calls").read_text() == ".."
    assert [o.failed for paper in report.papers for o in paper.omissions] == [False, False, True]


def test_a_download_that_fails_stops_nothing(research, monkeypatch):
    monkeypatch.setenv("HOLDSUP_ARXIV_URL", Path("no-mirror").absolute().as_uri())
    first, second = (paper.omissions[0] for paper in research("2509.02046", "papers").papers)
    assert (first.failed, second.failed) == (True, False)
    assert "Cannot download" in first.reason


def test_no_call_begins_once_the_time_is_spent(research):
    report = research("papers", budget="0.000001s")
    assert ([w.code for w in report.warnings], Path("calls").read_text()) == (["out_of_time"], "")
    assert not research("papers", budget="1h").warnings


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": 10}, "too small"),
        ({"count": 0}, "at least 1"),
        ({"baseline": "absent.py"}, "absent.py"),
        ({"track": "tabluar"}, "Did you mean 'tabular'"),
        ({"target": "y"}, "add --track data.csv"),
    ],
)
def test_bad_options_cost_no_call(research, options, cause):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        research("papers", **options)
    assert Path("calls").read_text() == ""
