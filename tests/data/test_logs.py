"""TensorBoard logs, as the real writers leave them."""

import json
import math

import pytest
from tensorboard.summary import Writer
from torch.utils.tensorboard import SummaryWriter

from holdsup import HoldsupError, compare
from holdsup._data.logs import finding

FINAL = {"baseline": [2.0, 2.5, 3.0], "ema": [1.0, 1.25, 2.5]}


def write(root, pattern="{arm}/seed_{seed}", log=None):
    for arm, scores in FINAL.items():
        for seed, score in enumerate(scores):
            with SummaryWriter(root / pattern.format(arm=arm, seed=seed)) as writer:
                for step in range(3):
                    writer.add_text("note", "not a scalar", step)
                    (log or SummaryWriter.add_scalar)(writer, "val/loss", score + 2 - step, step)


def assert_right(report, paired=True):
    (c,) = report.comparisons
    assert ({c.baseline: c.baseline_scores, c.idea: c.idea_scores}, c.paired) == (FINAL, paired)


@pytest.mark.parametrize(
    ("pattern", "paired"),
    [
        ("{arm}/seed_{seed}", True),
        ("{arm}-Seed={seed}", True),
        ("seed{seed}/{arm}/version_0", True),
        ("{arm}/version_{seed}", False),
        ("{arm}_{seed}", False),
    ],
)
def test_folder_layouts(tmp_path, pattern, paired):
    write(tmp_path, pattern)
    assert_right(compare(tmp_path), paired)
    assert_right(compare(*tmp_path.iterdir()), paired)


def test_scalars_as_tensors(tmp_path):
    for arm, scores in FINAL.items():
        for seed, score in enumerate(scores):
            for phase, value in (("train", 0.0), ("validation", score)):
                writer = Writer(str(tmp_path / arm / f"seed{seed}" / phase))
                writer.add_scalar("loss", 9.0, step=0)
                writer.add_scalar("loss", value, step=1)
                writer.close()
    with pytest.raises(HoldsupError, match="train/loss, validation/loss"):
        compare(tmp_path)
    assert_right(compare(tmp_path, metric="validation/loss"))


def test_add_scalars_stays_in_its_run(tmp_path):
    write(tmp_path, log=lambda writer, _, x, step: writer.add_scalars("loss", {"val": x}, step))
    assert_right(compare(tmp_path))


@pytest.mark.parametrize("metric", ["eval_loss", "eval/loss"])
def test_trainers_layout_with_the_seed_in_its_arguments(tmp_path, metric):
    for arm, scores in FINAL.items():
        for seed, score in enumerate(scores):
            folder = tmp_path / f"{arm}-{9 - seed}" / "runs" / f"May01_10-00-0{seed}_node7"
            with SummaryWriter(folder) as writer:
                writer.add_text("args", json.dumps({"seed": seed, "output_dir": str(folder)}))
                for tag, value in (("train/epoch", 1), ("train/loss", 9), ("eval/loss", score)):
                    writer.add_scalar(tag, value, 4)
    assert_right(compare(tmp_path, metric=metric))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("config.json", "{ // no JSON"),
        ("hparams.yaml", "a: [1"),
        ("metrics.csv", "val/loss\n1\n2\nx"),
    ],
)
def test_a_file_beside_the_log_cannot_block_it(tmp_path, name, text):
    write(tmp_path)
    (tmp_path / "ema" / "seed_0" / name).write_text(text)
    assert_right(report := compare(tmp_path))
    assert (report.warnings[0].code, name in report.warnings[0].message) == ("unread_files", True)


@pytest.mark.parametrize(("setting", "pool"), [("run_index", None), ("alpha", "alpha")])
def test_runs_without_seeds_need_not_be_a_search(tmp_path, setting, pool):
    write(tmp_path, "{arm}/version_{seed}")
    for folder in tmp_path.glob("*/*"):
        (folder / "hparams.yaml").write_text(f"{setting}: {folder.name[-1]}")
    assert_right(compare(tmp_path, pool=pool), paired=False)


def test_killed_and_diverged_runs(tmp_path):
    write(tmp_path)
    (log,) = (tmp_path / "ema" / "seed_1").iterdir()
    log.write_bytes(log.read_bytes()[:-10])
    with SummaryWriter(tmp_path / "ema" / "seed_2", filename_suffix=".resumed") as writer:
        writer.add_scalar("val/loss", math.nan, 2)
    report = compare(tmp_path)
    (c,) = report.comparisons
    assert (c.idea_scores, c.lost) == ([1.0, None], (0, 1))
    assert [warning.code for warning in report.warnings[:2]] == ["repeated_steps", "missing_runs"]


def test_refusals(tmp_path, monkeypatch):
    with pytest.raises(HoldsupError, match="without logs"):
        compare(tmp_path)
    write(tmp_path)
    with pytest.raises(HoldsupError, match="a single run"):
        compare(tmp_path / "ema" / "seed_0")
    monkeypatch.setattr(finding, "MOST_LOG_BYTES", 100)
    with pytest.raises(HoldsupError, match="too large"):
        compare(tmp_path)
