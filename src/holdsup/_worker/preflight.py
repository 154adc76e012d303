"""The preflight: run stage 1 and rehearse every arm, so that mistakes show before any tuning."""

import inspect
import platform
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import torch

from holdsup._api.idea import BadReturn, Idea, declared_knobs, fresh, overrides
from holdsup._api.knob import Knob, learning_rate
from holdsup._api.track import Track
from holdsup._data.encoding import EncodedTable, Note
from holdsup._errors import HoldsupError
from holdsup._protocol.trial import ArmSpec, Outcome, Trial
from holdsup._sources.files import DataFile, files_read
from holdsup._sources.references import InFile, Installed
from holdsup._worker import loading
from holdsup._worker.blame import blaming
from holdsup._worker.engines import train_trials
from holdsup._worker.fingerprints import arm_fingerprint, track_fingerprint
from holdsup._worker.loaded import LoadedArm, LoadedStudy, software
from holdsup._worker.loop import train_one
from holdsup._worker.messages import ArmFacts, Preflight, PreflightOptions, Stacking, TrackFacts
from holdsup._worker.stacked import Unstackable
from holdsup._worker.stacked.probe import stacking_for
from holdsup._worker.state import TrainConfig, TrainState, listed_checks
from holdsup._worker.streams import seed_globals
from holdsup._worker.workload import Workload, share_tensors

_REHEARSAL_STEPS = 3
_REHEARSAL_SEED = 2**31 - 1  # belongs to no study


def run_preflight(loaded: LoadedStudy, options: PreflightOptions) -> Preflight:
    idea = loaded.idea
    with files_read() as read_by_track, blaming(loaded.track_name):
        notes = list(_track_notes(loaded))
    track = _track_facts(loaded, _kept(loaded, read_by_track | loaded.read_by_track, options))
    with files_read() as read_by_arms, loading.leaving_others_alone(idea.name):
        with blaming(idea.name, idea.idea):
            about = _about(idea.idea)
            seed_globals(0, "checks", loaded.device)
            checks = listed_checks("toy", fresh(idea.idea, {}).toy())
        for arm in loaded.arms.values():
            with loaded.blaming(arm):
                _check_own_weights(loaded, arm)
        stackings = {key: _stacking(loaded, arm, options) for key, arm in loaded.arms.items()}
        rehearsal = _rehearse(loaded, {key for key, (s, _) in stackings.items() if s}, options)
    files = _kept(loaded, read_by_arms | loaded.read_by_arms, options)

    arms = {}
    for key, arm in loaded.arms.items():
        knobs, signature = _knobs(arm.idea, loaded.workload), overrides(arm.idea, "signature")
        spec = ArmSpec(arm.name, arm.role, knobs, has_signature=signature)
        arms[key] = ArmFacts(spec, arm_fingerprint(loaded, arm, files), *stackings[key])
        if arm.role != "idea" and "lr" not in knobs:
            notes.append(("rate_fixed", f"the learning rate of {arm.name} is fixed, not tuned."))
    return Preflight(
        setup=replace(loaded.setup, track=loaded.track_source, software=software()),
        track=track,
        arms=arms,
        about=about,
        code=_code(loaded, idea),
        checks=checks,
        rehearsal=rehearsal,
        notes=notes,
        versions={"python": platform.python_version(), "torch": str(torch.__version__)},
    )


def _kept(loaded: LoadedStudy, paths: set[str], options: PreflightOptions) -> set[str]:
    paths -= {module.path for module in loaded.setup.snapshot.modules.values()}
    for path in paths:
        loaded.setup.snapshot.files[path] = DataFile.at(path, carry=options.carry_files)
    return paths


def _knobs(idea: Idea, workload: Workload) -> dict[str, Knob]:
    knobs = declared_knobs(type(idea))
    if knobs.get("lr") is vars(Idea)["lr"]:
        knobs["lr"] = learning_rate(workload.track.lr)
    return {name: knob for name, knob in knobs.items() if name not in idea._arguments[1]}


def _default_trial(loaded: LoadedStudy, arm: LoadedArm) -> Trial:
    knobs = {name: knob.default for name, knob in _knobs(arm.idea, loaded.workload).items()}
    return Trial(knobs, _REHEARSAL_SEED, "evaluation")


def _stacking(
    loaded: LoadedStudy, arm: LoadedArm, options: PreflightOptions
) -> tuple[Stacking | None, str | None]:
    if options.engine == "loop":
        return None, None
    try:
        return stacking_for(loaded.workload, arm.idea, _knobs(arm.idea, loaded.workload)), None
    except Unstackable as reason:
        if options.engine == "auto":
            return None, str(reason)
        with loaded.blaming(arm):  # a plain mistake is the better news
            config = TrainConfig(loaded.workload, arm.idea, stop_after=_REHEARSAL_STEPS)
            train_one(config, _default_trial(loaded, arm))
        message = f"{arm.name} cannot be stacked, as {reason}. Use --engine auto or loop."
        raise HoldsupError(message) from None


def _rehearse(loaded: LoadedStudy, stacked: set[str], options: PreflightOptions) -> Outcome:
    """Run each arm for a few steps; a signature needs whole runs. Returns the idea's outcome."""
    signature, baseline = overrides(loaded.idea.idea, "signature"), loaded.baseline
    whole = {"baseline": signature, "idea": signature or options.full_rehearsal}
    outcomes: dict[str, Outcome] = {}
    for key, arm in loaded.arms.items():  # the baseline comes first
        stop_after = None if whole.get(key) else _REHEARSAL_STEPS
        config = TrainConfig(loaded.workload, arm.idea, 1, baseline.idea, stop_after)
        trial = replace(_default_trial(loaded, arm), keep_weights=signature and arm is baseline)
        if key == "idea" and (weights := outcomes["baseline"].weights):
            trial = replace(trial, partner=(_default_trial(loaded, baseline).knobs, weights))
        with loaded.blaming(arm):
            (outcomes[key],) = train_trials(config, [trial], stacked=key in stacked)
    return outcomes["idea"]


def _check_own_weights(loaded: LoadedStudy, arm: LoadedArm) -> None:
    config, trial = TrainConfig(loaded.workload, arm.idea), _default_trial(loaded, arm)
    if share_tensors(TrainState(config, trial).model, TrainState(config, trial).model):
        raise BadReturn(
            "model",
            "returns weights that all trials would share. Build them anew, or deep-copy them.",
        )


def _track_notes(loaded: LoadedStudy) -> Iterator[Note]:
    """Also the first use of the track's data, model and metric."""
    workload, track = loaded.workload, loaded.workload.track
    data, model = (
        workload.splits(_REHEARSAL_SEED),
        workload.base_model(0).to(workload.device).eval(),
    )
    workload.check_repeats()
    with torch.no_grad():
        prediction, y = model(data.test[0][:32].clone()), data.test[1][:32]
        by_row, whole = track.score(prediction, y).float().mean(), track.criterion(prediction, y)
    if type(track).score is Track.score and abs(by_row - whole) > 1e-3 * abs(whole):
        raise HoldsupError(
            f"The criterion of {loaded.track_name} is not a mean over rows, so it cannot serve as "
            "the metric. Define `score(self, prediction, y)`, with one value for each row."
        )
    if isinstance(loaded.track_source, EncodedTable):
        yield from loaded.track_source.notes
    if workload.test_rows is None and _overlap(data.test[0], workload.splits(0).train[0]) > 0.2:
        yield (
            "finite_data_resplit",
            "one seed's test rows are another's training rows. If the data are finite, return "
            "them from `rows`, not `data`: more seeds do not make more data.",
        )


def _overlap(test: torch.Tensor, train: torch.Tensor) -> float:
    seen = {row.tobytes() for row in train.cpu().numpy()}
    rows = test[:200].cpu().numpy()
    return sum(row.tobytes() in seen for row in rows) / len(rows)


def _track_facts(loaded: LoadedStudy, files: Iterable[str]) -> TrackFacts:
    workload = loaded.workload
    track, regression = workload.track, workload.splits(0).train[1].is_floating_point()
    metric = "mse" if regression else "cross-entropy"
    if type(track).score is not Track.score:
        metric = "score"
    elif type(track).criterion is not Track.criterion:
        metric = "loss"
    if track.higher_is_better and metric != "score":
        raise HoldsupError(f"{loaded.track_name} sets higher_is_better, so it must define `score`.")
    return TrackFacts(
        name=loaded.track_name,
        model=workload.model_name,
        fingerprint=track_fingerprint(loaded, files),
        metric=track.metric or metric,
        higher_is_better=bool(track.higher_is_better),
        margin=track.margin,
        classic_rates=track._classic_rates,
        test_rows=workload.test_rows,
    )


def _about(idea: Idea) -> dict[str, Any]:
    title, _, description = inspect.cleandoc(type(idea).__doc__ or "").partition("\n")
    about = {"title": title.removesuffix(".") or None, "description": description.strip() or None}
    if idea.about is None:
        return about
    if not hasattr(idea.about, "model_dump"):
        raise HoldsupError(f"`about` of {type(idea).__name__} must be a holdsup.About.")
    return about | idea.about.model_dump(exclude_none=True)


def _code(loaded: LoadedStudy, arm: LoadedArm) -> str | None:
    reference, snapshot = arm.reference, loaded.setup.snapshot
    if isinstance(reference, InFile):
        return decode_source(snapshot.modules[loading.module_of(reference, snapshot)].source)
    with suppress(OSError, TypeError):  # code typed at a prompt has no source
        if isinstance(reference, Installed):
            return Path(inspect.getfile(type(arm.idea))).read_text(encoding="utf-8")
        methods = [m for m in vars(type(arm.idea)).values() if inspect.isfunction(m)]
        return "\n".join(map(inspect.getsource, methods)) or None
    return None
