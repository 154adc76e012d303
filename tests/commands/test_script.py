import math
import shlex
import socket
import sys
import tracemalloc
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import holdsup
from holdsup._cli import main
from holdsup._data.goals import goals
from holdsup._data.scores import last_score
from holdsup._sources.program import Program, parse_knobs
from holdsup._worker import output
from holdsup._worker.command import Launch, Place, launch

PYTHON = f"{shlex.quote(sys.executable)} -S"
TRAIN = """
    import math, random, sys
    from helper import BEST
    seed, lr, gain = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
    random.seed(seed)
    loss = 1 + math.log(lr / BEST) ** 2 + 0.1 * random.random() - gain
    print("test_loss: 99")
    print(f"val_loss={loss + 0.5} test_loss={loss}")
"""


@pytest.fixture
def script(write):
    write("train.py", TRAIN)
    write("helper.py", "BEST = 0.016")

    def run(baseline="0.016 0", idea="0.016 0.2", program="train.py", **options):
        commands = {"baseline": baseline, "idea": idea}
        commands = {arm: f"{PYTHON} {program} {{seed}} {rest}" for arm, rest in commands.items()}
        return holdsup.script(**commands, **{"metric": "test_loss", "workers": 2, **options})

    return run


def codes(report):
    return [warning.code for warning in report.warnings]


def logs():
    return len(list(Path(".holdsup/logs").iterdir()))


@pytest.mark.slow
def test_the_whole_protocol(script, numbers):
    options = {"knobs": ["gain=0.1,0.2", "lr=1e-3:1e-5:1"], "tune_on": "val_loss", "margin": "2%"}
    planned = script("{lr} 0", "{lr} {gain}", dry_run=True, **options)
    assert not Path(".holdsup").exists()
    report = script("{lr} 0", "{lr} {gain}", **options)
    assert [arm.knobs for arm in report.arms] == [{"lr": 0.016}, {"lr": 0.016, "gain": 0.2}]
    assert (report.verdict, report.comparisons[0].delta) == ("helps", pytest.approx(-0.2))
    assert planned.summary.startswith("At best, a verdict takes about 16 runs")
    assert (runs := logs()) <= 300
    repeated = CliRunner().invoke(main, [*shlex.split(report.command)[1:], "--json"])
    assert numbers(holdsup.Report.model_validate_json(repeated.stdout)) == numbers(report)
    assert logs() == runs
    Path("report.json").write_text(repeated.stdout)
    assert codes(holdsup.audit("report.json")) == []


@pytest.mark.slow
def test_editing_what_the_script_imports_invalidates_its_runs(script, write):
    before = script()
    write("helper.py", "BEST = 0.0016")
    gap = script().comparisons[0].baseline_mean - before.comparisons[0].baseline_mean
    assert gap == pytest.approx(math.log(10) ** 2)
    assert "not_tuned" in codes(before)


@pytest.mark.slow
def test_nan_is_a_divergence(script):
    report = script(idea="0.016 nan")
    (c,) = report.comparisons
    assert (c.idea_scores, c.idea_mean) == ([None] * 8, None)
    assert (report.verdict, "diverged" in codes(report)) == ("hurts", True)


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [["baseline"], ["idea"], ["baseline", "idea"]], ids=str)
def test_a_program_that_ignores_its_seed_is_refused(fixed, write):
    commands = {
        arm: f"sh -c 'echo loss={level}.{'7' if arm in fixed else '$0'}' {{seed}}"
        for arm, level in (("baseline", 5), ("idea", 3))
    }
    with pytest.raises(holdsup.HoldsupError, match=f"{fixed[0]} scored .* on each of 8 seeds"):
        holdsup.script(**commands, metric="loss", workers=0)


@pytest.mark.parametrize("idea", ["100", "$((90 + ($0 > 4)))"])
def test_a_perfect_or_a_coarse_score_is_no_ignored_seed(idea, write):
    baseline, idea = (f"sh -c 'echo accuracy={x}' {{seed}}" for x in ("5$0", idea))
    options = {"metric": "accuracy", "higher_is_better": True, "workers": 0, "max_seeds": 4}
    assert holdsup.script(baseline=baseline, idea=idea, **options).verdict == "helps"


def test_an_idea_that_has_collapsed_hurts(write):
    baseline, idea = (f"sh -c 'echo accuracy={x}' {{seed}}" for x in ("9$0", "10"))
    options = {"metric": "accuracy", "higher_is_better": True, "workers": 0}
    assert holdsup.script(baseline=baseline, idea=idea, **options).verdict == "hurts"


def sleeper(level, seconds):
    return f"sh -c 'sleep {seconds}; echo loss={level}.$(($0 * {level} % 7))' {{seed}}"


@pytest.mark.slow
def test_a_slower_idea_helps_at_a_cost(write):
    options = {"baseline": sleeper(5, 0), "metric": "loss", "max_seeds": 5, "workers": 0}
    report = holdsup.script(idea=sleeper(3, 0.3), **options)
    assert report.verdict == holdsup.audit(report).verdict == "helps_at_a_cost"
    assert "with nothing tuned" in report.summary and ", but it takes" in report.summary
    screening = {**options, "max_seeds": None, "protocol": "screen"}
    assert holdsup.script(idea=sleeper(3, 0.3), **screening).verdict == "helps"


@pytest.mark.slow
def test_times_are_compared_only_if_they_were_taken_together(write, monkeypatch):
    options = {"baseline": sleeper(5, "$LOAD"), "metric": "loss", "max_seeds": 5, "workers": 0}
    monkeypatch.setenv("LOAD", "0")
    holdsup.script(idea=sleeper(6, 0), **options)
    monkeypatch.setenv("LOAD", "0.3")  # the stored baseline ran on an idle machine
    report = holdsup.script(idea=sleeper(3, "$LOAD"), **options)
    assert report.verdict == "helps"
    assert min(times := report.arms[0].cost.paired_seconds) > 0.3
    repeated = holdsup.script(idea=sleeper(3, "$LOAD"), **options)
    assert repeated.arms[0].cost.paired_seconds == times


RANKS = """
    import os, sys, time
    import torch.distributed as dist
    import torch.multiprocessing as mp

    def work(rank, meeting=None):
        if meeting:
            dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
            dist.destroy_process_group()
        time.sleep(0.5 * rank)
        print(f"loss={rank + 1}.0{sys.argv[1]}")

    if __name__ == "__main__":
        if "RANK" in os.environ:
            work(int(os.environ["RANK"]))
        else:
            mp.spawn(work, (os.path.abspath(f"meeting{sys.argv[1]}"),), nprocs=2)
"""
TORCHRUN = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port"


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
@pytest.mark.long
def test_of_several_ranks_the_first_gives_the_score(launcher, write, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    before = f"{TORCHRUN} {port}".split() if launcher == "torchrun" else []
    words = [sys.executable, *before, write("ranks.py", RANKS), "7"]
    run = Launch(words, ("loss",), tmp_path / "run.log", 120)
    (outcome,) = launch(None, (run, Place(tmp_path, {}, {"GLOO_SOCKET_IFNAME": "lo"})))
    assert (outcome.failure, outcome.score) == (None, 1.07)
    assert "loss=2.07" in run.log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("variables", [{"RANK": "8"}, {"SLURM_PROCID": "3"}], ids=str)
def test_a_rank_that_no_launcher_of_the_program_gave_is_none(variables, tmp_path, monkeypatch):
    monkeypatch.setenv(*next(iter(variables.items())))
    run = Launch([sys.executable, "-c", "print('loss=1')"], ("loss",), tmp_path / "run.log", None)
    assert launch(None, (run, Place(tmp_path, {})))[0].score == 1


@pytest.mark.slow
def test_a_long_output_is_streamed_and_only_its_ends_are_kept(tmp_path):
    code = "print('first'); print('loss=0.25'); print('step 1 of many\\n' * 3_000_000, 'last')"
    run = Launch([sys.executable, "-c", code], ("loss",), tmp_path / "run.log", None)
    tracemalloc.start()
    (outcome,) = launch(None, (run, Place(tmp_path, {})))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    kept = run.log.read_text()
    assert (outcome.score, peak < 15e6, len(kept) < 300_000) == (0.25, True, True)
    assert kept.startswith("first") and kept.endswith("last\n") and "left out 44," in kept
    assert [path.name for path in tmp_path.iterdir()] == ["run.log"]


LINES = ["loss=1", "best loss=2", "loss 3", "step\r", "a = {\n  'b': {\n    'loss': 4,\n  },\n}"]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(LINES), max_size=30), st.integers(60, 200))
def test_reading_in_blocks_gives_the_score_of_the_whole(tmp_path_factory, lines, size):
    text = "\n".join(line.replace("1", str(k)) for k, line in enumerate(lines))
    (path := tmp_path_factory.getbasetemp() / "blocks.log").write_bytes(text.encode())
    with mock.patch.object(output, "_BLOCK", size):
        blocks = list(output.blocks_from_the_end(path))
    assert "".join(reversed(blocks)) == text
    assert last_score(blocks, "loss") == last_score([text], "loss")


@pytest.mark.slow
def test_a_value_stays_one_argument_and_each_worker_gets_a_gpu(script, write):
    write(
        "echo.py",
        "import os, sys; print(sys.argv[2:], os.environ['CUDA_VISIBLE_DEVICES'])\n"
        "print(f'test_loss={sys.argv[1]}')",
    )
    options = {"margin": 0, "gpus": [3, 5], "tune_on": "test_loss"}
    script("{v}", "{v}", "echo.py", knobs={"v": ["a b; touch x"]}, **options)
    seen = {log.read_text().splitlines()[0] for log in Path(".holdsup/logs").iterdir()}
    assert seen == {f"['a b; touch x'] {gpu}" for gpu in (3, 5)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("print('last words'); raise SystemExit(3)", {}, "(?s)exit status 3.*last words"),
        ("print('loss=1')", {}, "(?s)printed no test_loss.*loss=1"),
        ("print('test_loss=0,5')", {}, "decimal point"),
        ("import time; time.sleep(99)", {"trial_timeout": 0.2}, "did not end within 0.2 s"),
        ("open(__file__, 'a').write(' '); print('test_loss=1')", {}, "changed during the study"),
    ],
)
def test_a_failing_program_is_told_why(source, options, cause, script, write):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        script(program=write("bad.py", source), **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"idea": "{lr}"}, "--knob lr="),
        ({"knobs": ["lr=1,2"]}, "Neither command"),
        ({"idea": "{lr}", "knobs": ["lr=1,2"]}, "--margin"),
        ({"idea": "{lr}", "knobs": ["lr=1,2"], "margin": "2%"}, "luck of its test rows"),
        ({"exclude": "data"}, "is for checkouts"),
        ({"idea": "{lr}", "knobs": ["lr=1:2"]}, "three numbers"),
        ({"idea": "{lr}", "knobs": ["lr=5:1:2"]}, "outside its range"),
        ({"idea": "| tee log"}, "without a shell"),
        ({"tune_on": "val_ce"}, "min:val_ce"),
        ({"metric": "accuracy"}, "--higher-is-better"),
    ],
)
def test_bad_options_cost_no_run(options, cause, script):
    with pytest.raises(holdsup.HoldsupError, match=cause):
        script(**options)
    assert not Path(".holdsup").exists()


@pytest.mark.parametrize(
    ("output", "score"),
    [
        ("loss=1\nloss = 2.5e-3, acc=4", 0.0025),
        ("Loss: -.5.", -0.5),
        ("loss=1\rloss=2", 2),
        ("loss=1\nval_loss=2 val/loss=3 loss_scale=4", 1),
        ('{"loss": 1e-2, "train": {"loss": 7}}', 0.01),
        ("{'loss': np.float64(0.25)}", 0.25),
        ("loss: tensor(0.5000, grad_fn=<Mean>)", 0.5),
        ("\x1b[1mloss\x1b[0m: 3", 3),
        ("loss=1\nloss=NaN", math.nan),
        ('{"loss": null}', math.nan),
        ("loss=-inf", -math.inf),
        ("loss=1\nloss = tensor([[0.1]])", 0.1),
        ("nothing", None),
    ],
)
def test_reading_scores(output, score):
    found = last_score([output], "loss")
    assert (found and found.value) == pytest.approx(score, nan_ok=True)


@pytest.mark.parametrize("last", ["N/A", "information", "array([0.9, 0.5])", "3/4", ""])
def test_an_unclear_last_score_is_an_error_and_not_an_earlier_one(last):
    with pytest.raises(holdsup.HoldsupError, match="one number"):
        last_score([f"loss=1\nloss={last}"], "loss")


@pytest.mark.parametrize(
    ("metric", "higher", "tune_on", "tuned"),
    [
        ("test_loss", None, "val_acc", ("val_acc", True)),
        ("test_acc", True, "val_loss", ("val_loss", False)),
        ("test_ce", False, "val_ce", ("val_ce", False)),
        ("test_loss", None, "min:val_ce", ("val_ce", False)),
    ],
)
def test_the_direction_of_tuning(metric, higher, tune_on, tuned):
    assert goals(metric, tune_on, higher)[1] == tuned


def test_files_named_by_a_knob_or_a_wrapper_are_watched(write):
    for name, text in {"run.sh": "python go.py", "go.py": "", "a.yaml": "", "b.yaml": ""}.items():
        write(name, text)
    command = Program.parse("--idea", "sh run.sh {seed} --config={c}.yaml", parse_knobs(["c=a,b"]))
    assert {"run.sh", "go.py", "a.yaml", "b.yaml"} <= {Path(path).name for path in command.files()}


def test_knobs_keep_their_types():
    knobs = parse_knobs(["depth=2:1:8", "drop=0:0:0.5", "act=relu, 007", "lr=1:0.25:4"])
    assert list(knobs) == ["lr", "depth", "drop", "act"]
    assert [{type(value) for value in map(k.at, range(-9, 9))} for k in knobs.values()] == [
        {float},
        {int},
        {float},
        {str},
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "change", "metric"),
    [
        ("train_torch.py", "--ema 0.9", "test_loss"),
        ("train_sklearn.py", "--subsample 0.5", "test_mse"),
    ],
)
@pytest.mark.long
def test_the_example_scripts(program, change, metric, examples, write):
    baseline = [sys.executable, examples / "scripts" / program, "--seed", "{seed}"]
    report = holdsup.script(
        baseline=baseline, idea=baseline + change.split(), metric=metric, max_seeds=3
    )
    (c,) = report.comparisons
    assert c.delta < 0
    assert [len(set(scores) - {None}) for scores in (c.baseline_scores, c.idea_scores)] == [3, 3]


@pytest.mark.slow
def test_the_line_that_was_read_is_shown_and_a_qualified_one_gets_a_warning(script, write, capsys):
    program = write("best.py", "import sys; print(f'best test_loss=0.{sys.argv[1]}1')")
    assert "qualified_score" in codes(script(program=program, max_seeds=3))
    assert "from the line: best test_loss=0." in capsys.readouterr().err
