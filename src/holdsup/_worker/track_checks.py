"""The preflight's part for the track: what is wrong with it, and what a study needs to know."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from holdsup._api.track import PADDING, Track, class_axis, defines
from holdsup._data import names
from holdsup._data.encoding import EncodedTable, Note
from holdsup._errors import HoldsupError
from holdsup._protocol.budget import suitable_budget
from holdsup._protocol.trial import Trial
from holdsup._sources.corpus import Corpus
from holdsup._worker.cost import cost_of
from holdsup._worker.fingerprints import rows_digest, track_fingerprint
from holdsup._worker.loaded import LoadedStudy
from holdsup._worker.loop import run_steps
from holdsup._worker.messages import TrackFacts
from holdsup._worker.scoring import USE_SCORE_ALL, depends_on_other_rows, row_scores
from holdsup._worker.splits import SCORED_AT_ONCE, Split, glimpse
from holdsup._worker.state import TrainConfig, TrainState
from holdsup._worker.streams import generator
from holdsup._worker.torch_private import tree_leaves
from holdsup._worker.workload import REHEARSAL_SEED, Workload

_PLAIN_STEPS = 300


def track_notes(loaded: LoadedStudy) -> Iterator[Note]:
    """Also the first use of the track's data, model and metric."""
    workload = loaded.workload
    workload.check_repeats()
    yield from _scoring(loaded)
    yield from _direction(loaded)
    if isinstance(loaded.track_source, EncodedTable):
        yield from loaded.track_source.notes
    if workload.test_rows is None and _overlap(workload) > 0.2:
        yield (
            "finite_data_resplit",
            "one seed's test rows are another's training rows. If the data are finite, return "
            "them from `rows`, not `data`: more seeds do not make more data.",
        )


def _overlap(workload: Workload) -> float:
    def rows(split: Split) -> list[bytes]:
        x, _ = workload.whole(glimpse(split))
        columns = (part.cpu().numpy() for part in tree_leaves(x))
        return [b"".join(part.tobytes() for part in row) for row in zip(*columns, strict=True)]

    seen = {*rows(workload.splits(0).train)}
    return fmean(row in seen for row in rows(workload.splits(REHEARSAL_SEED).test.head(200)))


@torch.no_grad()
def _scoring(loaded: LoadedStudy) -> list[Note]:
    workload, track, name = loaded.workload, loaded.workload.track, loaded.track_name
    x: Any
    x, y = workload.whole(workload.splits(REHEARSAL_SEED).validation.head(32))
    prediction = workload.base_model(REHEARSAL_SEED).to(workload.device).eval()(x)
    loss, notes = track.criterion(prediction, y), []
    if not (defines(track, "score") or defines(track, "score_all")):
        gap = abs(track.score(prediction, y).float().mean() - loss)
        if defines(track, "criterion") and gap > 1e-3 * abs(loss):
            raise HoldsupError(
                f"The criterion of {name} is not a mean over rows, so it cannot serve as the "
                "metric. Define `score(self, prediction, y)`, with one value for each row, or "
                "`score_all`, with one for the whole set."
            )
    elif not defines(track, "score_all") and isinstance(prediction, Tensor):
        # An untrained model may give every row the same class, and so any part the same score.
        noise = torch.randn(prediction.shape, generator=generator(0, "checks")).to(prediction)
        with suppress(RuntimeError, ValueError):  # noise need not be a valid prediction
            if any(depends_on_other_rows(track, p, y) for p in (prediction, noise)):
                message = f"the `score` of a row depends on other rows. {USE_SCORE_ALL}"
                notes.append(("score_not_by_row", message))
    is_classes = not (y.is_floating_point() or defines(track, "criterion"))
    if is_classes and workload.input_names and any(_repeats(part, y) for part in x.values()):
        raise HoldsupError(
            f"The labels of {name} are its inputs, so copying them would score perfectly. To "
            "predict the next token, shift them in `collate_batch`: the model does not get them."
        )
    if is_classes and track._class_axis == 1 and not class_axis(prediction, y):
        message = (
            f"{name} has as many classes as positions, so they are taken to come second, as in "
            "torch. If they come last, define `criterion`."
        )
        notes.append(("class_axis_assumed", message))
    return notes


def _repeats(x: Tensor, y: Tensor) -> bool:
    return y.ndim > 1 and x.shape == y.shape and bool((x == y)[y != PADDING].all())


def track_facts(loaded: LoadedStudy, files: Iterable[str]) -> TrackFacts:
    workload = loaded.workload
    track, regression = workload.track, workload.example[1].is_floating_point()
    metric = "mse" if regression else "cross-entropy"
    if defines(track, "score") or defines(track, "score_all"):
        metric = "score"
    elif defines(track, "criterion"):
        metric = "loss"
    if track.higher_is_better and metric != "score":
        raise HoldsupError(f"{loaded.track_name} sets higher_is_better, so it must define `score`.")
    with loaded.blaming(loaded.baseline):
        first_step = cost_of(*baseline_run(loaded, steps=1))
    return TrackFacts(
        name=loaded.track_name,
        model=workload.model_name,
        rows=(rows := rows_digest(loaded)),
        fingerprint=track_fingerprint(loaded, rows, files),
        metric=track.metric or metric,
        higher_is_better=bool(track.higher_is_better),
        margin=track.margin,
        classic_rates=track._classic_rates,
        test_rows=workload.test_rows,
        budget=_budget(track, first_step.flops, first_step.steps),
        step_flops=first_step.flops,
        size_on_gpu=track._size_on_gpu,
        data=source.description if isinstance(source := loaded.track_source, Corpus) else None,
    )


def _budget(track: Track, step_flops: float, steps: int) -> int:
    if (stated := track.run_budget) is None:
        return suitable_budget(step_flops * steps, steps)
    if not isinstance(stated, int):
        raise HoldsupError(f"A track's run_budget must be a whole number of runs: {stated!r}.")
    return stated


def baseline_run(loaded: LoadedStudy, steps: int) -> tuple[TrainConfig, Trial]:
    config = TrainConfig(loaded.workload, loaded.baseline.idea, stop_after=steps)
    return config, Trial({"lr": loaded.workload.track.lr}, REHEARSAL_SEED, "tuning")


def _direction(loaded: LoadedStudy) -> Iterator[Note]:
    """A score that is taken the wrong way would reverse every verdict."""
    track = loaded.workload.track
    owners = [track, *(cls for cls in type(track).__mro__ if cls is not Track)]
    has_score = defines(track, "score") or defines(track, "score_all")
    if not has_score or any("higher_is_better" in vars(x) for x in owners):
        return
    unstated = f"{loaded.track_name} has its own score, but does not set higher_is_better"
    if defines(track, "score_all"):
        raise HoldsupError(f"{unstated}. Set it to True or False.")
    if names.sounds_higher(track.metric or ""):
        raise HoldsupError(
            f"{unstated}, and {track.metric} sounds as if it were. Set it to True or False."
        )
    if _training_raises_score(loaded):
        raise HoldsupError(f"{unstated}, and training raises that score. Set it to True or False.")
    yield "direction_assumed", f"{unstated}, so lower is taken to be better."


def _training_raises_score(loaded: LoadedStudy) -> bool:
    """Beyond doubt, and while it lowers the loss: at too high a rate, any score gets worse."""
    workload, state = loaded.workload, TrainState(*baseline_run(loaded, _PLAIN_STEPS))

    def measured() -> tuple[Tensor, float]:
        pieces = list(state.predictions(state.data.validation.head(SCORED_AT_ONCE)))
        with torch.no_grad():
            scores = torch.cat([row_scores(workload.track, *piece) for piece in pieces])
            return scores, fmean(float(workload.track.criterion(*piece)) for piece in pieces)

    scores, loss = measured()
    with loaded.blaming(loaded.baseline):
        run_steps(state)
    trained_scores, trained_loss = measured()
    rise = trained_scores - scores
    return bool(rise.mean() > 3 * rise.std() / len(rise) ** 0.5) and trained_loss < loss
