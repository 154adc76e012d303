"""A card's Reproduce section, followed from the page alone, in a clean folder."""

import re
import shlex
import shutil
import sys
from base64 import b64decode
from html import unescape
from pathlib import Path

import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._render.cards.drawing import card

IDEA = """
import holdsup
from parts.sizes import SIZE

class {name}(holdsup.Idea):
    def loss(self, model, batch):
        return super().loss(model, batch) + {factor} * SIZE * model(batch.x).square().mean()
"""
SMALL = {"budget": 40, "progress": False}


def instructions(page):
    """The command, the files to save, and the names of those that the reader must bring."""
    section = page[page.index("<h2>Reproduce") :]
    files = re.findall(r'href="data:text/x-python;base64,([^"]*)">([^<]*)<', section)
    command = re.search(r'<pre class="command">(.*?)</pre>', section)[1]
    return (
        unescape(re.sub("</?span.*?>", "", command)),
        {unescape(name): b64decode(data) for data, name in files},
        re.findall(r"<code>(.*?)</code>", section),
    )


@pytest.fixture
def follow(write, tmp_path, tmp_path_factory, monkeypatch):
    """Follows a report's card with the author's folder gone. Returns its needs, and the repeat."""

    def follow(report):
        page, clean = Path(report.card).read_text(encoding="utf-8"), tmp_path_factory.mktemp("new")
        (download,) = re.findall(r'"data:application/json;base64,([^"]*)', page)
        assert tmp_path.name not in page + b64decode(download).decode()
        command, files, needs = instructions(page)
        files |= {name: next(tmp_path.rglob(name)).read_bytes() for name in needs}
        for name, content in files.items():
            (clean / name).parent.mkdir(parents=True, exist_ok=True)
            (clean / name).write_bytes(content)
        monkeypatch.chdir(clean)
        shutil.rmtree(tmp_path)
        done = CliRunner().invoke(main, [*shlex.split(command)[1:], "--workers", "0", "--json"])
        assert done.exit_code == 0, done.output
        return needs, holdsup.Report.model_validate_json(done.stdout)

    return follow


@pytest.mark.slow
def test_a_study_of_several_files_on_a_table(write, follow, tmp_path):
    write("my ideas/parts/sizes.py", "SIZE = 0.5")
    idea = write("my ideas/shrink.py", IDEA.format(name="Shrink", factor=1))
    baseline = write("old/slow.py", "import holdsup\nclass Slow(holdsup.Idea):\n    lr = 0.001")
    table = write("elsewhere/rows.csv", "x,y\n" + "".join(f"{k},{k % 7 / 3}\n" for k in range(200)))
    paths = {"track": tmp_path / table, "baseline": tmp_path / baseline}
    report = holdsup.run(
        f"{tmp_path / idea}:Shrink", **paths, target="y", steps=4, seed=3, workers=0, **SMALL
    )
    needs, again = follow(report)
    assert (needs, again.comparisons) == (["rows.csv"], report.comparisons)
    assert again.idea == report.idea


@pytest.mark.slow
@pytest.mark.long
def test_one_study_of_a_series_whose_files_share_their_names(write, follow, tmp_path):
    for name, size in (("a", 0.5), ("b", 2)):
        write(f"{name}/parts/sizes.py", f"SIZE = {size}")
        write(f"{name}/idea.py", IDEA.format(name=name.upper(), factor=1))
    write("c/track.py", (tmp_path / "tiny.py").read_text())
    ideas = [tmp_path / "a/idea.py", tmp_path / "b/idea.py"]
    report = holdsup.run(ideas, track=tmp_path / "c/track.py", workers=0, **SMALL)
    pages = [Path(one.card).read_text(encoding="utf-8") for one in (report, *report.studies)]
    assert [instructions(page) for page in pages[1:]] == [instructions(pages[0])] * 2
    needs, again = follow(report)
    assert (needs, again.comparisons) == (["c/track.py"], report.comparisons)


@pytest.mark.slow
@pytest.mark.long
def test_an_agents_idea_from_the_ledger(write, follow, tmp_path):
    write("work/parts/sizes.py", "SIZE = 0.5")
    write("work/idea.py", IDEA.format(name="Shrink", factor=1))
    copy = f"import shutil; shutil.copytree({str(tmp_path / 'work')!r}, '.', dirs_exist_ok=True)"
    report = holdsup.implement(
        write("shrink.md", "# Shrink\nIt should help."),
        agent=[sys.executable, "-S", "-c", copy],
        track="tiny.py",
        workers=1,
        **SMALL,
    )
    assert "ledger" not in instructions(card(report))[0]
    needs, again = follow(report)
    assert (needs, again.comparisons) == (["tiny.py"], report.comparisons)


@pytest.mark.parametrize(
    ("kind", "typed", "shown", "files", "needs"),
    [
        ("run", "run knieper --seed 1", "run knieper --seed 1", [], []),
        (
            "implement",
            "run .holdsup/ledger/a/1/code/idea.py --track '/home/ada/my data/t.py:T'",
            "run idea.py --track t.py:T",
            ["idea.py"],
            ["t.py"],
        ),
        ("run", "run ../-a.py:A", "run ./-a.py:A", ["./-a.py"], []),
        (
            "compare",
            "compare /home/ada/a/runs.csv ~/b/runs.csv --metric val/loss",
            "compare a/runs.csv b/runs.csv --metric val/loss",
            [],
            ["a/runs.csv", "b/runs.csv"],
        ),
        (
            "compare",
            "compare /home/ada/runs.csv --baseline /ckpt/base",
            "compare runs.csv --baseline /ckpt/base",
            [],
            ["runs.csv"],
        ),
        (
            "script",
            "script --idea 'sh t.sh /data/fold{seed}/x.csv'",
            "script --idea 'sh t.sh fold{seed}/x.csv'",
            [],
            ["fold{seed}/x.csv"],
        ),
        (
            "script",
            "script --idea '/home/ada/bin/python /home/ada/t.py --log=/dev/null --only /loss/'",
            "script --idea 'python t.py --log=/dev/null --only /loss/'",
            [],
            ["python", "t.py"],
        ),
    ],
)
def test_a_report_that_noted_no_files_loses_its_paths(study, kind, typed, shown, files, needs):
    page = card(study(kind=kind, command=f"holdsup {typed}"))
    command, offered, named = instructions(page)
    assert (command, list(offered), named) == (f"holdsup {shown}", files, needs)
    assert ("You also need" in page) == (typed != shown)
    assert ("with your rights" in page) == (kind == "implement")


def test_a_long_command_is_never_cut(study):
    command = f"holdsup compare{' runs/a.csv' * 1000} --metric loss"
    assert instructions(card(study(kind="compare", command=command)))[0] == command
