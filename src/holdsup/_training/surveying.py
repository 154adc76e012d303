"""The survey: run stage 1 and rehearse every arm, so that mistakes show before any tuning."""

import inspect
import platform
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import torch

from holdsup._bench.dataset import Dataset, Note
from holdsup._bench.files import DataFile, files_read
from holdsup._bench.references import InFile, Installed
from holdsup._bench.survey import ArmFacts, Errand, Stacking, Survey, TrackFacts
from holdsup._errors import HoldsupError
from holdsup._idea import BadReturn, Idea, declared_knobs, fresh, overrides
from holdsup._knob import Knob, learning_rate
from holdsup._protocol.trial import Outcome, Trial
from holdsup._track import Track
from holdsup._training import loading
from holdsup._training.arena import Arena, share_tensors
from holdsup._training.blame import blaming
from holdsup._training.engines import train_trials
from holdsup._training.fingerprints import arm_fingerprint, track_fingerprint
from holdsup._training.stacked import Unstackable
from holdsup._training.stacked.probe import stacking_for
from holdsup._training.streams import seed_globals
from holdsup._training.trainee import Lesson, Trainee, listed_checks
from holdsup._training.workshop import LoadedArm, Workshop, software

_REHEARSAL_STEPS = 3
_REHEARSAL_SEED = 2**31 - 1  # belongs to no study


def take_survey(shop: Workshop, errand: Errand) -> Survey:
    idea = shop.arms[1]
    with files_read() as read_by_track, blaming(shop.track_name):
        notes = list(_track_notes(shop))
    track = _track_facts(shop, _kept(shop, read_by_track | shop.read_by_track, errand))
    with files_read() as read_by_arms, loading.leaving_others_alone(idea.name):
        with blaming(idea.name, idea.idea):
            about = _about(idea.idea)
            seed_globals(0, "checks", shop.device)
            checks = listed_checks("toy", fresh(idea.idea, {}).toy())
        for arm in shop.arms:
            with shop.blaming(arm):
                _check_own_weights(shop, arm)
        stackings = [_stacking(shop, arm, errand) for arm in shop.arms]
        rehearsed = _rehearse(shop, [stacking for stacking, _ in stackings], errand)
    files = _kept(shop, read_by_arms | shop.read_by_arms, errand)

    arms = [
        ArmFacts(
            name=arm.name,
            fingerprint=arm_fingerprint(shop, arm, files),
            knobs=_knobs(arm.idea, shop.arena),
            stacking=stacking,
            loop_reason=reason,
            parameters=sum(p.numel() for p in _trainee(shop, arm).model.parameters()),
            has_signature=overrides(arm.idea, "signature"),
        )
        for arm, (stacking, reason) in zip(shop.arms, stackings, strict=True)
    ]
    for rival in (arms[0], *arms[2:]):
        if "lr" not in rival.knobs:
            notes.append(("rate_fixed", f"the learning rate of {rival.name} is fixed, not tuned."))
    return Survey(
        setup=replace(shop.setup, track=shop.track_source, software=software()),
        track=track,
        arms=arms,
        about=about,
        code=_code(shop, idea),
        checks=checks,
        rehearsed_score=rehearsed.score,
        rehearsed_checks=rehearsed.checks,
        notes=notes,
        versions={"python": platform.python_version(), "torch": str(torch.__version__)},
    )


def _kept(shop: Workshop, paths: set[str], errand: Errand) -> set[str]:
    paths -= {module.path for module in shop.setup.project.modules.values()}
    for path in paths:
        shop.setup.project.files[path] = DataFile.at(path, carry=errand.carry_files)
    return paths


def _knobs(idea: Idea, arena: Arena) -> dict[str, Knob]:
    knobs = declared_knobs(type(idea))
    if knobs.get("lr") is vars(Idea)["lr"]:
        knobs["lr"] = learning_rate(arena.track.lr)
    return {name: knob for name, knob in knobs.items() if name not in idea._arguments[1]}


def _default_trial(shop: Workshop, arm: LoadedArm) -> Trial:
    knobs = {name: knob.default for name, knob in _knobs(arm.idea, shop.arena).items()}
    return Trial(knobs, _REHEARSAL_SEED, "evaluation")


def _trainee(shop: Workshop, arm: LoadedArm) -> Trainee:
    return Trainee(Lesson(shop.arena, arm.idea), _default_trial(shop, arm))


def _stacking(shop: Workshop, arm: LoadedArm, errand: Errand) -> tuple[Stacking | None, str | None]:
    if errand.engine == "loop":
        return None, None
    try:
        return stacking_for(shop.arena, arm.idea, _knobs(arm.idea, shop.arena)), None
    except Unstackable as reason:
        if errand.engine == "auto":
            return None, str(reason)
        with shop.blaming(arm):  # a plain mistake is the better news
            lesson = Lesson(shop.arena, arm.idea, stop_after=_REHEARSAL_STEPS)
            train_trials(lesson, [_default_trial(shop, arm)], stacked=False)
        message = f"{arm.name} cannot be stacked, as {reason}. Use --engine auto or loop."
        raise HoldsupError(message) from None


def _rehearse(shop: Workshop, stackings: list[Stacking | None], errand: Errand) -> Outcome:
    """Run each arm for a few steps; a signature needs whole runs. Returns the idea's outcome."""
    signature, baseline = overrides(shop.arms[1].idea, "signature"), shop.arms[0]
    outcomes: list[Outcome] = []
    for index, (arm, stacking) in enumerate(zip(shop.arms, stackings, strict=True)):
        whole = (signature and index < 2) or (errand.full_rehearsal and index == 1)
        stop_after = None if whole else _REHEARSAL_STEPS
        lesson = Lesson(shop.arena, arm.idea, 1, signature and not index, baseline.idea, stop_after)
        trial = _default_trial(shop, arm)
        if index == 1 and (weights := outcomes[0].weights):
            trial = replace(trial, partner=(_default_trial(shop, baseline).knobs, weights))
        with shop.blaming(arm):
            outcomes += train_trials(lesson, [trial], stacked=stacking is not None)
    return outcomes[1]


def _check_own_weights(shop: Workshop, arm: LoadedArm) -> None:
    if share_tensors(_trainee(shop, arm).model, _trainee(shop, arm).model):
        raise BadReturn(
            "model",
            "returns weights that all trials would share. Build them anew, or deep-copy them.",
        )


def _track_notes(shop: Workshop) -> Iterator[Note]:
    """Also the first use of the track's data, model and metric."""
    arena, track = shop.arena, shop.arena.track
    data, model = arena.splits(_REHEARSAL_SEED), arena.base_model(0).to(arena.device).eval()
    arena.check_repeats()
    with torch.no_grad():
        prediction, y = model(data.test[0][:32].clone()), data.test[1][:32]
        by_row, whole = track.score(prediction, y).float().mean(), track.criterion(prediction, y)
    if type(track).score is Track.score and abs(by_row - whole) > 1e-3 * abs(whole):
        raise HoldsupError(
            f"The criterion of {shop.track_name} is not a mean over rows, so it cannot serve as "
            "the metric. Define `score(self, prediction, y)`, with one value for each row."
        )
    if isinstance(shop.track_source, Dataset):
        yield from shop.track_source.notes
    if arena.test_rows is None and _overlap(data.test[0], arena.splits(0).train[0]) > 0.2:
        yield (
            "finite_data_resplit",
            "one seed's test rows are another's training rows. If the data are finite, return "
            "them from `rows`, not `data`: more seeds do not make more data.",
        )


def _overlap(test: torch.Tensor, train: torch.Tensor) -> float:
    seen = {row.tobytes() for row in train.cpu().numpy()}
    rows = test[:200].cpu().numpy()
    return sum(row.tobytes() in seen for row in rows) / len(rows)


def _track_facts(shop: Workshop, files: Iterable[str]) -> TrackFacts:
    arena = shop.arena
    track, regression = arena.track, arena.splits(0).train[1].is_floating_point()
    metric = "mse" if regression else "cross-entropy"
    if type(track).score is not Track.score:
        metric = "score"
    elif type(track).criterion is not Track.criterion:
        metric = "loss"
    if track.higher_is_better and metric != "score":
        raise HoldsupError(f"{shop.track_name} sets higher_is_better, so it must define `score`.")
    return TrackFacts(
        name=shop.track_name,
        model=arena.model_name,
        fingerprint=track_fingerprint(shop, files),
        metric=track.metric or metric,
        higher_is_better=bool(track.higher_is_better),
        margin=track.margin,
        classic_rates=track._classic_rates,
        test_rows=arena.test_rows,
    )


def _about(idea: Idea) -> dict[str, Any]:
    title, _, description = inspect.cleandoc(type(idea).__doc__ or "").partition("\n")
    about = {"title": title.removesuffix(".") or None, "description": description.strip() or None}
    if idea.about is None:
        return about
    if not hasattr(idea.about, "model_dump"):
        raise HoldsupError(f"`about` of {type(idea).__name__} must be a holdsup.About.")
    return about | idea.about.model_dump(exclude_none=True)


def _code(shop: Workshop, arm: LoadedArm) -> str | None:
    reference, project = arm.reference, shop.setup.project
    if isinstance(reference, InFile):
        return decode_source(project.modules[loading.module_of(reference, project)].source)
    with suppress(OSError, TypeError):  # code typed at a prompt has no source
        if isinstance(reference, Installed):
            return Path(inspect.getfile(type(arm.idea))).read_text(encoding="utf-8")
        methods = [m for m in vars(type(arm.idea)).values() if inspect.isfunction(m)]
        return "\n".join(map(inspect.getsource, methods)) or None
    return None
