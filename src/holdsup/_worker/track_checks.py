"""The preflight's checks of a track, and the facts about the track that a study needs."""

from collections.abc import Iterable
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from holdsup._api.track import PADDING, Track, class_axis, defines
from holdsup._errors import HoldsupError
from holdsup._protocol.budget import suitable_budget
from holdsup._protocol.trial import Trial
from holdsup._sources.corpus import Corpus
from holdsup._worker.cost import cost_of
from holdsup._worker.fingerprints import rows_digest, track_fingerprint
from holdsup._worker.loaded import LoadedStudy
from holdsup._worker.messages import TrackFacts
from holdsup._worker.scoring import USE_SCORE_ALL, depends_on_other_rows
from holdsup._worker.splits import Split, bytes_of, glimpse
from holdsup._worker.state import TrainConfig
from holdsup._worker.streams import generator
from holdsup._worker.torch_private import tree_leaves
from holdsup._worker.workload import REHEARSAL_SEED

# Suspect a re-split if another seed trains on more than this fraction of the test rows.
_RESHUFFLED = 0.2


def check_track(loaded: LoadedStudy) -> None:
    """Refuse a faulty track. This is also the first call of its data, model and metric."""
    loaded.workload.check_repeats()
    _check_scoring(loaded)
    _check_direction(loaded)
    _check_not_reshuffled(loaded)


def _check_not_reshuffled(loaded: LoadedStudy) -> None:
    """Refuse a `data` hook that re-splits one finite set, since its seeds are not independent."""
    workload = loaded.workload
    if workload.test_rows is not None:
        return

    def rows(split: Split) -> list[bytes]:
        x, _ = workload.whole(glimpse(split))
        return [row.tobytes() for row in np.hstack([*map(bytes_of, tree_leaves(x))])]

    test = rows(workload.splits(REHEARSAL_SEED).test.head(200))
    # Generated rows can also recur if few are possible, but then they recur within one seed too.
    others, own = ({*rows(workload.splits(seed).train)} for seed in (0, REHEARSAL_SEED))
    by_others, by_own = (fmean(row in seen for row in test) for seen in (others, own))
    if by_others > _RESHUFFLED and by_own < by_others / 4:
        raise HoldsupError(
            f"On {loaded.track_name}, one seed's test rows are another's training rows, so more "
            "seeds would pass for more data. Return all the rows from `rows(self)`, in place of "
            "`data`, and holdsup will split them."
        )


@torch.no_grad()
def _check_scoring(loaded: LoadedStudy) -> None:
    workload, track, name = loaded.workload, loaded.workload.track, loaded.track_name
    x: Any
    x, y = workload.whole(workload.splits(REHEARSAL_SEED).validation.head(32))
    prediction = workload.base_model(REHEARSAL_SEED).to(workload.device).eval()(x)
    loss = track.criterion(prediction, y)
    if not (defines(track, "score") or defines(track, "score_all")):
        gap = abs(track.score(prediction, y).float().mean() - loss)
        if defines(track, "criterion") and gap > 1e-3 * abs(loss):
            raise HoldsupError(
                f"The criterion of {name} is not a mean over rows, so it cannot serve as the "
                "metric. Define `score(self, prediction, y)`, with one value for each row, or "
                "`score_all`, with one for the whole set."
            )
    elif not defines(track, "score_all") and isinstance(prediction, Tensor):
        # Random predictions are tried as well. An untrained model may predict one class for all
        # rows, which would hide that a row's score depends on the other rows.
        noise = torch.randn(prediction.shape, generator=generator(0, "checks")).to(prediction)
        with suppress(RuntimeError, ValueError):  # the metric may reject noise as a prediction
            if any(depends_on_other_rows(track, p, y) for p in (prediction, noise)):
                raise HoldsupError(f"The `score` of a row depends on other rows. {USE_SCORE_ALL}")
    is_classes = not (y.is_floating_point() or defines(track, "criterion"))
    if is_classes and workload.input_names and any(_repeats(part, y) for part in x.values()):
        raise HoldsupError(
            f"The labels of {name} are its inputs, so copying them would score perfectly. To "
            "predict the next token, shift them in `collate_batch`: the model does not get them."
        )
    if is_classes and not (track._class_axis or class_axis(prediction, y)):
        raise HoldsupError(
            f"The model of {name} predicts as many classes as positions, so its output does not "
            "show which axis holds the classes. Define `criterion(self, prediction, y)`."
        )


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
        version=track._version,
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


def _check_direction(loaded: LoadedStudy) -> None:
    """Require `higher_is_better` with a custom score: a wrong guess would reverse every verdict."""
    track = loaded.workload.track
    owners = [track, *(cls for cls in type(track).__mro__ if cls is not Track)]
    has_score = defines(track, "score") or defines(track, "score_all")
    if has_score and not any("higher_is_better" in vars(owner) for owner in owners):
        raise HoldsupError(
            f"{loaded.track_name} has its own score, but does not say which way it improves. "
            "Set higher_is_better to True or False."
        )
