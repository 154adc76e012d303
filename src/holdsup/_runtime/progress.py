"""The progress display: for a terminal, a log, a notebook or a program."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import BaseModel
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from holdsup._protocol.interim import Interim
from holdsup._text import plural, printable

_LOG_EVERY = 30  # seconds


class Meter:
    """Shows nothing. A `with` block around a study clears what a subclass draws in place."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def note(self, text: str) -> None:
        pass

    def begin(self, stage: str, trials: int) -> None:
        """Start a stage of at most about so many trials."""

    def expect(self, to_train: int, stored: int) -> None:
        """A round begins, with so many trials to train and so many from the store."""

    def advance(self, trials: int) -> None:
        pass

    def show(self, interim: Interim, lines: Sequence[str]) -> None:
        """How the study stands, as data and in words."""

    def stopped(self, study: BaseModel, lines: Sequence[str]) -> None:
        """How the study stood at Ctrl-C, as data and in words."""


def meter_for(progress: bool | str) -> Meter:
    if progress == "json":
        return _JsonLines()
    if not progress or progress == "none":
        return Meter()
    if Console().is_jupyter:
        return _Notebook()
    return _Terminal() if _stderr().is_interactive else _Log()


def _stderr() -> Console:
    return Console(stderr=True, force_jupyter=False)


def _text(lines: Iterable[str]) -> str:
    return printable("\n".join(lines))


class _JsonLines(Meter):
    def _print(self, event: str, **fields: object) -> None:
        sys.stderr.write(json.dumps({"event": event, **fields}) + "\n")
        sys.stderr.flush()

    def note(self, text: str) -> None:
        self._print("note", text=text)

    def begin(self, stage: str, trials: int) -> None:
        self._print("stage", text=stage, most_runs=trials)

    def show(self, interim: Interim, lines: Sequence[str]) -> None:
        self._print("interim", **interim.model_dump(mode="json"))

    def stopped(self, study: BaseModel, lines: Sequence[str]) -> None:
        self._print("stopped", **study.model_dump(mode="json"))


class _Lines(Meter):
    """Notes and stages as lines on stderr."""

    def __init__(self) -> None:
        self._console = _stderr()

    def note(self, text: str) -> None:
        self._console.print(Text(printable(text), style="dim"), soft_wrap=True)

    def begin(self, stage: str, trials: int) -> None:
        if trials:
            self.note(f"{stage} (this step takes at most {plural(trials, 'run')})")

    def stopped(self, study: BaseModel, lines: Sequence[str]) -> None:
        self._console.print(Text(_text(["", *lines])), soft_wrap=True)


class _Log(_Lines):
    """Says how the study stands when it first waits for something, and then twice a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._waited_for: set[str] = set()
        self._unprinted: Sequence[str] = ()
        self._due = 0.0

    def __exit__(self, *_: object) -> None:
        self._waited_for, self._unprinted = set(), ()

    def show(self, interim: Interim, lines: Sequence[str]) -> None:
        self._unprinted = lines
        if interim.runs and interim.waiting_for not in self._waited_for:
            self._waited_for.add(interim.waiting_for)
            self._due = 0.0

    def expect(self, to_train: int, stored: int) -> None:
        if to_train:  # Rounds that come from the store pass too quickly to be worth a line.
            self.advance(0)

    def advance(self, trials: int) -> None:
        if self._unprinted and self._waited_for and time.monotonic() >= self._due:
            self.note(_text(self._unprinted))
            self._unprinted, self._due = (), time.monotonic() + _LOG_EVERY


class _Notebook(_Lines):
    """Rewrites one output of the cell. Unlike rich's live display, that needs no widgets."""

    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        super().__init__()
        self._output, self._is_shown = DisplayHandle(), False  # type: ignore[no-untyped-call]

    def __exit__(self, *_: object) -> None:
        if self._is_shown:
            self._draw("")

    def show(self, interim: Interim, lines: Sequence[str]) -> None:
        self._draw(_text(lines))

    def _draw(self, text: str) -> None:
        draw = self._output.update if self._is_shown else self._output.display
        draw({"text/plain": text}, raw=True)  # type: ignore[no-untyped-call]
        self._is_shown = True


class _Bar(Progress):
    """A bar between the name of the stage and how the study stands."""

    stage = below = ""

    def get_renderables(self) -> Iterable[RenderableType]:
        yield Text(self.stage, style="bold")
        yield from super().get_renderables()
        yield Text(self.below)


class _Terminal(_Lines):
    def __init__(self) -> None:
        super().__init__()
        self._bar = _Bar(
            BarColumn(),
            TextColumn("at most {task.remaining:,.0f} more runs, or about"),
            TimeRemainingColumn(compact=True),
            console=self._console,
            speed_estimate_period=600,
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
        )

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        self._bar.below = ""

    def begin(self, stage: str, trials: int) -> None:
        for task in self._bar.tasks:  # Remove the previous stage's bar.
            self._bar.remove_task(task.id)
        self._bar.stage = printable(stage)
        self._bar.add_task("", total=trials)
        self._bar.start()

    def expect(self, to_train: int, stored: int) -> None:
        """Stored trials take no time, so they are left out of the total."""
        for task in self._bar.tasks:
            total = max((task.total or 0) - stored, task.completed + to_train)
            self._bar.update(task.id, total=total)

    def advance(self, trials: int) -> None:
        for task in self._bar.tasks:
            self._bar.advance(task.id, trials)

    def show(self, interim: Interim, lines: Sequence[str]) -> None:
        self._bar.below = _text(lines)
