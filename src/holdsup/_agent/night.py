"""`loop`: a night of edits that are kept or discarded, and then its morning."""

import time
from contextlib import ExitStack
from pathlib import Path

from pydantic import BaseModel

from holdsup._agent.branch import Branch
from holdsup._agent.editing import Editor, EditorStopped, MadeEdit
from holdsup._data.goals import goals, is_of_the_test_set
from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._history.nights import BRANCH, Night, nights_in
from holdsup._options.budget import Time
from holdsup._options.declaring import each
from holdsup._options.loop import LoopOptions
from holdsup._pipeline import screening
from holdsup._pipeline.morning import morning_of, morning_runs
from holdsup._protocol.rules import CLIMB
from holdsup._protocol.screening import START_RUNS, is_kept
from holdsup._report import Report
from holdsup._runtime.bench import Bench
from holdsup._runtime.commands import CommandRunner
from holdsup._runtime.progress import Meter
from holdsup._runtime.script import Script
from holdsup._runtime.workers import program_workers
from holdsup._sources.program import Program
from holdsup._sources.repository import Repository
from holdsup._text import plural, printable
from holdsup._view.night import EditView, briefing

_DEPTH = "10000"  # the commits of a history that are searched for earlier nights' edits
_EMPTY_IN_A_ROW = 3  # After so many calls that change no file, the editor is taken to be done.


class _Progress(BaseModel):
    """How far a night has come. It is stored after every step, so that a kill loses no edit."""

    number: int
    champion: str
    start_score: float = 0.0
    edits: int = 0
    calls: int = 0
    """Of the edit command. A call that changes no file makes no edit."""
    seconds: float = 0.0
    pending: MadeEdit | None = None
    """An edit that was made, and is not yet kept or discarded."""
    has_dawned: bool = False
    is_over: bool = False

    @property
    def tips(self) -> list[str]:
        """Where the branch may be, if only this night has moved it."""
        return [self.champion, self.pending.commit] if self.pending else [self.champion]


def night_and_morning(options: LoopOptions) -> Report:
    with ExitStack() as cleanup:
        loop = _Loop(options, cleanup)
        night = loop.climb()
        try:
            report = morning_of(night, options, loop.bench, loop.share_left())
        except HoldsupError as error:
            loop.finish()  # Otherwise a champion that fails on fresh seeds would block every night.
            raise HoldsupError(
                f"{error}\nThe night's edits are on the branch {BRANCH}, but its morning has no "
                f"verdict. Once that is mended, run: {night.edits[-1].fair_command}"
            ) from error
        loop.finish()
        return report


def _most_edits(budget: int, options: LoopOptions) -> int:
    return budget - START_RUNS - morning_runs(budget, options.morning_share)


class _Loop:
    def __init__(self, options: LoopOptions, cleanup: ExitStack) -> None:
        self._options = options
        _, self._goal = goals(options.metric, options.tune_on, options.higher_is_better)
        if options.tune_on is None and is_of_the_test_set(options.metric):
            raise HoldsupError(
                f"Edits that are kept by {options.metric} fit the luck of its test rows. Add a "
                "validation score, as in --tune-on val_loss. Then only the morning reads the other."
            )
        if isinstance(options.limit, int) and _most_edits(options.limit, options) < 1:
            raise HoldsupError(
                f"--morning {options.morning} leaves no run of {options.limit} for an edit."
            )
        self._train = Program.parse("--train", options.train, {})
        self._repository = repository = Repository.around(Path.cwd())
        self._head = repository.commit("A night starts from a commit", "HEAD").hash
        first = self._script(self._head, self._head, number=1)
        self._name = screening.night_of(first)
        self._editor = Editor(options.edit, options.edit_timeout, repository, cleanup)
        self._branch = Branch(repository, cleanup)
        workers = cleanup.enter_context(program_workers(first.options))
        self.bench = Bench(first.options, workers, cleanup)
        self._key = f"night {digest(self._name)}"
        self._progress = self._resumed_or_new()

    def _script(self, champion: str, edit: str, number: int) -> Script:
        """Each night has a seed of its own, so that many nights do not all fit one."""
        options = self._options.as_script(
            protocol=CLIMB.name,
            baseline_rev=champion,
            idea_rev=edit,
            metric=self._goal.name,
            higher_is_better=self._goal.higher_is_better,
            seed=self._options.seed + number - 1,
            workers=self._options.workers and 1,
            **dict.fromkeys(("tune_on", "margin", "budget")),
        )
        return Script(options)

    def _resumed_or_new(self) -> _Progress:
        tip, note = self._branch.tip, self.bench.meter.note
        stored = self.bench.store.notes(self._key).get("")
        last = _Progress.model_validate_json(stored) if stored else None
        if last and not last.is_over and tip in last.tips:
            note(f"Resuming night {last.number}, after {plural(last.edits, 'edit')}")
            return last
        if tip and tip != self._head:
            note(f"Continuing {BRANCH} at {tip[:7]}. To start from HEAD, rename or delete it.")
        elif self._repository.blobs_now(untracked=False) != self._repository.blobs_at(self._head):
            note("The night starts from your last commit, without your uncommitted changes.")
        return _Progress(number=last.number + 1 if last else 1, champion=tip or self._head)

    def _save(self) -> None:
        self.bench.store.keep_notes(self._key, {"": self._progress.model_dump_json()})

    def finish(self) -> None:
        self._progress.is_over = True
        self._save()

    def climb(self) -> Night:
        progress = self._progress
        if not progress.has_dawned:
            self._make_edits()
            progress.has_dawned = True
            self._save()
        return next(x for x in nights_in(self._edits()) if x.number == progress.number)

    def share_left(self) -> float:
        """The morning's share of the budget, which grows if the night has ended early."""
        limit, progress = self._options.limit, self._progress
        assert limit
        if isinstance(limit, Time):
            spent = progress.seconds / limit.seconds
        else:
            spent = (START_RUNS + progress.edits) / limit
        return max(self._options.morning_share, 1 - spent)

    def _edits(self) -> list[Report]:
        return self.bench.store.reports(self._name)

    def _make_edits(self) -> None:
        progress, began = self._progress, time.monotonic()
        before = progress.seconds
        if not progress.edits and not progress.pending:
            script = self._script(progress.champion, progress.champion, progress.number)
            with self.bench.for_a_while() as bench, bench.meter:
                progress.start_score = screening.run_the_start(script, CommandRunner(script, bench))
            self._branch.move(None, progress.champion)
        empty_calls = 0
        while progress.pending or self._has_room():
            try:
                progress.pending = progress.pending or self._next_edit()
                empty_calls = 0 if progress.pending else empty_calls + 1
                if empty_calls == _EMPTY_IN_A_ROW:
                    raise EditorStopped(
                        f"The edit command changed no file {empty_calls} times in a row. "
                        f"Its output is in {self._logs}."
                    )
            except EditorStopped as stop:
                if not progress.edits:
                    raise
                self.bench.meter.note(f"The night ends. {stop}")
                return
            if edit := progress.pending:
                self._save()
                self._judge(edit)
                progress.edits, progress.pending = progress.edits + 1, None
            progress.seconds = before + time.monotonic() - began
            if progress.edits:  # A night that has made no edit starts afresh.
                self._save()

    def _has_room(self) -> bool:
        options, progress = self._options, self._progress
        if isinstance(limit := options.limit, Time):
            after_the_next = progress.seconds * (1 + 1 / max(progress.edits, 1))
            length = limit.seconds * (1 - options.morning_share)
            return not progress.edits or after_the_next <= length
        assert limit
        return progress.edits < _most_edits(limit, options)

    @property
    def _logs(self) -> Path:
        night = f"{digest(self._name)[:8]}-{self._progress.number}"
        return self.bench.store.folder / "edits" / night

    def _next_edit(self) -> MadeEdit | None:
        options, progress, goal = self._options, self._progress, self._goal
        history = self._repository.git("rev-list", "-n", _DEPTH, progress.champion)
        text = briefing(
            self._edits(),
            ancestors=set(history.split()),
            goal=f"{'raise' if goal.higher_is_better else 'lower'} {goal.name}",
            start=progress.start_score,
            train=str(self._train),
            protected=list(map(str, each(options.protect))),
        )
        progress.calls += 1
        log = self._logs / str(progress.calls)
        if edit := self._editor.edit(progress.champion, text, progress.calls, log):
            self._branch.keep_reachable(edit.commit)
        return edit

    def _judge(self, edit: MadeEdit) -> None:
        progress = self._progress
        script = self._script(progress.champion, edit.commit, progress.number)
        with self.bench.for_a_while() as bench:
            bench.meter = Meter()  # One line an edit is enough.
            runner = CommandRunner(script, bench)
            report = screening.judged(script, bench, runner, progress.number, edit.fault)
        if is_kept(report):
            self._branch.move(progress.champion, edit.commit)
            progress.champion = edit.commit
        view = EditView(report)
        self.bench.meter.note(printable(f"Edit {progress.edits + 1}, {view.outcome}. {view.line}"))
