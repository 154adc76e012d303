"""A night in words: for its page, for the terminal, and for the command that makes the edits."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from holdsup._history.nights import BRANCH, Night
from holdsup._legacy.reports import failure_of
from holdsup._protocol.judge import gain_of
from holdsup._protocol.screening import is_kept, sources
from holdsup._report import Comparison, Edit, Report, main_of
from holdsup._text import clip, listed, number, plural
from holdsup._view import wording as words
from holdsup._view.comparison import ComparisonView
from holdsup._view.screening import climbed, screened

OWN_SCORE = (
    "the final study used the same score that chose the edits. If every seed is scored on the "
    "same data, the edits may have overfitted those data."
)


@dataclass(frozen=True)
class EditView:
    report: Report

    @property
    def edit(self) -> Edit:
        return self.report.edit or Edit()

    @property
    def c(self) -> Comparison | None:
        return main_of(self.report.comparisons)

    @property
    def outcome(self) -> str:
        return "kept" if is_kept(self.report) else "discarded" if self.c else "failed"

    @property
    def title(self) -> str:
        """As "1a2b3c4 Average the weights"."""
        return words.commit(sources(self.report)[1])

    @property
    def hash(self) -> str | None:
        commit = sources(self.report)[1].commit
        return commit.hash if commit else None

    @property
    def against(self) -> str:
        commit = sources(self.report)[0].commit
        return commit.hash[:7] if commit else "the working tree"

    @property
    def before(self) -> float | None:
        """The score that the edit met. In a climb, that is one run, on the edit's own seed."""
        if self.c is None:
            return None
        if self.edit.chance is None:
            return self.c.baseline_mean
        return next((score for score in self.c.baseline_scores if score is not None), None)

    @property
    def after(self) -> float | None:
        """The score of the code that was left, once the edit was kept or discarded."""
        return self.c.idea_mean if self.c and is_kept(self.report) else self.before

    @property
    def result(self) -> str:
        """Why the edit was kept or discarded."""
        if self.c is None:
            return failure_of(self.report)
        if self.edit.chance is None:
            return screened(self.c)
        return climbed(self.c, self.edit.chance, is_kept=is_kept(self.report))

    @property
    def line(self) -> str:
        return f"{clip(self.title, 200)}: {self.result}"


def title_of(night: Night) -> str:
    design = night.edits[0].design
    track = clip(design.track if design else "", 60)
    return f"Night {night.number} on {track}" if night.number else f"Edits of {track}"


def tally_of(night: Night) -> str:
    return f"{len(night.kept)} of {plural(len(night.edits), 'edit')} kept."


def after(morning: Report) -> str:
    """What to do after `loop`. A study's own advice, to repeat it, would begin another night."""
    if morning.verdict == "inconclusive":
        return "The `holdsup script` command below continues the final study, and reuses its runs."
    if morning.comparisons[0].effect == "helps":
        return f"Read the diffs on the night's page. To adopt them: git merge {BRANCH}"
    return f"Keep your own code. To start the next night from it, rename the branch {BRANCH}."


def headline(night: Night) -> Iterator[tuple[str, str, str]]:
    """The start, the end and the change: each as a label, a figure and a remark."""
    if night.morning:
        view = ComparisonView(c := night.morning.comparisons[0])
        (start, end), total, remark = view.means, view.effect, view.interval or "no interval"
    elif scored := [edit for edit in night.edits if main_of(edit.comparisons)]:
        c, first = scored[0].comparisons[0], EditView(scored[0]).before
        last = EditView(night.kept[-1]).after if night.kept else first
        change = None if first is None or last is None else last - first
        start, end, total = number(first), number(last), words.amount(change, c)
        remark = "on the runs that chose the edits, so probably overstated"
    else:
        return
    yield f"{c.metric} before", start, words.commit(night.start)
    yield f"{c.metric} after", end, words.commit(night.champion)
    yield "Change", total, remark


def briefing(
    edits: Sequence[Report],
    *,
    ancestors: Container[str],
    goal: str,
    start: float,
    train: str,
    protected: Sequence[str],
) -> str:
    """What the edit command is told. It holds no score but the one that edits are kept by."""
    views = list(map(EditView, edits))
    misses = [view for view in views if view.outcome == "discarded"]
    kept = [view for view in views if view.outcome == "kept"]
    sections = {
        "Discarded, near misses first": sorted(misses, key=_nearness, reverse=True),
        "Kept, and so in this folder": [view for view in kept if view.hash in ancestors],
        "Kept on another branch, and not here": [x for x in kept if x.hash not in ancestors],
        "Failed": [view for view in views if view.outcome == "failed"],
    }
    lines = [
        f"Make one change to the code in this folder that you expect to {goal}, which was "
        f"{number(start)} when this night began.",
        f"holdsup then runs `{train}` once, and keeps or discards your edit. Do not train it "
        "yourself. Do not change how the score is computed, the data that it is computed on, or "
        "the use of the seed.",
        *([f"An edit that changes {listed(protected)} is discarded."] if protected else []),
        "End your output with one line that says what you changed, and why. If you have nothing "
        "left to try, change no file.",
    ]
    if views:
        lines.append(
            "These edits were tried. `git show HASH` shows one. One run is noisy, so a near miss "
            "may be worth a bolder second try."
        )
    for heading, own in sections.items():
        if own:
            lines.append("\n".join([f"## {heading}", "", *(f"- {view.line}" for view in own)]))
    return "\n\n".join(lines) + "\n"


def _nearness(view: EditView) -> tuple[float, float]:
    c = view.c
    return view.edit.chance or 0.0, gain_of(c) if c and c.delta is not None else -float("inf")
