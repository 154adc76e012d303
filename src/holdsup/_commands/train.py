"""`train`: one trained model, at the setting that a study chose."""

from __future__ import annotations

import ast
import gzip
import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from holdsup._api.knob import Value
from holdsup._errors import HoldsupError, require_extra
from holdsup._files import reading
from holdsup._options.ideas import RunOptions
from holdsup._protocol.facts import is_program
from holdsup._report import Report, by_role
from holdsup._runtime.preflight import setup_of
from holdsup._sources.references import InFile
from holdsup._text import words_of
from holdsup._tracks import TRACKS

if TYPE_CHECKING:
    from torch import nn

    from holdsup._options.ideas import IdeaLike, TrackLike
    from holdsup._worker.loaded import LoadedArm, LoadedStudy


def train(
    idea: IdeaLike,
    *,
    track: TrackLike | None = None,
    setting: Report | str | Path | Mapping[str, Value] | None = None,
    seed: int | None = None,
    model: str | None = None,
    steps: int | None = None,
    size: int | None = None,
    target: str | None = None,
    task: str | None = None,
    device: str = "cpu",
) -> nn.Module:
    """Train `idea` once, in this process and as a study does. Returns the model in eval mode.

    `setting` is a report, the path of its JSON, or a dict such as `report.arms[1].knobs`. A report
    also supplies the track, the model, the steps and the size. Knobs that a dict lacks keep their
    defaults, which means torch's betas, no warm-up and no clipping.

    `seed` is the run's own, as in `report.comparisons[0].seeds`, and defaults to the first of
    those. `size` is as under `--scale`. The other arguments are the flags of `holdsup run`.

    On the same device, the model has the report's score for that seed, up to rounding. It expects
    inputs as the track prepares them: a table's columns must be encoded and standardised.

    Save its `state_dict()`. To pickle a whole model that has layers from the idea's file, import
    the idea's class and pass that, as pickle cannot find classes that were loaded from a path.

    >>> model = holdsup.train("baseline", track="tabular", setting={"lr": 0.02}, steps=20)
    >>> model(torch.zeros(5, 10)).shape
    torch.Size([5, 1])
    """
    require_extra("torch", "torch")
    from holdsup._worker.loaded import LoadedStudy
    from holdsup._worker.one_model import trained_model

    if seed is not None and not (isinstance(seed, int) and seed >= 0):
        raise HoldsupError(f"seed must be a whole number from 0 up, not {seed!r}.")
    report = None if setting is None or isinstance(setting, Mapping) else _study(setting)
    given = {"track": track, "model": model, "steps": steps, "target": target, "task": task}
    chosen = _choices_of(report, track) if report else {}
    chosen |= {name: x for name, x in (given | {"size": size}).items() if x is not None}
    size, options = chosen.pop("size", None), RunOptions(idea, device=device, **chosen)
    setup = setup_of(options, size)
    if report and report.design and options.track is None:  # It may be the idea's own track.
        wanted = report.design.track
        if LoadedStudy(replace(setup, model=None, size=None)).track_name != wanted:
            raise HoldsupError(f"The report names no file for its track. Pass {wanted} as track=.")
    loaded = LoadedStudy(setup)
    knobs = setting if isinstance(setting, Mapping) else {}
    if report:
        _check_version(report, loaded)
        knobs = _setting_in(report, loaded.idea)
    first_seed = options.rules().evaluation_seeds[0]
    return trained_model(loaded, knobs, first_seed if seed is None else seed)


def _study(given: object) -> Report:
    if isinstance(given, str | Path):
        try:
            with reading(path := Path(given).expanduser()):
                opener = gzip.open if path.suffix == ".gz" else open  # as a card packs a large one
                with opener(path, "rt", encoding="utf-8-sig") as file:
                    given = Report.model_validate_json(file.read())
        except (ValidationError, EOFError):
            raise HoldsupError(f"{given} is not a report from `holdsup run --json`.") from None
    if not isinstance(given, Report):
        raise HoldsupError(
            f"setting must be a report, its path or a dict of knobs, not {type(given).__name__}."
        )
    if given.studies:
        raise HoldsupError("This report holds several studies. Pass one of `report.studies`.")
    if is_program(given) or not (given.design and given.comparisons):
        raise HoldsupError(
            "This report has no tuned setting of an idea. Pass that of a finished `holdsup run`."
        )
    return given


def _choices_of(report: Report, track: TrackLike | None) -> dict[str, Any]:
    """The options under which the report's runs were made. Another track has its own model."""
    design = report.design
    assert design
    choices: dict[str, Any] = {"seed": design.seed, "protocol": design.protocol}
    is_built_in = design.track in TRACKS
    if track not in (None, design.track) and (is_built_in or str(track) in TRACKS):
        return choices
    choices |= {"model": design.model, "steps": design.steps, "size": design.size}
    if is_built_in:
        return choices | {"track": design.track}
    # Only the report's command names the file of a user's track.
    flags = _flags_of(report.command or "")
    for name in ("track", "target", "task"):
        values = [value for flag, value in flags if flag == f"--{name}"]
        if len(values) == 1:
            choices[name] = values[0]
    return choices


def _flags_of(command: str) -> list[tuple[str, object]]:
    """The flags and their values. If a class was passed, the command is a call in Python."""
    if not command.startswith("holdsup.run("):
        return list(pairwise(words_of(command)))
    keywords = (node for node in ast.walk(ast.parse(command)) if isinstance(node, ast.keyword))
    return [(f"--{x.arg}", x.value.value) for x in keywords if isinstance(x.value, ast.Constant)]


def _check_version(report: Report, loaded: LoadedStudy) -> None:
    design, version = report.design, loaded.workload.track._version
    if design and design.track == loaded.track_name and design.track_version != version:
        raise HoldsupError(
            f"The report was tuned on version {design.track_version} of {design.track}, and this "
            f"holdsup has version {version}. Run the study again, or pass "
            "setting=report.arms[1].knobs to use the old setting."
        )


def _setting_in(report: Report, arm: LoadedArm) -> Mapping[str, Value]:
    """The report's setting of this arm, which may be its idea or its baseline."""
    arms, judged = by_role(report.arms), report.idea
    assert judged
    file = arm.reference.path if isinstance(arm.reference, InFile) else None
    # Unrelated files often use one class name. The report then names the file too.
    is_other_file = file and ".py:" in judged.name and not judged.name.startswith(f"{file.name}:")
    if arm.name == arms["idea"].name and not is_other_file:
        if file and judged.code not in (None, file.read_text(encoding="utf-8-sig")):
            message = f"{file.name} has changed since the report, whose setting may no longer suit."
            warnings.warn(message, stacklevel=3)
        return arms["idea"].knobs
    if arm.name == arms["baseline"].name:
        return arms["baseline"].knobs
    raise HoldsupError(
        f"The report is about {judged.name}, which is another idea than this {arm.name}. "
        "To use its setting anyway, pass setting=report.arms[1].knobs."
    )
