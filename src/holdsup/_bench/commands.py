"""`run` and `check`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from holdsup._bench.settings import Settings

if TYPE_CHECKING:
    from holdsup._bench.survey import Engine
    from holdsup._idea import Idea
    from holdsup._protocol.rules import Protocol
    from holdsup._report import Report
    from holdsup._track import Track

    IdeaLike = str | Path | type[Idea] | Idea
    TrackLike = str | Path | type[Track] | Track


def run(
    idea: IdeaLike,
    *,
    track: TrackLike | None = None,
    target: str | None = None,
    task: str | None = None,
    model: str | None = None,
    baseline: IdeaLike | None = None,
    margin: str | float | None = None,
    seed: int = 0,
    max_seeds: int = 64,
    protocol: Protocol = "fair",
    confirm: bool = False,
    force: bool = False,
    engine: Engine = "auto",
    device: str = "cpu",
    workers: int | None = None,
    cluster: str | None = None,
    trial_timeout: float | None = None,
    store: str | Path = ".holdsup",
    progress: bool = True,
) -> Report:
    """Take an idea through both stages to a verdict, and file the report in the store.

    `idea` and `baseline` are a file, "file.py:Class", a bundled name, or an `Idea` class or
    instance. The other arguments are the flags of `holdsup run`. Raises `HoldsupError` on bad
    input or a broken idea.
    """
    settings = Settings(**locals())
    with settings.surveyor() as executor:
        # Imported only now, while the workers are busy importing torch.
        from holdsup._bench.stages import both_stages
        from holdsup._filing import file_report
        from holdsup._store import Store

        with Store(store) as opened:
            report = both_stages(settings, executor, opened)
            file_report(report, opened)
    return report


def check(
    idea: IdeaLike,
    *,
    track: TrackLike | None = None,
    target: str | None = None,
    task: str | None = None,
    model: str | None = None,
    baseline: IdeaLike | None = None,
    device: str = "cpu",
    workers: int = 1,
    trial_timeout: float | None = None,
) -> Report:
    """Run stage 1 and one untuned training run, to catch mistakes in seconds. Stores nothing."""
    settings = Settings(**locals())
    with settings.surveyor() as executor:
        from holdsup._bench.stages import first_stage

        return first_stage(settings, executor)
