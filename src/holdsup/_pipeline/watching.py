"""Showing how a study stands, and noting that in the store until the study has its report."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._history import unfinished
from holdsup._options.invocation import command_to_go_on
from holdsup._pipeline.subject import Subject
from holdsup._protocol.interim import Interim
from holdsup._protocol.study import StudyResult
from holdsup._protocol.trial import StudySpec
from holdsup._report import ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._view.interim import how_to_go_on, so_far

_NOTE_EVERY = 5  # seconds at the least, as a write waits for the disk


def show(bench: Bench, interim: Interim) -> None:
    visible = _visible(bench, interim)
    bench.meter.show(visible, so_far(visible))


def _visible(bench: Bench, interim: Interim) -> Interim:
    is_hidden = bench.hides_test_scores and interim.gap and interim.gap.pairs
    return interim.model_copy(update={"gap": None}) if is_hidden else interim


class Watch:
    """Follows one study. Its note is written while the study runs, so a kill leaves one too."""

    def __init__(self, subject: Subject, spec: StudySpec) -> None:
        self._bench, self._noted = subject.bench, -math.inf
        self._store = subject.bench.reports_store or subject.bench.store
        idea, design = subject.idea, subject.design(spec, StudyResult())
        self._study = unfinished.Unfinished(
            idea=idea.name,
            code=idea.syntax or idea.fingerprint,
            baseline=subject.baseline,
            metric=next(each.name for each in spec.criteria if each.role == "main"),
            design=design,
            command=command_to_go_on(design.seed),
            folder=str(Path.cwd()),
            updated=datetime.now(UTC),
        )

    def __call__(self, interim: Interim) -> None:
        study, had_test_gap = self._study, self._study.has_test_gap
        study.interim = _visible(self._bench, interim)
        is_first_gap = study.has_test_gap and not had_test_gap
        if is_first_gap or time.monotonic() - self._noted > _NOTE_EVERY:
            self._note()
        show(self._bench, interim)

    def warnings(self) -> list[ReportWarning]:
        return unfinished.abandoned_attempts(self._study, self._store)

    @contextmanager
    def until_the_report(self) -> Iterator[None]:
        """A study that ends in a `HoldsupError` is not listed, as that error says what to do."""
        try:
            yield
        except HoldsupError:
            with suppress(HoldsupError):
                unfinished.unlist(self._study, self._store)
            raise
        except BaseException as error:
            self._study.is_stopped = True
            with suppress(HoldsupError):
                self._note()
            if isinstance(error, KeyboardInterrupt):
                self._say_how_it_stood()
                error.add_note(how_to_go_on(self._study))
            raise
        unfinished.forget(self._study, self._store)

    def _note(self) -> None:
        self._noted, self._study.updated = time.monotonic(), datetime.now(UTC)
        unfinished.keep(self._study, self._store)

    def _say_how_it_stood(self) -> None:
        if interim := self._study.interim:
            self._bench.meter.stopped(self._study, so_far(interim))
