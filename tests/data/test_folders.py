"""One set of runs, in the folders that training frameworks leave."""

import csv
import json
import math
import shlex
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from holdsup import HoldsupError, audit, compare
from holdsup._cli import main
from holdsup._data.logs import finding

STEPS = [50, 100, 150, 200]
FINAL = {"baseline": [0.55, 0.54, 0.51, 0.5, 0.52, 0.53], "ema": [0.53, 0.51, 0.5, 0.48, 0.51, 0.5]}
# The best is not the last.
CURVES = {
    (arm, seed): [2 + seed / 8, 1.0, x - 0.1 - seed / 64, x]
    for arm, scores in FINAL.items()
    for seed, x in enumerate(scores)
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def trainer(root, arm, seed, points):
    for count, (step, _) in enumerate(points, 1):
        history = [
            e
            for s, x in points[:count]
            for e in ({"loss": 9, "step": s}, {"val_loss": x, "step": s})
        ]
        state = {"global_step": step, "max_steps": 200, "log_history": history}
        put(root / arm / f"seed_{seed}" / f"checkpoint-{step}" / "trainer_state.json", state)
    put(root / arm / f"seed_{seed}" / "all_results.json", {"val_loss": 7})
    put(root / arm / f"seed_{seed}" / "tokenizer.json", "not JSON")


def lightning(root, arm, seed, points, pattern="{arm}/version_{number}"):
    folder = root / pattern.format(arm=arm, number=5 - seed + 6 * (arm == "ema"))
    rows = (f"{s // 100},{s},,{x}\n{s // 100},{s},9," for s, x in points)
    put(folder / "metrics.csv", "epoch,step,train_loss,val_loss\n" + lines(rows))
    tag = "!!python/object/apply:pathlib.PosixPath [data]"
    put(folder / "hparams.yaml", f"variant: {arm}\nseed: {seed}\ndata: {tag}\nout: {folder}\n")


def lightning_in_one_folder(root, arm, seed, points):
    lightning(root, arm, seed, points, "lightning_logs/version_{number}")


def lightning_under_random_names(root, arm, seed, points):
    lightning(root, arm, seed, points, "{arm}-x{number}q")


def timm(root, arm, seed, points):
    folder = root / f"20260501-10{seed}{len(arm)}00-resnet50-224"
    put(folder / "summary.csv", "epoch,val_loss,lr\n" + lines(f"{s},{x},0.1" for s, x in points))
    put(folder / "args.yaml", f"opt: {arm}\nseed: {seed}\nmodel: resnet50\n")


def progress(root, arm, seed, points):
    rows = lines(f"{x},{s},900" for s, x in points)
    put(root / f"{arm}_seed{seed}/progress.csv", "val_loss,time/total_timesteps,time/fps\n" + rows)


def ray(root, arm, seed, points):
    folder = root / "exp" / f"fit_5f2c1_000{len(arm)}{seed}_0_method={arm},seed={seed}_2026-05-01"
    config = {"method": arm, "seed": seed}
    records = ({"val_loss": x, "training_iteration": s, "config": config} for s, x in points)
    put(folder / "result.json", lines(map(json.dumps, records)))
    put(
        folder / "progress.csv",
        "val_loss,training_iteration\n" + lines(f"{x},{s}" for s, x in points),
    )
    put(folder / "params.json", config)


def plain(root, arm, seed, points):
    printed = lines(f"step:{s}/200 val_loss {x} time:{s}ms" for s, x in points)
    put(root / arm / f"seed{seed}.log", f"val_loss_every=50\n{printed}best val_loss:0.1\n")
    put(root / arm / "README.txt", "Notes")


def history(root, arm, seed, points):
    steps, scores = zip(*points, strict=True)
    data = {"seed": seed, "history": {"step": steps, "val_loss": scores}, "best_val_loss": 0.1}
    put(root / f"{arm}_{7 - seed}.json", data)


def hydra(root, arm, seed, points):
    folder = root / "2026-05-01" / "10-00-00" / str(seed + 2 * len(arm))
    put(folder / "my_app.log", lines(f"[INFO] - iter {s}: val_loss: {x}" for s, x in points))
    put(folder / ".hydra" / "config.yaml", f"optimizer:\n  kind: {arm}\nseed: {seed}\n")


def json_lines(root, arm, seed, points):
    records = lines(json.dumps({"_step": s, "val_loss": x}) for s, x in points)
    put(root / arm / f"seed={seed}" / "2026-05-01" / "log.jsonl", records)
    put(root / arm / f"seed={seed}" / "2026-05-01" / "stdout.txt", f"val_loss={points[-1][1]:.3f}")


def checkpoints(root, arm, seed, points):
    for step, x in points:
        put(root / arm / f"seed_{seed}" / f"checkpoint-{step}" / "eval.json", {"val_loss": x})


def a_file_for_each_step(root, arm, seed, points):
    for step, x in points:
        put(root / f"{arm}_seed{seed}_epoch={step // 100}-step={step}.json", {"val_loss": x})


def printed(path, points):
    put(path, lines(f"step {s} | {s / 20} min | val_loss={x}" for s, x in points))


def jobs(root, arm, seed, points):
    printed(root / f"{arm}_seed{seed}_{4400 + 10 * len(arm) + seed}.out", points)


def jobs_in_folders(root, arm, seed, points):
    printed(root / arm / f"seed_{seed}" / f"job_{4400 + seed}.out", points)


def stages(root, arm, seed, points):
    rows = lines(f"{s},{s // 150},{x}" for s, x in points)
    put(root / arm / f"seed_{seed}" / "metrics.csv", f"step,stage,val_loss\n{rows}")


LAYOUTS = [
    checkpoints,
    a_file_for_each_step,
    jobs,
    jobs_in_folders,
    stages,
    trainer,
    lightning,
    lightning_in_one_folder,
    lightning_under_random_names,
    timm,
    progress,
    ray,
    plain,
    history,
    hydra,
    json_lines,
]


def write(root, layout, curves=CURVES):
    for (arm, seed), curve in curves.items():
        layout(root, arm, seed, list(zip(STEPS, curve, strict=False)))
    return root


def scores(report):
    (c,) = report.comparisons
    return {c.baseline: c.baseline_scores, c.idea: c.idea_scores}


def codes(report):
    return [warning.code for warning in report.warnings]


def expected(pick):
    return {arm: [pick(CURVES[arm, seed]) for seed in range(6)] for arm in FINAL}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_run_counts_once_at_the_step_asked_for(tmp_path, layout):
    report = compare(write(tmp_path, layout), metric="val_loss")
    assert (scores(report), report.comparisons[0].p_value, codes(report)) == (FINAL, 2 / 64, [])
    assert report.reading.startswith("12 runs, 6 per arm, each at its last of 4 steps, from ")
    best = compare(tmp_path, metric="val_loss", at="best")
    assert (scores(best), codes(best)) == (expected(min), ["best_on_metric"])
    assert scores(compare(tmp_path, metric="val_loss", at=50)) == expected(lambda curve: curve[0])


@pytest.mark.parametrize(
    ("layout", "pattern"), [(lightning, "*/*/metrics.csv"), (plain, "*/*.log"), (trainer, "*")]
)
def test_a_shell_may_name_the_files(tmp_path, layout, pattern):
    assert scores(compare(*write(tmp_path, layout).glob(pattern), metric="val_loss")) == FINAL


@pytest.mark.parametrize("layout", [ray, trainer])
def test_the_command_gives_the_report_again_and_it_passes_an_audit(tmp_path, layout):
    report = compare(write(tmp_path, layout), metric="VAL_LOSS", at=170)
    assert "each at its last score up to step 170" in report.reading
    again = CliRunner().invoke(main, [*shlex.split(report.command)[1:], "--json"])
    assert json.loads(again.stdout)["comparisons"] == report.model_dump(mode="json")["comparisons"]
    assert audit(report).warnings == []


def test_the_bands_are_each_arms_mean_and_deviation(tmp_path):
    report = compare(write(tmp_path, lightning), metric="val_loss")
    for band, arm in zip(report.bands, FINAL, strict=True):
        curves = np.array([CURVES[arm, seed] for seed in range(6)])
        assert (band.arm, band.steps) == (arm, STEPS)
        assert band.mean == pytest.approx(curves.mean(axis=0))
        assert band.deviation == pytest.approx(curves.std(axis=0, ddof=1))
    assert "Training curves" in report._repr_html_()


def test_thinning_a_long_curve_loses_no_point_that_counts(tmp_path):
    curves = dict(zip(CURVES, np.random.default_rng(0).random((12, 500)), strict=True))
    for (arm, seed), curve in curves.items():
        progress(tmp_path, arm, seed, list(enumerate(curve)))
    for options, pick in (
        ({"at": "best"}, min),
        ({"at": "best", "higher_is_better": True}, max),
        ({"at": 123}, lambda curve: curve[123]),
    ):
        found = scores(compare(tmp_path, metric="val_loss", **options))
        assert found["ema"] == [pick(curves["ema", seed]) for seed in range(6)]
    assert "last of 500 steps" in compare(tmp_path).reading


def test_runs_that_ended_early_or_diverged(tmp_path):
    changed = {("ema", 1): [2.0, 1.5], ("ema", 2): [2.0, math.nan], ("ema", 3): []}
    write(tmp_path, lightning, CURVES | changed)
    common, last, later = (compare(tmp_path, metric="val_loss", at=x) for x in (None, "last", 200))
    assert scores(common)["ema"] == scores(later)["ema"] == [0.53, None, 0.51, 0.5]
    assert scores(last)["ema"] == [0.53, 1.5, None, 0.51, 0.5]
    assert [report.comparisons[0].lost for report in (common, last)] == [(0, 2), (0, 1)]
    assert "2 of 6 of ema. If some stopped early by design" in common.warnings[0].message


def test_trainers_last_checkpoint_may_not_be_its_end(tmp_path):
    write(tmp_path, trainer)
    for folder in tmp_path.glob("*/*/checkpoint-200"):
        shutil.move(folder / "trainer_state.json", folder / "kept")
    assert "step 150 of 200" in compare(tmp_path, metric="val_loss").warnings[0].message
    for state in tmp_path.rglob("kept"):
        shutil.move(state, state.parent.with_name("trainer_state.json"))
    report = compare(tmp_path, metric="val_loss")
    assert (scores(report), codes(report)) == (FINAL, [])


def test_a_resumed_run_counts_with_what_it_wrote_last(tmp_path):
    write(tmp_path, plain)
    plain(tmp_path, "ema", 0, [(50, 2), (100, 0.01), (150, 0.02), (100, 1), (150, 0.7), (200, 0.8)])
    report = compare(tmp_path, metric="val_loss", at="best")
    assert (scores(report)["ema"][0], codes(report)[0]) == (0.7, "repeated_steps")


def test_linked_runs_count_and_none_counts_twice(tmp_path):
    root = write(tmp_path / "runs", lightning)
    for name in ("ema", "baseline/version_2"):
        (root / name).symlink_to(shutil.move(root / name, tmp_path / name[-1]))
    report = compare(root, metric="val_loss")
    assert (scores(report), codes(report)) == (FINAL, [])

    for link, target in (("latest", "version_0"), ("loop", ".."), ("gone", "nowhere")):
        (root / "baseline" / link).symlink_to(target)
    shutil.copytree(root / "baseline/version_1", root / "baseline/version_99")
    report = compare(root, metric="val_loss")
    assert scores(report) == FINAL
    assert codes(report) == ["duplicate_runs", "unread_files", "duplicate_runs"]


def test_other_files_beside_the_runs_are_named_and_not_counted(tmp_path):
    write(tmp_path, lightning)
    put(tmp_path / "sweep.log", "val_loss=0.1")
    put(tmp_path / "ema" / "summary.csv", "seed,val_loss\n0,1\n1,2")
    report = compare(tmp_path, metric="val_loss")
    assert (scores(report), codes(report)) == (FINAL, ["other_logs"])


def test_arms_that_tie_are_no_copies(tmp_path):
    write(tmp_path, ray, {(arm, seed): CURVES["baseline", seed] for arm, seed in CURVES})
    assert scores(compare(tmp_path)) == dict.fromkeys(FINAL, FINAL["baseline"])


def test_a_failed_trial_of_ray_is_missing(tmp_path):
    put(next(write(tmp_path, ray).glob("exp/*_00030_*")) / "error.txt", "Traceback")
    report = compare(tmp_path)
    assert (scores(report)["ema"], codes(report)[0]) == (FINAL["ema"][1:], "missing_runs")


@pytest.mark.parametrize(("failed_at", "lost"), [("10-00-30", 0), ("10-07-00", 1)])
def test_a_trial_of_ray_that_recovered_counts(failed_at, lost, tmp_path):
    trial = next(write(tmp_path, ray).glob("exp/*_00030_*"))
    records = [*map(json.loads, (trial / "result.json").read_text().splitlines())]
    records.insert(0, records[0])  # it began again from the start
    dated = ({**record, "date": f"2026-05-01_10-0{k}-00"} for k, record in enumerate(records))
    put(trial / "result.json", lines(map(json.dumps, dated)))
    put(trial / "error.txt", f"Failure # 1 (occurred at 2026-05-01_{failed_at})\nTraceback")
    assert scores(compare(tmp_path))["ema"] == FINAL["ema"][lost:]


def test_folders_may_name_tasks(tmp_path):
    for task in ("cifar", "mnist"):
        write(tmp_path / task, plain)
    report = compare(tmp_path, metric="val_loss", by="folder1", arm_column="folder2")
    assert {c.task: c.idea_scores for c in report.comparisons} == dict.fromkeys(
        ("cifar", "mnist"), FINAL["ema"]
    )


def test_folders_that_are_trials_of_one_search_get_no_verdict(tmp_path):
    for (arm, seed), curve in CURVES.items():
        put(tmp_path / arm / f"lr_0.0{seed + 1}" / "train.log", f"loss={curve[-1]}")
    report = compare(tmp_path)
    assert scores(report) == {arm: [min(values)] for arm, values in FINAL.items()}
    assert "search over config.lr" in report.reading and "holdsup script" in report.next_step


def test_the_monitors_of_one_run_are_one_curve(tmp_path):
    returns = np.random.default_rng(0).integers(500, size=(2, 150))
    for arm, episodes in zip(FINAL, returns, strict=True):
        for env in range(2):  # the second starts later, and they take turns
            rows = lines(f"{r},10,{t - env}" for t, r in enumerate(episodes, 1) if t % 2 == env)
            head = json.dumps({"t_start": 1e9 + env, "env_id": "Pole"})
            put(tmp_path / arm / f"{env}.monitor.csv", f"#{head}\nr,l,t\n{rows}")
    (c,) = compare(tmp_path).comparisons
    assert c.baseline_scores + c.idea_scores == pytest.approx(returns[:, -100:].mean(axis=1))
    assert (c.higher_is_better, c.effect, c.limited_by) == (True, "inconclusive", "runs")
    assert scores(compare(tmp_path, metric="r"))["ema"] == [returns[1, -1]]


def test_a_list_in_a_folder_is_a_curve_unless_it_is_said_to_be_runs(tmp_path):
    for arm, values in FINAL.items():
        put(tmp_path / f"{arm}.json", {"model": arm, "val_losses": values})
    assert scores(compare(tmp_path)) == {arm: values[-1:] for arm, values in FINAL.items()}
    assert scores(compare(tmp_path, rows="runs")) == FINAL


@pytest.mark.parametrize(
    "name", ["checkpoint-{}/eval_results.json", "step_{}/metrics.json", "checkpoint-{}/x/log.json"]
)
def test_the_checkpoints_of_one_run_are_its_steps(tmp_path, name):
    for (arm, i), curve in CURVES.items():
        put(tmp_path / arm / name.format(400 * (i + 1)), {"loss": curve[-1]})
    assert scores(compare(tmp_path)) == {arm: values[-1:] for arm, values in FINAL.items()}
    assert scores(compare(tmp_path, at=800)) == {arm: values[1:2] for arm, values in FINAL.items()}
    assert compare(tmp_path, rows="runs").comparisons[0].n_idea == 6


def test_a_number_of_steps_or_a_rank_may_name_an_arm(tmp_path):
    for name in ("step_{}/seed{}.log", "rank_{}/seed{}.log", "lora_{}_seed{}.log"):
        for (arm, seed), curve in CURVES.items():
            put(tmp_path / name[0] / name.format(int(arm == "ema"), seed), f"loss={curve[-1]}")
        report = compare(tmp_path / name[0], baseline=f"{name[:4]}_0")
        assert [*scores(report).values()] == [*FINAL.values()]


@pytest.mark.parametrize("name", ["rank{}.log", "log_rank{}.txt"])
def test_the_processes_of_one_run_count_once(tmp_path, name):
    for (arm, seed), curve in CURVES.items():
        for rank in range(3):
            put(tmp_path / arm / f"seed_{seed}" / name.format(rank), f"loss={curve[-1] + rank}")
    report = compare(tmp_path)
    assert (scores(report), codes(report)) == (FINAL, ["other_logs"])
    alone = compare(*tmp_path.glob("*/seed_0"))
    assert scores(alone) == {arm: values[:1] for arm, values in FINAL.items()}


@pytest.mark.parametrize(
    ("pattern", "are_tasks"),
    [
        ("{arm}/data{letter}", True),
        ("{arm}/width_{size}", True),
        ("{arm}_{size}", True),
        ("{arm}/4{seed}", False),
        ("{arm}_s{seed}", False),
        ("{arm}/run{seed}/tb", False),
    ],
)
def test_names_that_are_no_counters_are_tasks(tmp_path, pattern, are_tasks):
    for (arm, seed), curve in CURVES.items():
        name = pattern.format(arm=arm, seed=seed, letter="abcdef"[seed], size=100 + 2**seed)
        put(tmp_path / name / "train.log", f"loss={curve[-1]}")
    report = compare(tmp_path)
    assert (scores(report), report.comparisons[0].over_tasks) == (FINAL, are_tasks)
    assert not compare(tmp_path, rows="runs").comparisons[0].over_tasks


@pytest.mark.parametrize("other", ["train.csv", "eval_results.csv", "metrics.csv"])
def test_files_of_one_run_that_differ_are_not_chosen_from_in_silence(tmp_path, other):
    for (arm, seed), curve in CURVES.items():
        put(tmp_path / arm / f"seed_{seed}" / other, "step,loss\n1,9\n2,8")
        put(tmp_path / arm / f"seed_{seed}" / "val.csv", f"step,loss\n1,{curve[-1]}")
    if other == "metrics.csv":
        assert "--metric val.csv:loss" in compare(tmp_path).warnings[0].message
    else:
        with pytest.raises(HoldsupError, match=f"--metric with: {other}:loss, val.csv:loss"):
            compare(tmp_path)
    report = compare(tmp_path, metric="val.csv:loss")
    assert (scores(report), codes(report)) == (FINAL, [])
    assert "val.csv:loss" in report.command


@pytest.mark.parametrize(
    ("header", "row"),
    [("epoch", "{stop}"), ("id,step", "r{i},1000"), ("Run Number,epoch", "{i},100")],
)
def test_a_file_for_each_arm_may_have_a_frameworks_name(tmp_path, header, row):
    for arm, values in FINAL.items():
        stops = enumerate([31, 17, 44, 23, 50, 12])
        rows = lines(f"{row.format(i=i, stop=stop + len(arm))},{values[i]}" for i, stop in stops)
        put(tmp_path / arm / "metrics.csv", f"{header},loss\n{rows}")
    files = sorted(tmp_path.glob("*/*"))
    for column in (None, "file"):
        assert scores(compare(*files, metric="loss", arm_column=column)) == FINAL
    assert scores(compare(tmp_path, metric="loss", rows="runs")) == FINAL


def test_lists_of_one_file_that_differ_are_not_chosen_from(tmp_path):
    for (arm, seed), curve in CURVES.items():
        data = {"val": [{"loss": x} for x in curve], "train": [{"loss": 9}]}
        put(tmp_path / f"{arm}_seed{seed}.json", data)
    with pytest.raises(HoldsupError, match=r"val\.loss, train\.loss"):
        compare(tmp_path, metric="loss")
    assert scores(compare(tmp_path, metric="val.loss")) == FINAL


def test_steps_may_start_anew_in_each_epoch(tmp_path):
    for (arm, seed), curve in CURVES.items():
        rows = (f"epoch {i // 2} step {i % 2} loss={x}" for i, x in enumerate(curve[::-1]))
        put(tmp_path / arm / f"seed{seed}.log", lines(rows))
    report = compare(tmp_path, at="best")
    assert (scores(report), codes(report)) == (expected(min), ["best_on_metric"])


def test_a_run_that_was_resumed_in_another_folder_counts_once(tmp_path):
    write(tmp_path, lightning)
    points = list(zip(STEPS, CURVES["ema", 0], strict=True))
    lightning(tmp_path, "ema", 0, [*points[:2], (150, 0.01)])
    lightning(tmp_path, "ema", 0, points[2:], "ema/version_20")
    report = compare(tmp_path, metric="val_loss", at="best")
    assert (scores(report), codes(report)[1]) == (expected(min), "resumed_runs")
    assert compare(tmp_path, metric="val_loss", paired=False).comparisons[0].n_idea == 6


def test_a_run_that_crashed_is_missing(tmp_path):
    crash = 'val_loss=3\nTraceback (most recent call last):\n    print(f"val_loss={x}")'
    put(write(tmp_path, plain) / "ema" / "seed0.log", crash)
    report = compare(tmp_path, metric="val_loss")
    assert (scores(report)["ema"], codes(report)[0]) == (FINAL["ema"][1:], "missing_runs")


def test_a_history_of_several_splits_is_read_by_split(tmp_path):
    for (arm, seed), curve in CURVES.items():
        rows = lines(f"{i},train,9\n{i},val,{x}" for i, x in enumerate(curve))
        put(tmp_path / arm / f"seed_{seed}" / "log.csv", f"epoch,split,loss\n{rows}")
    with pytest.raises(HoldsupError, match=r"give --by config\.split"):
        compare(tmp_path, metric="loss")
    found = {
        c.task: c.idea_scores for c in compare(tmp_path, metric="loss", by="split").comparisons
    }
    assert found == {"train": [9] * 6, "val": FINAL["ema"]}


def test_logs_without_scores_say_how_to_write_them(tmp_path):
    for arm in FINAL:
        put(tmp_path / f"{arm}_seed0.json", {"loss": [[1, 0.5], [2, 0.4]]})
    with pytest.raises(HoldsupError, match="no other scores"):
        compare(tmp_path, metric="loss")


def chart(path, curves, spread=0):
    runs = [f"{arm}-seed{seed}" for arm, seed in curves]
    names = [
        f"{r} - {m}{end}"
        for r in runs
        for m in ("_step", "val/loss")
        for end in ("", "__MIN", "__MAX")
    ]
    with path.open("w", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_ALL)
        table.writerow(["trainer/global_step", *names])
        for i, step in enumerate(STEPS):
            cells = ((i, i, i, c[i], c[i] - spread, c[i] + spread) for c in curves.values())
            table.writerow([step, *(cell for six in cells for cell in six)])
        table.writerow([250] + [""] * len(names))
    return path


def test_a_chart_of_wandb(tmp_path):
    report = compare(chart(tmp_path / "c.csv", CURVES))
    assert (scores(report), codes(report)) == (FINAL, [])
    groups = compare(chart(tmp_path / "c.csv", {(a, 0): CURVES[a, 0] for a in FINAL}, 0.1))
    assert (groups.comparisons[0].n_idea, codes(groups)) == (1, ["averaged_lines", "too_few_runs"])


def test_lm_eval_is_paired_over_its_tasks_and_not_its_groups(tmp_path):
    for arm, values in FINAL.items():
        results = {
            f"t{i}": {"alias": " - t", "acc,none": x, "acc_stderr,none": 0.01}
            for i, x in enumerate(values)
        }
        results |= {"all": {"acc,none": 0.9}, "wikitext": {"word_perplexity,none": 20}}
        data = {"results": results, "group_subtasks": {"all": ["t0", "t1"], "t2": []}}
        put(tmp_path / arm / "org__model" / "results_2026-05-01T10-00-00.1.json", data)
    report = compare(tmp_path, metric="acc")
    (c,) = report.comparisons
    assert (scores(report), c.over_tasks, c.effect) == (FINAL, True, "hurts")
    assert codes(report) == ["missing_tasks"]
    assert scores(compare(tmp_path, metric="acc,none")) == FINAL


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {"metric": "val_los"}, "Did you mean 'val_loss'"),
        ({}, {"metric": None}, "--metric with: train_loss, val_loss"),
        ({}, {"at": 201}, "from 50 to 200"),
        ({}, {"at": "first"}, "last, best or a step"),
        ({"ema/version_6/metrics.csv": "step,val_loss\n1,1\n2,2\n3,x"}, {}, "version_6.*row 4"),
        (
            {"ema/version_6/hparams.yaml": "seed: 0\nvariant: ema"},
            {},
            "seed 0 more than once.*version_6",
        ),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, files, options, message):
    write(tmp_path, lightning)
    for name, text in files.items():
        put(tmp_path / name, text)
    with pytest.raises(HoldsupError, match=message):
        compare(tmp_path, **{"metric": "val_loss"} | options)


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_RUNS", "MOST_LOG_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(finding, limit, 11)
    with pytest.raises(HoldsupError, match="too large"):
        compare(write(tmp_path, plain), metric="val_loss")
