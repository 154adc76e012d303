import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from markupsafe import escape

import holdsup
from holdsup._cli import main
from holdsup._render.cards import markup

pytestmark = pytest.mark.slow

SIZED = """
import tiny

class Sized(tiny.Tiny):
    def at_size(self, size):
        self.run_steps = 2 * size
        return self
"""


@pytest.fixture
def ideas(write_idea):
    return write_idea("lr = 1e-6", "stuck.py"), write_idea("pass", "same.py")


def invoke(command, status=0):
    result = CliRunner().invoke(main, [*shlex.split(command), "--workers", "0"])
    assert result.exit_code == status, result.output
    return result


def published(series, link):
    """The series' page on the site. There and in the store, it and its cards link both ways."""
    index, name = holdsup.site("public"), Path(series.card).name
    assert f'href="studies/{name}"' in index.read_text(encoding="utf-8")
    for folder in Path(series.card).parent, index.parent / "studies":
        page = (folder / name).read_text(encoding="utf-8")
        assert escape(series.summary) in page and markup.command(series.command) in page
        for card in (Path(study.card).name for study in series.studies):
            assert f'href="{card}"' in page
            assert f'<a href="{name}">{link}</a>' in (folder / card).read_text(encoding="utf-8")
    return page


def test_several_ideas_are_ranked_stored_and_audited(ideas):
    report = holdsup.run(list(ideas), track="tiny.py", steps=20, budget=100, workers=0)
    assert report.summary.startswith(
        "On Tiny in 20 steps, best first: baseline ≈ same.py:Mine > stuck.py:Mine."
    )
    assert [(s.verdict, s.design.ideas) for s in report.studies] == [("hurts", 2), ("no_gain", 2)]
    assert len(holdsup.list().studies) == 2
    assert "stuck.py:Mine" in published(report, "See the ranking")
    for study in report.studies:
        assert not [w for w in holdsup.audit(study).warnings if "mismatch" in w.code]
    command = report.command.removeprefix("holdsup ")
    assert json.loads(invoke(f"{command} --json").stdout)["summary"] == report.summary
    assert "no_gain" in invoke(f"{command} --require no_gain", status=1).stdout


def test_a_repeated_track_gives_each_the_verdict_that_it_has_alone(ideas, write, numbers):
    write("sized.py", SIZED)
    both = invoke("run stuck.py --track tiny.py --track sized.py --budget 40 --json")
    report = holdsup.Report.model_validate_json(both.stdout)
    alone = holdsup.run("stuck.py", track="sized.py", budget=40, workers=0)
    assert (report.kind, alone.kind, alone.studies) == ("series", "run", [])
    assert numbers(report.studies[1]) == numbers(alone)
    assert "given 2 times" in invoke("check stuck.py --track tiny.py --track sized.py", 2).output


@pytest.mark.long
def test_scale_tunes_each_size_from_the_one_below(ideas, write):
    write("sized.py", SIZED)
    report = holdsup.run(
        "stuck.py", track="sized.py", scale=True, budget=100, recipe="plain", workers=0
    )
    baselines = [study.arms[0] for study in report.studies]
    assert [arm.cost.steps for arm in baselines] == [2, 8, 32]
    assert [arm.sweep[0].knobs for arm in baselines[1:]] == [arm.knobs for arm in baselines[:2]]
    assert [s.attempt for s in report.studies] == [1, 1, 1]
    assert report.trends[0].change < 0  # the baseline uses its steps, and the idea does not
    page = published(report, "See the trend with size")
    assert "The effect by size" in page and "no gain is shown at any size" in page


def test_a_mistake_in_any_member_shows_before_a_run_is_spent(ideas, write_idea):
    write_idea("def loss(self, model, batch): return 1 / 0", "broken.py")
    assert "ZeroDivisionError" in invoke("run same.py broken.py --track tiny.py", 2).output
    assert "at_size" in invoke("run same.py --track tiny.py --scale", 2).output
    assert holdsup.list().studies == []


def test_two_ideas_of_one_name_are_refused_before_they_are_merged(write_idea):
    ideas = [write_idea(f"lr = 0.{k}", f"{k}/idea.py") for k in (1, 2)]
    with pytest.raises(holdsup.HoldsupError, match="both be called"):
        holdsup.run(ideas, track="tiny.py", workers=0)
