"""A row is a run, a step, a task, a search's trial or a summary, and the report says which."""

import json
import shlex
from contextlib import suppress

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from holdsup import HoldsupError, audit, compare
from holdsup._cli import main
from holdsup._render import export

BASE = [0.712, 0.698, 0.73, 0.705, 0.721, 0.693, 0.717, 0.709]
IDEA = [0.701, 0.692, 0.711, 0.707, 0.703, 0.688, 0.702, 0.7]
ARMS = {"baseline": BASE, "idea": IDEA}
TASKS = list("abcdefgh")
FALLING = 1 / np.arange(1, 13) + np.tile([0, 0.02], 6)


def table(header, rows):
    return "".join(
        ",".join(map(str, row)) + "\n" for row in [header.split(",")] * bool(header) + [*rows]
    )


def long(header, row):
    return table(header, (row(a, i, x) for a in ARMS for i, x in enumerate(ARMS[a])))


def curves(header, row):
    return table(
        header,
        (row(a, i, t, x + 3 - t) for t in (3, 1, 2) for a in ARMS for i, x in enumerate(ARMS[a])),
    )


def sideways(header, ending=()):
    return table(header, ([arm, *scores, *ending] for arm, scores in ARMS.items()))


def numbered(pattern):
    return ",".join(map(pattern.format, range(8)))


@pytest.fixture
def run(tmp_path):
    """Each report must also come again from its own command, and pass an audit."""

    def run(*texts, **options):
        paths = [tmp_path / f"{arm}.csv" for arm, _ in zip(ARMS, texts, strict=False)]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        report = compare(*paths, **{"metric": "loss"} | options)
        again = CliRunner().invoke(main, [*shlex.split(report.command)[1:], "--json"])
        assert again.exit_code == 0, again.output
        assert (
            json.loads(again.stdout)["comparisons"] == report.model_dump(mode="json")["comparisons"]
        )
        assert "follow from its numbers" in audit(report).summary
        return report

    return run


def assert_right(report, reading, paired=True):
    (c,) = report.comparisons
    assert (c.baseline_scores, c.idea_scores) == (pytest.approx(BASE), pytest.approx(IDEA))
    assert (report.reading, c.paired) == (reading, paired)
    assert reading in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("text", "paired"),
    [
        (curves("arm,seed,step,loss", lambda *row: row), True),
        (curves(",arm,seed,epoch,loss", lambda *row: (round(row[3] * 1e3), *row)), True),
        (curves("arm,run,iteration,loss", lambda *row: row), False),
        (
            table(
                f"step,{numbered('baseline_seed{}')},{numbered('idea_seed{}')}",
                ([t, *(x + 3 - t for x in BASE + IDEA)] for t in (1, 2, 3)),
            ),
            True,
        ),
    ],
)
def test_steps_of_several_runs(run, text, paired):
    assert_right(run(text), "16 runs, 8 per arm, each at its last of 3 steps", paired)
    assert run(text, at=2).comparisons[0].idea_scores == pytest.approx(np.add(IDEA, 1))


@pytest.mark.parametrize(
    "text",
    [
        long("arm,step,loss", lambda *row: row),
        long("arm,seed,step,loss", lambda a, i, x: (a, 0, i, x)),
        long(",arm,_step,loss", lambda a, i, x: (i + 8 * (a == "idea"), a, i, x)),
        long("arm,time/total_timesteps,loss", lambda a, i, x: (a, i * 100 + len(a), x)),
        table("Epoch,baseline,idea", zip(range(8), BASE, IDEA, strict=True)),
        table("epoch,baseline,idea", zip(range(3), BASE[-3:], IDEA[-3:], strict=True)),
        long("arm,tokens_seen,loss", lambda a, i, x: (a, 2**i, x)),
        sideways("method," + numbered("epoch_{}")),
        sideways("method," + numbered("checkpoint-{}k")),
    ],
)
def test_the_points_of_one_curve_are_one_run(run, text):
    (c,) = run(text).comparisons
    assert (c.baseline_scores, c.idea_scores, c.effect) == ([BASE[-1]], [IDEA[-1]], "inconclusive")


def test_the_epoch_at_which_a_run_stopped_is_no_step(run):
    stops = [31, 17, 44, 17, 23, 50, 12, 29]
    text = long("arm,epoch,loss", lambda a, i, x: (a, stops[i] + len(a), x))
    assert_right(run(text), "16 runs, 8 per arm", paired=False)


@pytest.mark.parametrize(
    ("texts", "count"),
    [
        ([long("arm,iteration,loss", lambda *row: row)], 8),
        ([long("arm,name,step,loss", lambda a, i, x: (a, f"{a}-ckpt{i}", i, x))], 8),
        ([sideways("method," + numbered("1{}000"))], 8),
        ([sideways("method," + numbered("{}k"))], 8),
        ([table("baseline,idea", zip(FALLING, FALLING - 0.2, strict=True))], 12),
        ([table("", FALLING[:, None]), table("", FALLING[:, None] - 0.2)], 12),
    ],
)
def test_what_could_be_steps_or_runs_is_asked_for(run, texts, count):
    with pytest.raises(HoldsupError, match=r"--rows steps.* --rows runs"):
        run(*texts)
    assert [run(*texts, rows=r).comparisons[0].n_idea for r in ("steps", "runs")] == [1, count]


def test_a_table_sorted_by_its_scores_holds_runs(run):
    text = table("loss,arm", sorted((x, arm) for arm in ARMS for x in ARMS[arm]))
    report = run(text)
    assert (report.comparisons[0].idea_scores, report.warnings) == (sorted(IDEA), [])


def test_the_rate_at_which_a_schedule_ended_is_no_search(run):
    stops = [31, 17, 44, 17, 23, 50, 12, 29]
    text = long("name,arm,epoch,lr,loss", lambda a, i, x: (f"{a}{i}", a, stops[i], x / 1e5, x))
    assert_right(run(text), "16 runs, 8 per arm", paired=False)


def test_a_count_may_be_the_score_and_a_constant_is_not(run):
    text = long("arm,seed,rounds,frames", lambda a, i, x: (a, i, 10, x))
    assert_right(run(text, metric=None, higher_is_better=True), "16 runs, 8 per arm")


def test_statistics_below_the_runs_are_no_runs(run):
    rows = [*zip(TASKS, BASE, IDEA, strict=True), ("mean", 1, 1), ("max", 2, 2), ("n", 8, 8)]
    assert_right(run(table("run,baseline,idea", rows)), "16 runs, 8 per arm", paired=False)


def test_a_task_whose_score_improves_the_other_way_is_left_out(run):
    text = sideways(f"model,{','.join(TASKS)},Wiki ppl", [20])
    report = run(text, metric="accuracy", higher_is_better=True)
    assert report.comparisons[0].seeds == TASKS and "Wiki ppl" in report.warnings[0].message


@pytest.mark.parametrize("arms", [("mean_pool", "se_block"), ("se", "avg"), ("net", "net_se")])
def test_no_arm_is_taken_for_a_spread(run, arms):
    rows = zip(range(8), BASE, IDEA, np.add(IDEA, 1), strict=True)
    report = run(table(f"seed,baseline,{','.join(arms)}", rows))
    assert tuple(c.idea for c in report.comparisons) == arms


def test_sorted_arrays_may_be_curves():
    with pytest.raises(HoldsupError, match="--rows runs"):
        compare(sorted(BASE), sorted(IDEA), metric="loss")
    assert (
        compare(sorted(BASE), sorted(IDEA), metric="loss", rows="runs").comparisons[0].n_idea == 8
    )


def test_runs_in_any_order_are_rarely_taken_for_a_curve():
    judged = 0
    for arms in np.random.default_rng(0).normal(size=(60, 2, 12)):
        with suppress(HoldsupError):
            judged += len(compare(*arms, metric="loss", paired=True).comparisons)
    assert judged >= 59


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (long("classifier_name,dataset_name,loss", lambda a, i, x: (a, TASKS[i], x)), {}),
        (long("arm,seed,env,loss", lambda a, i, x: (a, 0, TASKS[i], x)), {}),
        (long("arm,what,loss", lambda a, i, x: (a, TASKS[i], x)), {"by": "what"}),
        (table("Dataset,baseline,idea", zip(TASKS, BASE, IDEA, strict=True)), {}),
        (table("what,baseline,idea", zip(TASKS, BASE, IDEA, strict=True)), {"rows": "tasks"}),
        (table("baseline,idea", zip(BASE, IDEA, strict=True)), {"rows": "tasks"}),
        (
            table(
                "task,baseline,idea",
                (
                    (t, f"{b} ± 0.1", f"{i} ± 0.1")
                    for t, b, i in zip(TASKS, BASE, IDEA, strict=True)
                ),
            ),
            {},
        ),
        (sideways(f"model,{','.join(TASKS)},Average", [0.7]), {}),
        (sideways(f"model,{','.join(TASKS)},Params (M),Overall", [125, 0.7]), {}),
        (sideways(f"model,{','.join(TASKS)},#Params,Avg. score", ["7B", 0.7]), {}),
        (
            table(
                "task,baseline,idea",
                [
                    *zip(TASKS, BASE, IDEA, strict=True),
                    ("Overall", 1, 2),
                    ("Macro avg.", 1, 2),
                    ("Size (GB)", 7, 8),
                ],
            ),
            {},
        ),
    ],
)
def test_tasks_with_one_score_each_are_paired(run, text, options):
    report, named = (
        run(text, **options),
        ", ".join(TASKS if "\nb," in text or ",b," in text else "12345678"),
    )
    assert_right(report, f"8 tasks with one score each, paired over tasks ({named})")
    assert report.comparisons[0].p_value == 4 / 256
    assert "on 8 tasks. This is about tasks" in report.summary


def test_each_tasks_runs_are_averaged(run):
    text = curves("arm,task,seed,loss", lambda a, i, t, x: (a, TASKS[i], t, x - 1))
    reading = (
        "8 tasks with each arm's mean (48 runs in all), paired over tasks (a, b, c, d, e, f, g, h)"
    )
    assert_right(run(text), reading)
    assert_right(run(text.replace("seed", "run")), reading)
    assert len(run(text, by="task").comparisons) == 8


def test_tasks_on_different_scales_get_the_sign_test(run):
    scales = [1, 1, 10, 1e4, 1, 100, 1, 1]  # the one loss would outweigh all the wins
    text = long("arm,task,loss", lambda a, i, x: (a, TASKS[i], x * scales[i]))
    report = run(text)
    assert report.comparisons[0].p_value == pytest.approx(stats.binomtest(7, 8).pvalue)
    assert "it wins 7 and loses 1" in report.summary
    assert "by ranks" in report.reading
    with pytest.raises(HoldsupError, match="no margin"):
        run(text, margin="1%")


@pytest.mark.parametrize(
    ("text", "paired"),
    [
        (sideways("method," + numbered("seed_{}")), True),
        (sideways(f",{numbered('Seed {}')},mean,std", [0.7, 0.01]), True),
        (sideways("method," + numbered("loss_seed{}")), True),
        (sideways("Model," + numbered("Run {}")), False),
        (sideways("method," + numbered("{}")), False),
        (sideways(""), False),
    ],
)
def test_a_row_for_each_arm(run, text, paired):
    assert_right(run(text), "16 runs, 8 per arm", paired)


@pytest.mark.parametrize("header", ["method," + numbered("seed_{}"), f"model,{','.join(TASKS)}"])
def test_turning_a_table_loses_no_bad_cell_and_counts_no_total(run, header):
    with pytest.raises(HoldsupError, match="row 2: '#DIV/0!'"):
        run(sideways(header).replace("0.698", "#DIV/0!"))
    report = run(sideways(header) + "Total" + ",1.4" * 8)
    assert (len(report.comparisons), report.warnings[0].code) == (1, "summary_rows")


@pytest.mark.parametrize("arm", ["test", "resnet_se", "std", "memory", "error_feedback"])
def test_an_arm_may_sound_like_something_else(arm):
    assert compare({"control": BASE, arm: IDEA}, metric="loss").comparisons[0].idea_scores == IDEA


def test_matrices_without_a_header(run):
    reading = "16 runs, 8 per arm, from a matrix without a header"
    assert_right(run(table("", zip(BASE, IDEA, strict=True)), baseline="col 1"), reading, False)
    assert_right(run(table("", [BASE, IDEA]), baseline="row 1"), reading, False)
    each = [np.add.outer([2, 1, 0], scores) for scores in (BASE, IDEA)]
    reading = "16 runs, 8 per arm, each at its last of 3 steps"
    assert_right(run(*(table("", m) for m in each), rows="steps"), reading, False)
    assert_right(run(*(table("", m.T) for m in each), rows="runs"), reading, False)
    by_task = run(*(table("", m.T) for m in each), rows="runs", by="task")
    assert (len(by_task.comparisons), by_task.comparisons[2].idea_scores) == (3, IDEA)


@pytest.mark.parametrize(
    ("text", "spread"),
    [
        (
            "method,loss,n\nbaseline,0.520 ± 0.010,4\nidea,0.495±0.018,9",
            "± was read as a standard deviation",
        ),
        ("Method;Loss;Seeds\nbaseline;0,52 (0,01);4\nidea;0,495 (0,018);9", "standard deviation"),
        (
            "what,loss,runs\nbaseline,$0.52 \\pm 0.01$,4\nidea,**0.495 +/- 0.018**,9",
            "'runs' as the",
        ),
        ("method,loss (mean ± std),n\nbaseline,0.52 ± 0.01,4\nidea,0.495 ± 0.018,9", "deviation"),
        ("method,loss (mean ± s.e.m.),n\nbaseline,0.52 ± 0.005,4\nidea,0.495 ± 0.006,9", "error"),
        ("method,Mean (SD),n\nbaseline,0.52 (0.01),4\nidea,0.495 (0.018),9", "deviation"),
        ("stat,baseline,idea\nmean,0.52,0.495\nstd,0.01,0.018\nn,4,9", "'std' was read"),
        (",baseline,idea\ncount,4,9\nmean,0.52,0.495\nstd,0.01,0.018\n50%,1,2\nmax,3,4", "'std'"),
        ("method,count,mean,std\nbaseline,4,0.52,0.01\nidea,9,0.495,0.018", "'std' was read"),
        (
            "method,loss_mean,loss_sem,n\nbaseline,0.52,0.005,4\nidea,0.495,0.006,9",
            "standard error",
        ),
    ],
)
def test_summaries_get_welchs_test(run, text, spread):
    report = run(text)
    (c,) = report.comparisons
    truth = stats.ttest_ind_from_stats(0.495, 0.018, 9, 0.52, 0.01, 4, equal_var=False)
    assert (c.delta, c.p_value) == (pytest.approx(-0.025), pytest.approx(truth.pvalue))
    assert (c.idea_scores, c.deviations, c.p_permutation) == ([], (0.01, 0.018), None)
    assert spread in report.reading
    assert "0.495 ± 0.018" in export.markdown(report)
    assert "Each run" not in report._repr_html_()


def test_summaries_by_task(run):
    text = "task,baseline,idea,n\na,5 ± 1,3 ± 1,6\nb,5 ± 1,5 ± 2,6\nc,5 ± 1,,6"
    a, b, c = run(text, by="task").comparisons
    truth = stats.ttest_ind_from_stats(3, 1, 6, 5, 1, 6, equal_var=False).pvalue
    assert (a.p_adjusted, b.p_value, c.limited_by) == (
        pytest.approx(2 * truth),
        pytest.approx(1),
        "runs",
    )


def test_a_parameter_of_mlflow_may_share_the_metrics_name(run):
    text = long(
        "Run ID,Status,method,loss,seed,loss",
        lambda a, i, x: (f"{a}{i}", "FINISHED", a, "mse", i, x),
    )
    assert_right(run(text), "16 runs, 8 per arm")
    prefixed = text.replace("method,loss,seed,loss", "method,params.loss,seed,metrics.loss")
    assert_right(run(prefixed), "16 runs, 8 per arm")


def test_a_metric_beside_the_arms_is_no_arm_but_an_objective_may_be(run):
    text = table("seed,baseline,idea,time", zip(range(8), BASE, IDEA, range(8), strict=True))
    assert_right(run(text), "16 runs, 8 per arm, without the columns of other metrics (time)")
    losses = run(text.replace("baseline,idea,time", "mse,mae,huber"), baseline="mse")
    assert [c.idea for c in losses.comparisons] == ["mae", "huber"]


METRICS = table("Name,train_loss,val_loss", zip(TASKS, BASE, IDEA, strict=True))
OPTUNA = "number,loss,params_depth,params_method,state"
EDITS = table(
    "commit,loss,memory_gb,status",
    ((f"a1b{t}", x, 44, "keep") for t, x in zip(TASKS, BASE, strict=True)),
)


@pytest.mark.parametrize(
    "text",
    [
        long(OPTUNA, lambda a, i, x: (i, x, i % 2, a, "COMPLETE")),
        long("arm,lr,loss", lambda a, i, x: (a, 2.0**-i, x)),
        long("arm,seed,lr,loss", lambda a, i, x: (a, 0, 2.0**-i, x)),
        long("arm,trial,alpha,loss", lambda a, i, x: (a, i, 2.0**-i, x)),
        curves("arm,lr,step,loss", lambda a, i, t, x: (a, 2.0**-i, t, x)),
    ],
)
@pytest.mark.parametrize("rows", [None, "runs"])
def test_a_single_search_gets_its_tuning_curve_and_no_verdict(run, text, rows):
    report = run(text, rows=None if "step" in text else rows)
    (c,) = report.comparisons
    assert (c.effect, c.trials, c.idea_scores) == ("inconclusive", 8, pytest.approx([min(IDEA)]))
    assert report.bands[1].mean == pytest.approx(np.minimum.accumulate(IDEA))
    assert "There is no verdict" in report.summary and "0.688 after 8" in " ".join(
        str(report).split()
    )
    assert "Tuning curves" in report._repr_html_()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (METRICS, {}, "train_loss, val_loss are metrics, not arms. Give --arm-column"),
        (METRICS, {"baseline": "train_loss"}, "metrics, not arms"),
        (METRICS.replace("train_loss", "params"), {"metric": None}, "fewer than two arms"),
        ("base_acc,base_loss,ema_acc,ema_loss\n1,2,3,4", {"metric": None}, "different metrics"),
        (long("number,loss,params_x", lambda a, i, x: (i, x, x)), {}, "search"),
        (long("arm,step,loss", lambda a, i, x: (a, i or "", x)), {}, "some have no 'step'"),
        (EDITS, {}, "one run decides nothing.*--protocol screen"),
        (EDITS, {"metric": None}, "--protocol screen"),
        (
            curves("arm,what,step,loss", lambda a, i, t, x: (a, TASKS[i], t, x)),
            {"arm_column": "arm"},
            "differ in 'what'",
        ),
        (curves("arm,step,loss", lambda a, i, t, x: (a, t, x)), {}, "Add a seed column"),
        (long("arm,seed,loss", lambda *row: row), {"at": "best"}, "--at needs training curves"),
        (long("arm,seed,loss", lambda *row: row), {"rows": "seeds"}, "runs, steps, tasks"),
        ("method,loss\nbaseline,5 ± 1\nidea,4 ± 1", {}, "Add a column n"),
        ("method,loss,n\nbaseline,5 ± 1,5\nidea,4,5", {}, "row 3: a summary needs"),
        ("method,loss,n\nbaseline,5 ± 1,1e9\nidea,4 ± 1,5", {}, "the limit"),
        (sideways(f"model,{','.join(TASKS)}"), {"metric": None}, "--rows tasks"),
        ("method,loss (95% CI),n\nbaseline,5 ± 1,5\nidea,4 ± 1,5", {}, "another spread"),
        ("metric,baseline,idea\naccuracy,1,2\nf1,3,4\nauc,5,6", {}, "rows of .* are metrics"),
        ("1.5,2\n3,4\n", {}, "square.*--rows runs"),
        (table("", enumerate(BASE)), {}, "seeds or steps"),
    ],
)
def test_what_is_no_set_of_runs_is_refused(run, text, options, message):
    with pytest.raises(HoldsupError, match=message):
        run(text, **options)
