"""The folders of two experiment trackers: Sacred's file observer, and MLflow's file store."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from holdsup._data.logs.configs import read_settings
from holdsup._data.logs.histories import curves_in
from holdsup._data.logs.labels import arm_of
from holdsup._data.logs.log import Format, Log
from holdsup._data.names import split_seed
from holdsup._data.runs import Curve
from holdsup._data.tables.files import read_json, read_text
from holdsup._errors import HoldsupError

_MLFLOW_STATES = {"1": "running", "2": "scheduled", "4": "failed", "5": "killed"}
_RUN_ID = re.compile("[0-9a-f]{32}")


def _sacred_run(file: Path) -> Path | None:
    is_known = file.name in ("run.json", "metrics.json", "info.json")
    has_both = is_known and all(file.with_name(x).exists() for x in ("run.json", "config.json"))
    return file.parent if has_both else None


def _read_sacred(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    """`log_scalar` writes to metrics.json. Some programs keep lists in info.json instead."""
    documents = {file.name: read_json(file) for file in files}
    about, logged, info = (
        data if isinstance(data := documents.get(f"{name}.json"), Mapping) else {}
        for name in ("run", "metrics", "info")
    )
    curves = dict(curves_in({"result": about.get("result"), **info}, run))
    for name in curves.keys() & {name.removesuffix("_T") for name in info if name.endswith("_T")}:
        curves[name] = curves_in({name: info[name], "step": info[f"{name}_T"]}, run)[name]
    for name, each in logged.items():
        if values := curves_in(each, run).get("values"):
            curves[name] = values
    return [Log(curves, state=str(about.get("status", "")))]


def _mlflow_run(file: Path) -> Path | None:
    is_run = file.name == "meta.yaml" and _RUN_ID.fullmatch(file.parent.name)
    return file.parent if is_run and "lifecycle_stage: deleted" not in read_text(file) else None


def _read_mlflow(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    about, experiment = read_settings(files[0]), run.parent / "meta.yaml"
    title = str(about.get("run_name", ""))
    config = {"group": arm_of(title), "seed": split_seed(title)[1]}
    config |= {name: read_text(file) for name, file in _files_in(run / "params").items()}
    if experiment.exists():
        config["experiment"] = str(read_settings(experiment).get("name"))
    curves = {name: partial(_points, file) for name, file in _files_in(run / "metrics").items()}
    return [Log(curves, config, state=_MLFLOW_STATES.get(str(about.get("status")), ""))]


def _files_in(folder: Path) -> dict[str, Path]:
    """A name such as "val/loss" is kept as a file in a folder."""
    return {x.relative_to(folder).as_posix(): x for x in sorted(folder.rglob("*")) if x.is_file()}


def _points(file: Path) -> Curve:
    """Each line has a time, a value and a step. A program that gives no steps gets 0 for each."""
    try:
        rows = [line.split()[1:3] for line in read_text(file).splitlines() if line.strip()]
        values, steps = np.array(rows, dtype=float).reshape(len(rows), 2).T
    except ValueError:
        raise HoldsupError(f"{file} is not a metric as MLflow writes it.") from None
    return Curve.of(values, *([steps] if steps.any() else []))


SACRED = Format("Sacred's runs", _sacred_run, _read_sacred)
MLFLOW = Format("MLflow's runs", _mlflow_run, _read_mlflow)
