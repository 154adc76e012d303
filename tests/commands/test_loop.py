"""`loop`, `script --protocol climb` and `script --ablate`, on a program whose gains are known."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

import holdsup
from holdsup._agent.editing import _is_a_script
from holdsup._cli import main
from holdsup._history.nights import nights_in
from holdsup._pipeline.revisions import _idle_commits
from holdsup._render.cards.nights import kept_so_far
from holdsup._report import Comparison, Part
from holdsup._store import stored_reports
from holdsup._text import number
from holdsup._view.screening import climbed

pytestmark = pytest.mark.slow

# The loss is 100 less the numbers in gains/, with noise of sd 0.1 that any edit draws anew.
TRAIN = """
    import os, random, sys
    print(sys.argv[1], file=open(os.environ["CALLS"], "a"))
    assert not os.path.exists(os.environ["CALLS"] + ".outage")
    names = sorted(os.listdir("gains"))
    gains = [eval(open(f"gains/{name}").read()) for name in names]
    level = 100 - sum(gains) + random.Random(f"{sys.argv[1]} {names} {gains}").gauss(0, 0.1)
    print(f"val_loss={level} test_loss={level + 7000}", flush=True)
    assert level < 500, f"too high in {os.getcwd()}: test_loss is {level + 6000}"
"""
# Each line of ../edits is a shell command. The night ends after the last.
EDIT = """
    import os, shutil, subprocess, sys
    here, number = os.path.dirname(os.environ["CALLS"]), int(os.environ["HOLDSUP_EDIT"])
    assert sys.stdin.read() == open(sys.argv[1]).read()
    shutil.copy(os.environ["HOLDSUP_HISTORY"], f"{here}/history")
    line = open(f"{here}/edits").read().splitlines()[number - 1]
    print(f"Thinking.\\nTry <b>{number}", flush=True)
    sys.exit(subprocess.call(line, shell=True))
"""
PYTHON = f"{shlex.quote(sys.executable)} -S"
COMMAND = f"{PYTHON} train.py {{seed}}"
NIGHT = {"edit": f"{PYTHON} edit.py {{history}}", "train": COMMAND, "metric": "val_loss"}
FLAGS = [word for name, value in NIGHT.items() for word in (f"--{name}", value)]


def git(*words):
    return subprocess.check_output(["git", *words], text=True).strip()


def commit(title, **gains):
    for name, gain in gains.items():
        Path("gains", name).write_text(str(gain))
    git("add", "-A")
    git("commit", "-q", "--allow-empty", "-m", title)
    return git("rev-parse", "HEAD")


def runs():
    """How often the program has run since the last call."""
    count = len((path := Path(os.environ["CALLS"])).read_text().split())
    path.write_text("")
    return count


def plan(*edits):
    Path("../edits").write_text("\n".join(edits))


def night(*edits, **options):
    plan(*edits)
    return holdsup.loop(**NIGHT | {"progress": False, "workers": 0} | options)


def gains_on(branch):
    return git("ls-tree", "--name-only", f"{branch}:gains").split()


@pytest.fixture(autouse=True)
def start(write, tmp_path, monkeypatch):
    write("project/train.py", TRAIN), write("project/edit.py", EDIT), write("calls", "")
    write("project/gains/none", "0"), write("project/.gitignore", "edit.py")
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    monkeypatch.chdir(tmp_path / "project")
    git("init", "-qb", "main")
    git("config", "user.name", "Tester"), git("config", "user.email", "tester@example.org")
    return commit("Start")


def test_a_night_keeps_the_gains_and_its_morning_measures_them(start):
    Path("train.py").write_text("a file that the user is still typing (")
    git("stash", "-q"), Path("train.py").write_text("and again (")
    before = git("status", "--short"), git("stash", "list"), Path(".git/index").read_bytes()
    report = night(
        "echo 3 > gains/a",
        "echo -1 > gains/near",
        "echo -9 > gains/far",
        "echo -900 > gains/crash",
        "echo 50 > gains/cheat; echo >> train.py",
        "true",
        "echo 5 > gains/b; git add -A; git commit -qm 'Add b' -m 'It should help.'",
        "echo -2 > gains/c; git stash clear; git branch -f main; git commit -qam x; true",
        protect="train.py",
    )
    assert (
        git("status", "--short"),
        git("stash", "list"),
        Path(".git/index").read_bytes(),
    ) == before
    assert git("rev-parse", "main", "holdsup/loop~2").split() == [start, start]
    assert gains_on("holdsup/loop") == ["a", "b", "none"]
    assert len(git("for-each-ref", "refs/holdsup/edits").splitlines()) == 7

    (total,), parts = report.comparisons, report.ablation.parts
    assert (report.verdict, total.metric) == ("helps", "test_loss")
    assert total.interval[0] < -8 < total.interval[1]
    for part, gain in zip(parts, (3, 5), strict=True):
        assert part.comparison.interval[0] < -gain < part.comparison.interval[1] < 0
    assert 0 <= runs() - (3 + 6 + report.runs + report.ablation.runs) <= 2  # to time a win
    assert not [w for w in holdsup.audit(report).warnings if w.code.endswith("mismatch")]

    history = Path("../history").read_text()
    assert re.findall(r"Try <b>(\d)", history) == ["2", "3", "1", "4", "5"]
    assert (
        "AssertionError: too high in .: test_loss is …" in history
        and "the protected train.py" in history
    )
    assert not re.search(r"\b[67]\d{3}\.", history)

    page = Path(report.card).read_text()
    assert page.index("2 of 7 edits kept") < page.index("7100") < page.index("Every edit")
    assert re.search(r"test_loss before</small><b>7100.*test_loss after</small><b>7092", page)
    assert "test_loss is …</p>\n<p><small>Based on " in page
    assert report.design.budget.runs == 100 - 3 - 7  # all that the start and the edits left
    assert "It should help." in page and "+5\n" in page and "<b>1" not in page
    index = holdsup.site("../site").read_text()
    (morning,) = re.findall(r'href="([^"]+)">See its card', page)
    published = Path("../site/studies", Path(report.card).name).read_text()
    assert f'href="{morning}"' in published and f'href="studies/{morning}"' in index
    assert "What each part adds" in published and "changes the protected train.py" in published
    assert not re.search("Keep:|Discard[:.]", published)
    of_the_morning = Path("../site/studies", morning).read_text()
    assert "lowers test_loss" in of_the_morning and "toy" not in of_the_morning
    assert f"{Path(report.card).name}#edit-7" in index and "1 idea, 1 study" in index

    # A study of another question, or on other seeds, does not replace the morning.
    study = {"baseline": COMMAND, "baseline_rev": start, "idea_rev": "holdsup/loop", "workers": 0}
    for other in {"metric": "val_loss"}, {"metric": "test_loss", "seed": 5}:
        assert holdsup.script(**study, **other, higher_is_better=True).verdict == "hurts"
    (found,) = nights_in(stored_reports(".holdsup"))
    assert found.morning.comparisons == report.comparisons


@pytest.mark.long
def test_a_later_night_continues_the_branch_and_keeps_to_its_budget(start):
    first = night("echo 3 > gains/a")
    commit("The user goes on", mine=1), runs()
    second = night(*(f"echo 2 > gains/b{k}" for k in range(30)), budget=24, metric="val_loss")
    assert runs() <= 24 and second.summary.startswith("9 of 9 edits kept")
    assert len(gains_on("holdsup/loop")) == 11 and git("rev-parse", "holdsup/loop~10") == start
    assert second.comparisons[0].delta == pytest.approx(-18, abs=0.5)
    assert first.card != second.card and Path(first.card).is_file()
    assert "Try <b>1:" in Path("../history").read_text()

    assert "untested" in str(second)
    (command,) = re.findall(r"To settle the rest, run: (holdsup .* --budget \d+ .*)$", str(second))
    done = CliRunner().invoke(main, [*shlex.split(command)[1:], "--workers", "0", "--json"])
    parts = holdsup.Report.model_validate_json(done.stdout).ablation.parts
    assert [part.comparison.effect for part in parts] == ["helps"] * (3 + 9)


def test_a_night_survives_being_killed_in_an_edit_a_run_and_the_morning(
    holdsup_command, tmp_path, capsys
):
    wait = "(os.path.exists('{0}') or (open('{0}', 'w'), __import__('time').sleep(99))) and 0"
    marks = [tmp_path / f"mark{k}" for k in range(3)]
    plan(
        "echo 3 > gains/a",
        f"echo 1 > gains/b; [ -e {marks[0]} ] || {{ touch gains/half {marks[0]}; sleep 99; }}",
        f'echo "({wait.format(marks[1])}) - 4" > gains/c',
        f'echo "(int(sys.argv[1]) == 1 and {wait.format(marks[2])}) + 2" > gains/d',
    )
    for mark, kept in zip(marks, ("a", "ab", "abd"), strict=True):
        process = subprocess.Popen([*holdsup_command, "loop", *FLAGS], stderr=subprocess.DEVNULL)
        while not mark.exists():
            assert process.poll() is None
            time.sleep(0.02)
        with pytest.raises(holdsup.HoldsupError, match="another `holdsup loop`"):
            holdsup.loop(**NIGHT)
        process.send_signal(signal.SIGKILL), process.wait()
        assert gains_on("holdsup/loop") == [*kept, "none"]
    report = holdsup.loop(**NIGHT, progress="json", workers=0)
    shown = capsys.readouterr().err
    assert '"gap": null' in shown and '"gap": {' not in shown
    assert report.title.startswith("Night 1") and report.summary.startswith("3 of 4 edits kept")
    assert report.comparisons[0].delta == pytest.approx(-6, abs=0.4)


@pytest.mark.long
def test_an_outage_stops_the_night_and_is_not_blamed_on_every_edit():
    edits = ["echo 3 > gains/a", *(f"touch $CALLS.outage; echo 1 > gains/b{k}" for k in range(3))]
    with pytest.raises(holdsup.HoldsupError, match="exit status 1"):
        night(*edits, *edits)
    assert gains_on("holdsup/loop") == ["a", "none"]
    Path(os.environ["CALLS"] + ".outage").unlink()
    assert night(*edits).summary.startswith("2 of 4 edits kept")


def test_an_edit_that_could_not_be_merged_safely_fails_and_the_night_goes_on(write):
    git("init", "-q", "lib"), write("project/lib/a.py", ""), git("-C", "lib", "add", "-A")
    git("-C", "lib", "-c", "user.name=T", "-c", "user.email=t@example.org", "commit", "-qm", "A")
    Path("score.py").symlink_to("real.py"), Path("real.py").touch(), commit("More")
    gain = "; echo 9 > gains/x"
    report = night(
        "echo 1 > lib/a.py" + gain,
        "echo 1 > lib/a.py; git -C lib commit -qam B" + gain,
        "git init -q inner" + gain,
        "echo > .gitignore; touch edit.py" + gain,
        "echo 1 > score.py" + gain,
        "echo 2 > gains/a",
        protect="score.py",
    )
    assert gains_on("holdsup/loop") == ["a", "none"] and report.verdict == "helps"
    causes = "changes lib", "changes lib", "cannot commit", "ignored edit.py", "protected real.py"
    for edit, cause in zip(stored_reports(".holdsup"), causes, strict=False):
        assert cause in edit.summary

    git("branch", "-m", "holdsup/loop", "old")
    night("echo -3 > gains/y")
    assert re.search("and not here\n\n- .* Try <b>6", Path("../history").read_text())


@pytest.mark.parametrize(
    ("words", "scripts"),
    [
        ("python -u edit.py train.py", [2]),
        ("uv run python3.12 edit.py", [3]),
        ("uv run edit.py", [2]),
        ("./edit.py train.py", [0]),
        ("python -m editor train.py", []),
        ("uv run editor train.py", []),
        ("sed -i s/a/b/ train.py", []),
    ],
)
def test_only_the_editors_own_script_is_taken_from_the_users_folder(words, scripts):
    words = words.split()
    assert [at for at in range(len(words)) if _is_a_script(words, at)] == scripts


def test_a_night_that_keeps_nothing_meets_no_requirement():
    plan("echo -3 > gains/a")
    result = CliRunner().invoke(main, ["loop", *FLAGS, "--require", "helps", "--workers", "0"])
    assert result.exit_code == 1 and "0 of 1 edit kept" in result.stdout


def test_equal_edits_of_one_second_are_counted_apart(monkeypatch, capsys):
    for role in "AUTHOR", "COMMITTER":
        monkeypatch.setenv(f"GIT_{role}_DATE", "2030-01-01T00:00:00Z")
    report = night(*["echo -3 > gains/a; git commit -qm Same --allow-empty"] * 3, progress=True)
    assert re.findall(r"Edit (\d), discarded", capsys.readouterr().err) == ["1", "2", "3"]
    assert report.summary.startswith("0 of 3 edits kept")
    assert re.findall(r'id="edit-(\d)"', Path(report.card).read_text()) == ["1", "2", "3"]


def test_calls_that_change_nothing_are_no_edits_and_three_in_a_row_end_the_night(capsys):
    harms = [f"echo -{k} > gains/a" for k in range(3, 7)]  # A budget of 20 has room for five.
    report = night("true", "true", *harms, *["true"] * 5, budget=20, progress=True)
    shown = capsys.readouterr().err
    assert re.findall(r"Edit (\d), (\w+)", shown) == [(k, "discarded") for k in "1234"]
    assert "The night ends. The edit command changed no file 3 times in a row." in shown
    assert report.summary.startswith("0 of 4 edits kept") and runs() == 3 + len(harms)


def test_no_call_begins_after_the_nights_time_is_up():
    late = f"touch {Path.cwd().parent}/late"
    night("echo -3 > gains/a", "sleep 4", late, budget="5s")
    assert not Path("../late").exists()


def test_an_editor_that_never_edits_is_an_error_and_can_be_tried_again():
    with pytest.raises(holdsup.HoldsupError, match="changed no file 3 times in a row"):
        night(*["true"] * 3)
    assert night("echo -3 > gains/a").summary.startswith("0 of 1 edit kept")


def test_a_continued_morning_redraws_the_nights_page():
    first = night("echo 0.12 > gains/a", "echo 0.12 > gains/b", budget=20)
    assert first.verdict == "inconclusive"
    words = shlex.split(re.sub(r"--budget \d+", "--budget 80", first.ablation.command))
    done = CliRunner().invoke(main, [*words[1:], "--workers", "0", "--json"])
    second = holdsup.Report.model_validate_json(done.stdout)
    title = "Night 1 on train.py: the final code against the start"
    assert (second.verdict, second.title) == ("helps", title)
    assert f"<h1>{title}</h1>" in Path(second.card).read_text()
    holdsup.site("../site")
    for page in Path(first.card), Path("../site/studies", Path(first.card).name):
        text = page.read_text()
        assert "badge helps" in text and f'href="{Path(second.card).name}">See its card' in text


def test_the_prompt_the_first_edit_and_the_plot_start_from_one_score():
    night("echo 3 > gains/a", "echo -900 > gains/crash", "echo -9 > gains/b", budget=20)
    (found,) = nights_in(stored_reports(".holdsup"))
    c = found.edits[0].comparisons[0]
    before, after, history = c.baseline_scores[0], c.idea_scores[0], Path("../history").read_text()
    assert number(before) != number(c.baseline_mean)
    assert f"was {number(before)} when" in history and f"against {number(before)} before" in history
    assert climbed(c, 0.21, is_kept=True).endswith(
        "enough to keep an edit, though the chance that this gain is real is only about 21%."
    )
    assert kept_so_far(found) == [(0.5, before), (1, before), (1, after), (3.5, after)]


def test_a_time_budget_ends_the_night():
    report = night(*(f"sleep 0.4; echo 2 > gains/a{k}" for k in range(50)), budget="2s")
    assert report.verdict == "helps" and 1 <= len(gains_on("holdsup/loop")) - 1 <= 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "test_loss"}, "--tune-on val_loss"),
        ({"metric": "vall_loss"}, "printed no vall_loss"),
        ({"protect": "trian.py"}, "no such file"),
        ({"train": "true"}, "--train needs"),
        ({"edit": "false"}, "edit command exited with status 1"),
        ({"budget": 15}, "20 or more"),
        ({"morning": "0.3"}, "as 30%"),
        ({"morning": "90%", "budget": 20}, "leaves no run"),
    ],
)
def test_bad_input_is_refused_before_an_edit_is_judged(options, cause):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        night("echo 3 > gains/a", **options)
    assert not stored_reports(".holdsup")


def test_the_branch_is_not_moved_while_it_is_checked_out():
    git("switch", "-qc", "holdsup/loop")
    with pytest.raises(holdsup.HoldsupError, match="checked out"):
        night("echo 3 > gains/a")


@pytest.mark.long
def test_the_skill_climbs_with_one_run_an_edit(monkeypatch):
    text = holdsup.skill()
    assert yaml.safe_load(text.split("---")[1]).keys() == {"name", "description"}
    enter, step, prove = re.findall(r"```sh\n(.*?)```", text, re.S)
    Path("train.py").write_text(Path("train.py").read_text().replace("argv[1]", "argv[2]"))
    Path("evaluate.py").touch(), commit("Take --seed", a=0, b=0)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    subprocess.run(enter, shell=True, check=True), monkeypatch.chdir("../climb")
    seen = []
    for name, gain in {"a": 3, "b": -2, "../evaluate.py": 0}.items():
        git("checkout", "-qf", "--detach", "holdsup/climb"), commit("Try", **{name: gain})
        done = subprocess.run(step, shell=True, capture_output=True, text=True)
        seen.append((done.returncode, runs(), done.stdout.split()[0]))
        assert "helps" not in done.stdout.lower() and "test_loss" not in done.stdout + done.stderr
    assert seen == [(0, 4, "KEPT"), (1, 1, "DISCARDED"), (1, 0, "GATE")]
    report = json.loads(subprocess.check_output(f"{prove.strip()} --json", shell=True))
    assert report["comparisons"][0]["delta"] == pytest.approx(-3, abs=0.3)


def test_a_repeated_step_of_a_climb_decides_alike_and_runs_nothing(start):
    options = {"baseline": COMMAND, "metric": "val_loss", "protocol": "climb", "workers": 0}
    options |= {"baseline_rev": start, "idea_rev": commit("Try", a=0.15), "progress": False}
    first, _, second = holdsup.script(**options), runs(), holdsup.script(**options)
    assert (first.edit, first.verdict, 0) == (second.edit, second.verdict, runs())
    with pytest.raises(holdsup.HoldsupError, match="claims nothing"):
        holdsup.audit(first)
    champion = options["idea_rev"] if first.verdict == "kept" else start
    options |= {"baseline_rev": champion, "idea_rev": commit("Lower", a=9)}
    assert holdsup.script(**options, higher_is_better=True).verdict == "discarded"


def ablate(start, **options):
    options |= {"metric": "val_loss", "progress": False, "workers": 0, "ablate": True}
    return holdsup.script(baseline=COMMAND, baseline_rev=start, idea_rev="HEAD", **options)


def test_commits_that_later_ones_build_on_are_raced_against_their_parents(start):
    commit("Overwritten", a=2), commit("Overwrites", a=5)
    commit("Needed", b=1), commit("Needs", c="eval(open('gains/b').read()) * 4")
    parts = ablate(start, budget=100).ablation.parts
    assert [part.as_added for part in parts] == [True, False, True, False]
    assert [part.comparison.delta for part in parts] == pytest.approx([-2, -3, -1, -4], abs=0.3)


def test_a_baseline_that_has_moved_on_is_not_ablated(start):
    moved = commit("Harm", a=-5)
    git("switch", "-qd", start), commit("Mend a typo")
    with pytest.raises(holdsup.HoldsupError, match="merge-base"):
        ablate(moved)


def test_a_commit_that_is_shown_to_help_is_not_left_off_however_small(start):
    commit("Large", a=50), commit("Small", b=2)
    ablation = ablate(start, budget=120).ablation
    assert [part.comparison.effect for part in ablation.parts] == ["helps", "helps"]
    assert ablation.lean is None and not git("branch", "--list", "holdsup/lean-*")


@pytest.mark.parametrize(("last", "idle"), [("inconclusive", []), ("helps", ["a"])])
def test_a_group_that_helps_stays_unless_a_member_explains_it(last, idle):
    def part(name, effect, **more):
        race = Comparison.model_construct(effect=effect, delta=-0.1, higher_is_better=False)
        return Part.model_construct(name=name, members=[name], comparison=race, **more)

    parts = [part("both", "helps", kind="group")]
    parts += [part(n, x, kind="commit", group="both") for n, x in (("a", "no_gain"), ("b", last))]
    assert _idle_commits(parts, margin=5) == idle


def test_many_commits_are_grouped_and_the_idle_ones_are_left_off_a_branch(start):
    for name, gain in zip("abcdef", (0, 0, 0, 0, 6, 0), strict=True):
        commit(f"Add {name}", **{name: gain})
    report = ablate(start, budget=120, margin=1)
    assert runs() == report.runs + report.ablation.runs <= 120
    helping = [x.name[-8:] for x in report.ablation.parts if x.comparison.effect == "helps"]
    assert helping[0] == "s 4 to 6" and helping[1].endswith("Add e") and len(helping) == 2
    lean = report.ablation.lean
    assert gains_on(lean.name) == ["e", "none"] and lean.name in str(report)
    assert not set(lean.comparison.seeds) & set(report.comparisons[0].seeds)

    report.ablation.parts[1].comparison.effect = "helps"
    assert any("parts[1]" in warning.message for warning in holdsup.audit(report).warnings)
