"""Only repeats count as runs: copies, settings, searches, longer curves and lost runs."""

import json
import re
import shlex
import shutil
from contextlib import suppress

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from holdsup import HoldsupError, audit, compare
from holdsup._cli import main

ARMS = "baseline", "idea"
FINAL = {
    "baseline": [0.512, 0.498, 0.505, 0.521, 0.493, 0.509],
    "idea": [0.497, 0.489, 0.488, 0.502, 0.486, 0.491],
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header.split(","), *rows])


def scores(report):
    (c,) = report.comparisons
    return {"baseline": c.baseline_scores, "idea": c.idea_scores}


def each_run():
    return [(arm, seed, x) for arm in ARMS for seed, x in enumerate(FINAL[arm])]


def points(final):
    return [(step, round(final + (300 - step) / 1000, 9)) for step in (0, 100, 200, 300)]


def printed(curve):
    return "".join(f"step:{step}/300 val_loss:{x}\n" for step, x in curve)


def advised(*arguments):
    """The report from each option that the refusal names. All must work, and pass an audit."""
    refusal = CliRunner().invoke(main, ["compare", *map(str, arguments)])
    assert refusal.exit_code == 2
    reports = {}
    for options in re.findall(
        r"give (--.+?)(?: to compare|\.(?:\s|$))", " ".join(refusal.stderr.split())
    ):
        result = CliRunner().invoke(
            main, ["compare", *map(str, arguments), *shlex.split(options), "--json"]
        )
        assert result.exit_code == 0, result.output
        reports[options.split()[0]] = json.loads(result.stdout)
        again = CliRunner().invoke(
            main, [*shlex.split(json.loads(result.stdout)["command"])[1:], "--json"]
        )
        assert json.loads(again.stdout)["comparisons"] == json.loads(result.stdout)["comparisons"]
    return reports


# Layouts. Each writes curves, which are keyed by arm and seed, and returns what to compare.


def long_table(root, curves, setting=None):
    rows = [
        (arm, seed, step, x, *([setting[arm, seed]] if setting else []))
        for (arm, seed), curve in curves.items()
        for step, x in curve
    ]
    return [put(root / "all.csv", csv("method,seed,step,val_loss" + ",pile" * bool(setting), rows))]


def markdown(root, curves, setting=None):
    head, *rows = long_table(root, curves, setting)[0].read_text().replace(",", " | ").splitlines()
    table = "\n".join(f"| {row} |" for row in (head, "--: | :--", *rows))
    return [put(root / "all.md", f"# Results\n\nOf May, mostly.\n\n{table}\n\nThat is all.\n")]


def a_table_an_arm(root, curves, setting=None):
    for arm in ARMS:
        own = {key: curve for key, curve in curves.items() if key[0] == arm}
        long_table(root / "runs" / arm, own, setting)
    return [root / "runs"]


def in_folders(write):
    def layout(root, curves, setting=None):
        for (arm, seed), curve in curves.items():
            config = {"method": arm, "seed": seed}
            write(
                root / "runs",
                arm,
                seed,
                curve,
                config | ({"pile": setting[arm, seed]} if setting else {}),
            )
        return [root / "runs"]

    layout.__name__ = write.__name__
    return layout


@in_folders
def lightning(root, arm, seed, curve, config):
    put(root / arm / f"version_{seed}" / "metrics.csv", csv("step,val_loss", curve))
    put(root / arm / f"version_{seed}" / "hparams.yaml", config)


@in_folders
def resumed(root, arm, seed, curve, config):
    text = csv("epoch,val_loss", curve[:2]) + csv("epoch,val_loss", curve[2:])
    put(root / arm / f"seed_{seed}" / "summary.csv", text)
    put(root / arm / f"seed_{seed}" / "my_options.json", config)


@in_folders
def with_source(root, arm, seed, curve, config):
    source = 'import os\nval_loss = 0\nprint(f"val_loss:{val_loss:.4f}")\n' + "=" * 20 + "\n"
    put(root / arm / f"train_seed{seed}.txt", source + printed(curve))
    put(root / arm / f"train_seed{seed}.toml", "".join(f"{k} = {x!r}\n" for k, x in config.items()))
    put(root / arm / "submission.json", {"val_loss": 0.1})


@in_folders
def sacred(root, arm, seed, curve, config):
    folder, (steps, values) = root / str(len(arm) * 100 + seed), zip(*curve, strict=True)
    put(folder / "metrics.json", {"val_loss": {"steps": steps, "values": values}})
    put(folder / "run.json", {"status": "COMPLETED", "result": None})
    put(folder / "config.json", config)


@in_folders
def mlflow(root, arm, seed, curve, config):
    folder = root / "1" / f"{len(arm) * 100 + seed:032x}"
    put(folder / "meta.yaml", "status: 3\nlifecycle_stage: active\n")
    put(folder / "metrics" / "val_loss", "".join(f"17000 {x} {step}\n" for step, x in curve))
    for name, value in config.items():
        put(folder / "params" / name, str(value))


LAYOUTS = [long_table, markdown, a_table_an_arm, lightning, resumed, with_source, sacred, mlflow]


def drawn(seed, shared_seeds=True):
    """Arms that differ by up to two standard deviations, so that some win and some do not."""
    random = np.random.default_rng(seed)
    gain = random.uniform(0, 0.02)
    return {
        (arm, run + 50 * (arm == "idea" and not shared_seeds)): points(
            random.normal(1 - gain * (arm == "idea"), 0.01)
        )
        for arm in ARMS
        for run in range(8)
    }


def effects(paths):
    with suppress(HoldsupError):
        return [c.effect for c in compare(*paths, metric="val_loss").comparisons]
    return ["refused"]


@pytest.mark.parametrize("seed", range(4))
def test_one_set_of_runs_gives_one_report_in_every_layout(tmp_path, seed):
    curves = drawn(seed)
    reports = [compare(*x(tmp_path / x.__name__, curves), metric="val_loss") for x in LAYOUTS]
    assert scores(reports[0])["idea"] == [curves["idea", run][-1][1] for run in range(8)]
    for report in reports:
        assert (report.comparisons, report.summary) == (reports[0].comparisons, reports[0].summary)
        assert report.bands == reports[0].bands


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_a_longer_tail_changes_no_score(tmp_path, layout, seed):
    curves, random = drawn(seed), np.random.default_rng(seed)
    before = compare(*layout(tmp_path / "a", curves), metric="val_loss")
    for run in random.permutation(8)[: random.integers(1, 9)]:
        curves[ARMS[seed % 2], run] += [(400, 0.9), (500, random.uniform(0.7, 0.8))]
    after = compare(*layout(tmp_path / "b", curves), metric="val_loss")
    assert scores(after) == scores(before)
    assert after.comparisons[0].effect in (before.comparisons[0].effect, "inconclusive")
    assert "at step 300, the last step that all runs reached" in after.summary
    best = compare(*layout(tmp_path / "b", curves), metric="val_loss", at="best")
    assert scores(best) == scores(before)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_a_copy_of_a_file_or_a_folder_changes_no_score(tmp_path, layout, seed):
    paths = layout(tmp_path, drawn(seed, shared_seeds=False))
    before = compare(*paths, metric="val_loss")
    if paths[0].is_file():
        paths.append(shutil.copy(paths[0], paths[0].with_stem("again")))
    else:
        found = [x for x in sorted(paths[0].rglob("*")) if len(x.relative_to(paths[0]).parts) < 3]
        original = found[np.random.default_rng(seed).integers(len(found))]
        copy = original.with_stem(original.stem + (" copy", " (1)", " - Copy")[seed])
        (shutil.copytree if original.is_dir() else shutil.copy)(original, copy)
    assert compare(*paths, metric="val_loss").comparisons == before.comparisons


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_a_setting_that_only_sorts_the_runs_makes_no_win(tmp_path, layout, seed):
    random, curves, piles = np.random.default_rng(seed), {}, {}
    for arm, easy in ("baseline", 2), ("idea", 10):
        for run, is_easy in enumerate(random.permutation(12) < easy):
            key = arm, run + 50 * (arm == "idea") * (seed > 0)
            curves[key] = points(random.normal(1 - 0.5 * is_easy, 0.01))
            piles[key] = ("p", "q")[int(is_easy)] if seed < 2 else 64 * (1 + int(is_easy))
    assert effects(layout(tmp_path / "hidden", curves)) == ["helps"] or seed == 0
    reports = advised(*layout(tmp_path / "shown", curves, piles), "--metric", "val_loss")
    assert [c["effect"] for c in reports["--by"]["comparisons"]] == ["inconclusive"] * 2


def test_a_column_that_sorts_nothing_is_no_setting(tmp_path):
    rows = [(arm, "ab"[seed // 3], x) for arm, seed, x in each_run()]
    assert scores(compare(put(tmp_path / "a.csv", csv("method,machine,loss", rows)))) == FINAL


def test_two_settings_are_named_together(tmp_path):
    rows = [(a, s, lr, wd, x + lr + wd) for a, s, x in each_run() for lr in (1, 2) for wd in (0, 3)]
    reports = advised(put(tmp_path / "a.csv", csv("method,seed,lr,wd,loss", rows)))
    assert [c["task"] for c in reports["--by"]["comparisons"]] == ["1, 0", "1, 3", "2, 0", "2, 3"]
    assert reports["--search"]["comparisons"][0]["idea_scores"] == pytest.approx(
        np.add(FINAL["idea"], 1)
    )


def test_the_examples_of_a_run_are_averaged_only_if_asked(tmp_path):
    rows = [(a, s, k, x + (-1) ** k / 64) for a, s, x in each_run() for k in range(4)]
    path = put(tmp_path / "a.csv", csv("model,seed,example,loss", rows))
    assert advised(path, "--metric", "loss")["--pool"]["comparisons"][0][
        "idea_scores"
    ] == pytest.approx(FINAL["idea"])
    assert "--pool" in advised(path, "--metric", "loss", "--unpaired")


@pytest.mark.parametrize("in_a_table", [False, True])
def test_a_repeated_search_is_judged_by_its_best_trials_on_validation(tmp_path, in_a_table):
    rows = []
    for arm, study, x in each_run():
        # The idea does better at most rates. Only its further trial beats the baseline's best.
        losses = [0.9, x, 0.8] if arm == "baseline" else [0.6, 0.7, x + 0.05, 0.1]
        for trial, loss in enumerate(losses):
            val, test = loss + 1, 0.01 if trial == 0 else loss
            rows.append((arm, study, trial, (1, 0.01, 0.1, 0.001)[trial], val, test))
            folder = tmp_path / "runs" / arm / f"study_{study}" / f"trial_{trial}"
            put(folder / "eval.csv", csv("step,val_loss,test_loss", [(1, 9, 9), (2, val, test)]))
            put(folder / "tuned.json", {"learning_rate": (1, 0.01, 0.1, 0.001)[trial]})
    table = put(tmp_path / "a.csv", csv("method,study,trial,lr,val_loss,test_loss", rows[::-1]))
    path, column = (table, "study") if in_a_table else (tmp_path / "runs", "folder2")
    report = advised(path, "--metric", "test_loss")["--search"]
    (c,) = report["comparisons"]
    assert sorted(c["baseline_scores"]) == sorted(FINAL["baseline"])
    assert sorted(c["idea_scores"]) == pytest.approx(sorted(np.add(FINAL["idea"], 0.05)))
    assert c["effect"] == "hurts" and "searches of 3 trials" in report["summary"]
    assert audit(put(tmp_path / "report.json", report)).warnings == []
    with pytest.raises(HoldsupError, match="Give --tune-on val_loss"):
        compare(path, metric="test_loss", search=column)


@pytest.mark.parametrize(
    ("cell", "state", "effect"),
    [
        ("", "", "inconclusive"),
        ("0.1", "crashed", "inconclusive"),
        ("", "FAILED", "inconclusive"),
        ("", "running", "helps"),
        ("0.9", "preempted", "helps"),
    ],
)
def test_a_win_must_survive_the_ideas_lost_runs(tmp_path, cell, state, effect):
    rows = [*((*run, "") for run in each_run()), ("baseline", 9, 0.5, ""), ("idea", 9, cell, state)]
    path = put(tmp_path / "a.csv", csv("method,seed,loss,state", rows))
    report = compare(path)
    assert (report.comparisons[0].effect, audit(report).comparisons[0].effect) == (effect, effect)
    swapped = compare(path, baseline="idea").comparisons[0]
    assert swapped.effect == effect.replace("helps", "hurts")
    if effect == "inconclusive":
        assert "--ignore-lost" in report.next_step
        excused = compare(path, ignore_lost=True)
        assert (
            excused.comparisons[0].effect == "helps" and "leaves out 1 lost run" in excused.summary
        )


def test_runs_that_both_arms_lost_alike_leave_a_win(tmp_path):
    rows = [*each_run(), ("baseline", 8, ""), ("idea", 9, "")]
    (c,) = compare(put(tmp_path / "a.csv", csv("method,seed,loss", rows))).comparisons
    assert (c.effect, c.lost) == ("helps", (1, 1))


@pytest.mark.parametrize("layout", [lightning, with_source, sacred, mlflow])
@pytest.mark.parametrize("kept", [0, 2])
def test_a_log_that_was_cut_short_is_a_lost_run(tmp_path, layout, kept):
    curves = {(arm, seed): points(x) for arm, seed, x in each_run()}
    curves["idea", 7] = points(0.5)[: kept or 1]
    (root,) = layout(tmp_path, curves)
    for file in root.rglob("*") if not kept else ():
        if (
            file.is_file()
            and "0.8" in (text := file.read_text())
            and "0.7" not in text
            and "300 " not in text.replace("/300", "")
        ):
            put(
                file,
                {}
                if file.suffix == ".json"
                else "".join(x for x in text.splitlines(True) if "0.8" not in x),
            )
    report = compare(root, metric="val_loss")
    assert (scores(report), report.comparisons[0].limited_by) == (FINAL, "lost")


def test_sacred_and_mlflow_say_which_runs_failed(tmp_path):
    curves = {(arm, seed): points(x) for arm, seed, x in [*each_run(), ("baseline", 7, 9)]}
    put(sacred(tmp_path / "s", curves)[0] / "807" / "run.json", {"status": "FAILED"})
    put(mlflow(tmp_path / "m", curves)[0] / "1" / f"{807:032x}" / "meta.yaml", "status: 4")
    for name in "sm":
        report = compare(tmp_path / name, metric="val_loss")
        assert (scores(report), report.comparisons[0].lost) == (FINAL, (1, 0))


def test_runs_that_stop_early_meet_at_the_first_ones_end(tmp_path):
    stops = dict(zip(((a, s) for a, s, _ in each_run()), range(5, 29, 2), strict=True))
    curves = {key: [(step, 1 / step) for step in range(1, stop + 1)] for key, stop in stops.items()}
    paths = lightning(tmp_path, curves)
    assert scores(compare(*paths, metric="val_loss")) == {arm: [0.2] * 6 for arm in ARMS}
    assert scores(compare(*paths, metric="val_loss", at="last"))["idea"][0] == 1 / 17


def test_curves_of_unequal_length_without_steps_are_not_cut(tmp_path):
    for arm, seed, x in each_run():
        put(tmp_path / arm / f"seed{seed}.json", {"loss": [*[2, 1][: len(arm) // 4], x]})
    assert advised(tmp_path)["--at"]["comparisons"][0]["baseline_scores"] == FINAL["baseline"]


def test_several_runs_in_one_log(tmp_path):
    for arm in ARMS:
        put(tmp_path / f"{arm}.txt", "".join(printed(points(x)) for x in FINAL[arm]))
    for paths in [tmp_path], sorted(tmp_path.iterdir()):
        report = compare(*paths, metric="val_loss")
        assert scores(report) == FINAL
    truth = stats.ttest_ind(*FINAL.values(), equal_var=False)
    assert report.comparisons[0].p_value == pytest.approx(truth.pvalue)


def test_steps_that_start_anew_while_the_loss_falls_on_are_one_run(tmp_path):
    for arm in ARMS:
        put(tmp_path / f"{arm}.log", printed((k % 3, 1 / (k + 1) + len(arm)) for k in range(18)))
    assert compare(tmp_path, metric="val_loss").comparisons[0].n_idea == 1


@pytest.mark.parametrize(
    "name", ["{arm}/{task}.csv", "{arm}/{task}/seed_{seed}/log.csv", "{task}/{arm}/seed{seed}.csv"]
)
def test_paths_name_tasks(tmp_path, name):
    for task, scale in ("hop", 1), ("walk", 2):
        for arm, seed, x in each_run():
            path = tmp_path / name.format(arm=arm, task=task, seed=seed)
            before = path.read_text() if path.exists() else ""
            put(path, before + csv("step,loss,seed", ((t, scale * y, seed) for t, y in points(x))))
    found = {c.task: (c.paired, c.idea_scores) for c in compare(tmp_path).comparisons}
    assert found == {"hop": (True, FINAL["idea"]), "walk": (True, [2 * x for x in FINAL["idea"]])}


def test_tasks_in_names_are_not_pooled(tmp_path):
    for arm, counts in ("baseline", (1, 5)), ("idea", (3, 1)):
        for task, count, level in zip(("news", "poems"), counts, (1, 2), strict=True):
            for run in range(count):
                put(
                    tmp_path / arm / f"info_{task}_{run}.json",
                    {"loss": level + (arm == "idea") / 4},
                )
    found = {c.task: c.delta for c in compare(tmp_path).comparisons}
    assert found == {"info_news": 0.25, "info_poems": 0.25}


def test_two_files_of_one_run_are_never_two_runs(tmp_path):
    for arm, study, x in each_run():
        folder = tmp_path / arm / f"study_{study}" / "trial_1"
        put(folder / "eval_scores.csv", csv("step,loss", points(x)))
        put(folder / "all_scores.csv", csv("step,loss", [*points(x), (310, x - 1e-4)]))
        put(folder / "flags.json", {"workers": 4})
    with pytest.raises(HoldsupError, match=r"eval_scores\.csv:loss"):
        compare(tmp_path, metric="loss")
    report = compare(tmp_path, metric="eval_scores.csv:loss")
    assert (scores(report), report.comparisons[0].lost) == (FINAL, (0, 0))


def test_the_runs_without_a_flag_are_the_other_arm(tmp_path):
    for index, (arm, seed, x) in enumerate(each_run()):
        put(tmp_path / f"trial_{index}" / "result.json", {"loss": x})
        put(
            tmp_path / f"trial_{index}" / "params.json",
            {"seed": seed} | ({"ema": True} if arm == "idea" else {}),
        )
    for column in None, "ema":
        report = compare(tmp_path, metric="loss", arm_column=column)
        assert (scores(report), report.title) == (FINAL, "ema against no ema")


def test_means_and_spreads_by_task_under_a_header_with_a_blank(tmp_path):
    rows = (
        (f"t{k}", f"{i}(0.3)", f"{b}(0.9)")
        for k, (b, i) in enumerate(zip(*FINAL.values(), strict=True))
    )
    report = compare(put(tmp_path / "a.csv", csv(",idea,baseline", rows)), metric="loss")
    assert (scores(report), report.comparisons[0].over_tasks) == (FINAL, True)


def test_one_history_is_a_single_run_and_no_search(tmp_path):
    history = [{"step": k, "learning_rate": 1 / k, "loss": 1 / k} for k in range(1, 7)]
    with pytest.raises(HoldsupError, match="a single run"):
        compare(put(tmp_path / "trainer_state.json", {"log_history": history}), metric="loss")


@pytest.mark.parametrize(("wins", "tasks"), [(4, 4), (9, 10), (30, 50)])
def test_ranks_get_the_sign_test_and_its_interval(wins, tasks):
    scales = 10.0 ** np.arange(tasks)
    idea = scales * np.where(np.arange(tasks) < wins, 0.9, 1.1)
    report = compare(
        {"task": [*map(str, range(tasks))], "baseline": scales, "idea": idea}, metric="loss"
    )
    (c,), truth = report.comparisons, stats.binomtest(tasks - wins, tasks)
    assert (c.test, c.p_value) == ("sign", pytest.approx(truth.pvalue))
    assert c.interval == pytest.approx(2 * np.array(truth.proportion_ci()) - 1)
    assert "follow from its numbers" in audit(report).summary


def test_a_few_equal_gaps_have_no_interval():
    (c,) = compare([3, 1, 5, 4], [2, 0, 4, 3], metric="loss", paired=True).comparisons
    assert (c.delta, c.interval, c.effect) == (-1, None, "inconclusive")


@pytest.mark.parametrize("paired", [True, False])
def test_rare_large_losses_seldom_make_a_win(paired):
    """Without the allowance for skew, about 30 of these would win."""
    random, wins = np.random.default_rng(0), 0
    for _ in range(300):
        baseline = random.normal(0, 0.3, 8)
        idea = paired * baseline + random.exponential(size=8) - 1
        report = compare(baseline, idea, metric="loss", paired=paired, rows="runs")
        wins += report.comparisons[0].effect == "helps"
    assert wins <= 15


def judged(paths, **options):
    (c,) = compare(*paths, metric="val_loss", **options).comparisons
    return c


@pytest.mark.parametrize(
    "name", ["{arm}/3f{seed}c-9e{seed}a.txt", "{arm}/brisk-{letter}/train.log"]
)
def test_a_run_that_crashed_before_its_first_score_is_lost(tmp_path, name):
    for arm, seed, x in [*each_run(), ("idea", 6, None)]:
        text = printed(points(x - 0.1 * (arm == "idea"))) if x else "Traceback"
        put(tmp_path / name.format(arm=arm, seed=seed, letter=arm[0] + "abcdefg"[seed]), text)
    assert (judged([tmp_path]).lost, judged([tmp_path]).limited_by) == ((0, 1), "lost")


def test_an_arm_whose_scores_give_way_to_blanks_or_tracebacks_sets_no_common_step(tmp_path):
    curves = {(arm, seed): points(x) for arm, seed, x in each_run()}
    for seed in range(1, 6):
        curves["idea", seed][2:] = [(200, ""), (300, "")]
    assert judged(long_table(tmp_path, curves)).lost == (0, 5)
    assert judged(lightning(tmp_path, curves)).lost == (0, 5)
    for (arm, seed), curve in curves.items():  # A traceback after the last step does no harm.
        text = printed(x for x in curve if x[1]) + "Traceback (most recent call last):\nError"
        put(tmp_path / "plain" / arm / f"seed{seed}.log", text)
    assert judged([tmp_path / "plain"]).lost == (0, 5)


def test_lines_that_only_look_like_source_are_kept(tmp_path):
    for arm, seed, x in each_run():
        text = "".join(f"[12:00] val_loss={y}\nclass 0: acc 0.9\n" for _, y in points(x))
        put(tmp_path / arm / f"seed{seed}.log", "import os\nval_loss = 0\n" * (seed % 2) + text)
    assert scores(compare(tmp_path, metric="val_loss")) == FINAL


def test_a_short_stray_arm_changes_no_other_verdict(tmp_path):
    curves = {(arm, seed): points(x) for arm, seed, x in each_run()} | {("smoke", 0): points(1)[:2]}
    idea, smoke = compare(*long_table(tmp_path, curves), metric="val_loss").comparisons
    assert (idea.idea_scores, smoke.lost, smoke.effect) == (FINAL["idea"], (0, 1), "inconclusive")


def test_a_lead_over_a_run_in_mid_schedule_must_last_to_its_end(tmp_path):
    curves = {(a, s): points(x) + [(600, 0.3)] * (a == "baseline") for a, s, x in each_run()}
    paths = long_table(tmp_path, curves)
    assert [judged(paths, at=at).effect for at in (None, 300, "last")] == [
        "inconclusive",
        "helps",
        "hurts",
    ]
    assert audit(compare(*paths, metric="val_loss")).comparisons[0].limited_by == "steps"


def test_early_stopping_with_a_cap_loses_no_run(tmp_path):
    curves = {(arm, seed): points(x)[: 2 + seed // 2] for arm, seed, x in each_run()}
    assert judged(long_table(tmp_path, curves)).lost == (0, 0)


def test_final_scores_from_unequal_steps_are_refused(tmp_path):
    rows = [(arm, seed, 8000 // len(arm), x) for arm, seed, x in each_run()]
    assert list(advised(put(tmp_path / "a.csv", csv("method,seed,step,loss", rows)))) == ["--at"]


def test_searches_of_unequal_length(tmp_path):
    def search(lengths, rates):
        rows = [(a, s, r, x + r) for a, s, x in each_run() for r in rates[: lengths.get((a, s), 5)]]
        return [put(tmp_path / "a.csv", csv("method,study,lr,val_loss", rows))]

    c = judged(search({("baseline", 0): 1}, [3, 1, 4, 0, 2]), search="study")
    assert (c.trials, c.lost, c.idea_scores) == (5, (1, 0), FINAL["idea"])
    with pytest.raises(HoldsupError, match="sorted by a setting"):
        judged(search({("idea", 0): 3}, [4, 3, 2, 1, 0]), search="study")


def test_trials_that_tie_in_different_searches_are_no_copies(tmp_path):
    for arm, study, x in each_run():
        for trial, loss in enumerate([0.9, 0.8, x]):
            put(
                tmp_path / arm / f"study_{study}" / f"trial_{trial}" / "log.txt",
                printed(points(loss)),
            )
            put(tmp_path / arm / f"study_{study}" / f"trial_{trial}" / "h.json", {"lr": trial})
    shutil.copytree(tmp_path / "idea" / "study_0", tmp_path / "idea" / "study_9")
    assert scores(compare(tmp_path, metric="val_loss", search="folder2")) == FINAL


def test_a_fold_that_one_arm_lacks_is_left_out_of_both(tmp_path):
    rows = [(a, s, k, x + k // 2) for a, s, x in each_run() for k in range(2 + (a == "baseline"))]
    path = put(tmp_path / "a.csv", csv("method,seed,fold,val_loss", rows))
    assert judged([path], pool="fold").baseline_scores == FINAL["baseline"]


def test_many_examples_without_seeds_are_one_run(tmp_path):
    random = np.random.default_rng(0)
    rows = [(arm, k, random.random()) for arm in ARMS for k in range(30)]
    path = put(tmp_path / "a.csv", csv("model,example_id,loss", rows))
    assert advised(path)["--pool"]["comparisons"][0]["n_idea"] == 1


def test_timings_and_machines_beside_a_run_are_no_settings(tmp_path):
    (root,) = lightning(tmp_path, {(arm, seed): points(x) for arm, seed, x in each_run()})
    for index, folder in enumerate(sorted(root.glob("*/*"))):
        put(folder / "train_results.json", {"steps_per_second": index % 5})
        put(folder / "env.json", {"gpu_type": "ab"[index % 6 // 3], "final_lr": index})
    assert scores(compare(root, metric="val_loss")) == FINAL


def test_a_note_or_a_row_of_units_is_no_lost_run(tmp_path):
    long = csv("method,seed,val_loss", each_run()) + "Measured in May"
    wide = csv(
        "seed,baseline,idea", [("(id)", "", ""), *zip(range(6), *FINAL.values(), strict=True)]
    )
    for text in long, wide:
        assert judged([put(tmp_path / "a.csv", text)]).lost == (0, 0)
