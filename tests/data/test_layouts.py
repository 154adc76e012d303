"""The same runs, in each shape that people bring them in."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from holdsup import HoldsupError, compare
from holdsup._cli import main

BASE = [0.712, 0.698, 0.73, 0.705, 0.721, 0.693, 0.717, 0.709]
IDEA = [0.701, 0.692, 0.711, 0.707, 0.703, 0.688, 0.702, 0.7]
DELTA, P = -0.010125, 4 / 256  # as extreme: flipping nothing or the one loss, and their mirrors
RUNS = [("baseline", s, x) for s, x in enumerate(BASE)] + [
    ("idea", s, x) for s, x in enumerate(IDEA)
]


def long(header="arm,seed,loss", row="{a},{s},{x}", runs=RUNS):
    return header + "\n" + "".join(row.format(a=a, s=s, x=x) + "\n" for a, s, x in runs)


def wide(header="seed,baseline,idea", row="{s},{b},{i}"):
    rows = (row.format(s=s, b=b, i=i) for s, (b, i) in enumerate(zip(BASE, IDEA, strict=True)))
    return "\n".join([header, *rows]) + "\n"


@pytest.fixture
def run(tmp_path):
    def run(text, **options):
        (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
        return compare(tmp_path / "runs.csv", **options)

    return run


def assert_right(report, codes=()):
    (c,) = report.comparisons
    assert (c.paired, c.n_idea, c.p_value, c.effect) == (True, 8, P, "helps")
    assert c.delta == pytest.approx(DELTA)
    assert [warning.code for warning in report.warnings] == list(codes)


TABLES = {
    "long": long(),
    "rows reversed": long(runs=RUNS[::-1]),
    "columns reversed": long("loss,seed,arm", "{x},{s},{a}"),
    "a spreadsheet": "Results, May\n\n" + long("Arm;Seed;Loss", "{a};{s};{x}").replace(".", ","),
    "an unknown name for the arm": long("what,seed,loss"),
    "seeds as floats": long(runs=[(a, s if a == "idea" else float(s), x) for a, s, x in RUNS]),
    "settings beside the score": long("arm,seed,lr,width,loss", "{a},{s},0.1,64,{x}"),
    "a stray word elsewhere": long("arm,seed,epoch,loss", "{a},{s},9,{x}").replace(",9,", ",x,", 1),
    "W&B": long(
        '"Name","State","Created","Runtime","method","seed","val/loss"',
        '"{a}-{s}","finished","2026-01-01","6{s}","{a}","{s}","{x}"',
    ),
    "MLflow's search_runs": long(
        "run_id,status,params.method,params.seed,metrics.val_loss", "{a}{s},FINISHED,{a},{s},{x}"
    ),
    "wide, named": wide("seed,baseline_loss,ema_loss"),
    "wide, with a difference": wide("seed,baseline_loss,ema_loss,diff", "{s},{b},{i},0.{s}"),
}


@pytest.mark.parametrize("name", TABLES)
def test_needs_no_options(run, name):
    assert_right(run(TABLES[name]))


def test_wide_tables(run):
    assert_right(run(wide(), higher_is_better=False))
    assert_right(run(wide(), metric="loss"))
    assert_right(run(wide("seed,baseline,idea,machine", "{s},{b},{i},m{s}"), metric="loss"))
    two = wide("seed,base_acc,idea_acc,base_loss,idea_loss", "{s},{i},{b},{b},{i}")
    assert_right(run(two, metric="loss", baseline="base_loss"))
    assert_right(run(wide("baseline,idea", "{b},{i}"), metric="loss", paired=True))


def test_mlflow_negative_numbers(run):
    text = long("Status,method,seed,log_likelihood", "FINISHED,{a},{s},'-{x}")
    (c,) = run(text, higher_is_better=True).comparisons
    assert (c.delta, c.p_value, c.effect) == (pytest.approx(-DELTA), P, "helps")


def test_scale_changes_nothing(run):
    (c,) = run(long(row="{a},{s},{x}e-12")).comparisons
    assert (c.delta * 1e12, c.p_value) == (pytest.approx(DELTA), P)


def test_numeric_arms(run):
    text = long("dropout,seed,loss", runs=[(0.1 * (a == "idea"), s, x) for a, s, x in RUNS])
    assert_right(run(text, arm_column="Dropout", baseline=0.0))


@pytest.mark.parametrize("last", ["Total,,11.2", "idea,mean,0.7", "Average:,,0.7"])
def test_a_summary_row_is_not_a_run(run, last):
    assert_right(run(long() + last), ["summary_rows"])


def test_a_summary_row_of_a_wide_table_without_seeds(run):
    text = wide("run,baseline,idea") + "Mean,0.71,0.70\n"
    (c,) = run(text, metric="loss").comparisons
    assert (c.baseline_scores, c.idea_scores) == (BASE, IDEA)


def test_mean_can_be_an_arm(run):
    assert_right(run(long().replace("idea", "mean")))


def test_letter_case_does_not_split_an_arm(run):
    assert_right(run(long().replace("baseline", "BASELINE", 1)), ["merged_names"])


@pytest.mark.parametrize("pattern", ["{arm}.csv", "{arm}/results.csv", "{arm}_seed{seed}.json"])
def test_one_file_for_each_arm_or_run(tmp_path, pattern):
    for arm, seed, loss in RUNS:
        path = tmp_path / pattern.format(arm=arm, seed=seed)
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".json":
            path.write_text(json.dumps({"loss": loss}))
        else:
            header = "seed,loss,model" if arm == "idea" else "Seed,Loss,model"
            path.write_text(f"{path.read_text() if path.exists() else header}\n{seed},{loss},mlp")
    assert_right(compare(*sorted(tmp_path.rglob("*.*"), reverse=True)))


def test_files_that_each_hold_both_arms(tmp_path):
    (tmp_path / "monday.csv").write_text(long(runs=RUNS[::2]))
    (tmp_path / "tuesday.csv").write_text(long(runs=RUNS[1::2]))
    assert_right(compare(*tmp_path.iterdir()))
    with pytest.raises(HoldsupError, match="given twice"):
        compare(tmp_path / "monday.csv", tmp_path / "monday.csv")


def test_values_in_memory():
    frame = pd.DataFrame(RUNS, columns=["arm", "seed", "loss"])
    assert_right(compare(frame))
    assert_right(compare(frame.pivot(index="seed", columns="arm", values="loss"), metric="loss"))
    by_seed = frame.set_index("seed").loss
    assert_right(compare(by_seed.iloc[:8], by_seed.iloc[:7:-1], metric="loss"))
    assert_right(compare(np.array(BASE), IDEA, metric="loss", paired=True))
    assert_right(compare({"ours": IDEA, "adam": BASE}, higher_is_better=False, paired=True))


def test_without_seeds_it_is_welch(run):
    text = long("arm,run,loss", runs=RUNS[:-2])
    (c,) = run(text).comparisons
    truth = stats.ttest_ind(IDEA[:-2], BASE, equal_var=False)
    assert not c.paired
    assert c.p_value == pytest.approx(truth.pvalue)
    assert c.interval == pytest.approx(tuple(truth.confidence_interval()))


def test_a_shorter_column_is_not_a_missing_run():
    report = compare({"baseline": BASE, "idea": IDEA[:5]}, metric="loss")
    assert (report.comparisons[0].idea_scores, report.warnings) == (IDEA[:5], [])


def test_arms_with_different_seeds_are_unpaired(run):
    report = run(long(runs=[(a, s + 100 * (a == "idea"), x) for a, s, x in RUNS]))
    assert (report.comparisons[0].paired, report.warnings[0].code) == (False, "no_shared_seeds")


@pytest.mark.parametrize(
    ("row", "codes"),
    [
        ("", ["unpaired_seeds"]),
        ("idea,5,,finished", ["missing_runs", "unpaired_seeds"]),
        ("idea,5,N/A,finished", ["missing_runs", "unpaired_seeds"]),
        ("idea,5,9.9,Crashed", ["missing_runs", "unpaired_seeds"]),
    ],
)
def test_a_missing_run_is_left_out_and_named(run, row, codes):
    text = long("arm,seed,loss,state", "{a},{s},{x},finished")
    report = run(text.replace("idea,5,0.688,finished", row))
    assert (report.comparisons[0].n_idea, report.comparisons[0].p_value) == (7, 4 / 128)
    assert [warning.code for warning in report.warnings] == codes
    assert "seed 5 of baseline" in report.warnings[-1].message


def test_a_rerun_replaces_a_crashed_run(run):
    report = run(long("arm,seed,loss,state", "{a},{s},{x},finished") + "idea,2,3,killed")
    assert_right(report, ["missing_runs"])
    assert "0 of 8 of baseline, 1 of 9 of idea" in report.warnings[0].message


@pytest.mark.parametrize("cell", ["NaN", "inf", "-Infinity"])
def test_a_diverged_run_counts_as_the_worst(run, cell):
    report = run(long().replace("0.707", cell))
    (c,) = report.comparisons
    assert (c.n_idea, c.delta, c.effect) == (8, pytest.approx(-0.00725), "inconclusive")
    assert report.warnings[0].code == "diverged"
    assert "why runs diverge" in report.next_step


def test_two_tasks_get_a_result_each(run):
    runs = [(a, "xy"[s % 2], x) for a, s, x in RUNS]
    found = {c.task: c.idea_scores for c in run(long("arm,dataset,loss", runs=runs)).comparisons}
    assert found == {"x": IDEA[::2], "y": IDEA[1::2]}


CURVES = [(a, s % 4, x) for a, s, x in RUNS]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (long() + "idea,2,0.5", {}, "Arm 'idea' has seed 2 more than once.*row 12.*row 18"),
        (long("arm,seed,split,loss", "{a},0,e{s},{x}"), {}, "give --by split"),
        (long("arm,epoch,loss", runs=CURVES), {}, "training curves"),
        (long("arm,seed,accuracy"), {}, "--higher-is-better"),
        (long("arm,seed,test_time_accuracy"), {}, "--higher-is-better"),
        (long("arm,seed,neg_log_loss"), {}, "--higher-is-better"),
        (long("arm,seed,x"), {}, "values of 'x' improve.*--lower-is-better"),
        (wide(), {}, "these scores improve.*--lower-is-better"),
        (long("arm,seed,a,b", "{a},{s},{x},{x}"), {}, "--metric with one of: a, b"),
        (long("arm,init_seed,data_seed,loss", "{a},{s},{s},{x}"), {}, "init_seed, data_seed"),
        (
            long("a,b,loss", "x{a},y{s},{x}").replace("base", ""),
            {},
            "--arm-column with one of: a, b",
        ),
        (long().replace("baseline", "adam").replace("idea", "sgd"), {}, "--baseline .* adam, sgd"),
        (long().replace("baseline", "baseline+ema").replace("idea", "sgd"), {}, "--baseline"),
        (long(), {"baseline": "basline"}, "Did you mean 'baseline'"),
        (long(), {"metric": "seed"}, "cannot be the metric"),
        (long("arm,seed,loss", "{a},{s},about {x}"), {"metric": "loss"}, "holds text"),
        (long(runs=RUNS[:8]), {}, "fewer than two arms"),
        (long("seed,loss", "{s},{x}"), {}, "fewer than two arms"),
        (long(runs=RUNS[:8]) + "idea,0,", {}, "Only 'baseline' has"),
        (long().replace("0.707", "1e308"), {}, "row 13.*too large"),
        ("baseline,idea\n1,\n,2\n3,4\n", {"metric": "loss", "paired": True}, "by their order"),
        (long(runs=[(f"a{i}", 0, 1) for i in range(1002)]), {}, "the limit is 1,000"),
    ],
)
def test_what_is_ambiguous_is_asked_for(run, text, options, message):
    with pytest.raises(HoldsupError, match=message):
        run(text, **options)


def invoke(*arguments):
    return CliRunner(catch_exceptions=False).invoke(main, ["compare", *map(str, arguments)])


@pytest.mark.parametrize("text", [long(), wide("seed,baseline_loss,ema_loss")])
def test_the_command_in_a_report_gives_it_again(run, text):
    report = run(text, margin="0.5%")
    again = json.loads(invoke(*shlex.split(report.command)[2:], "--json").stdout)
    assert again["comparisons"] == report.model_dump(mode="json")["comparisons"]


def test_exit_codes_and_the_card(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text(long())
    result = invoke(path, "--require", "helps", "--html", tmp_path / "card.html")
    assert result.exit_code == 0
    assert "lower is better" in result.stdout and "8 paired seeds" in result.stdout
    assert "idea against baseline" in (tmp_path / "card.html").read_text(encoding="utf-8")
    assert invoke(path, "--require", "helps", "--higher-is-better").exit_code == 1
    both, absent = invoke(path, "--table", "latex", "--json"), invoke(tmp_path / "absent.csv")
    assert (both.exit_code, "either --table or --json" in both.stderr) == (2, True)
    assert (absent.exit_code, "absent.csv: No such file" in absent.stderr) == (2, True)


def test_the_example_is_compared_and_audited_without_torch():
    example = Path(__file__).parents[2] / "examples" / "results.csv"
    code = (
        "import sys, holdsup\n"
        "report = holdsup.audit(holdsup.compare(sys.argv[1]))\n"
        "print(*[c.effect for c in report.comparisons], 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, example], text=True)
    assert output.split() == ["helps", "inconclusive", "False"]
