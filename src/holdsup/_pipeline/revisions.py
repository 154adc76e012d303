"""Two revisions of a program, as a subject whose parts are the commits between them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from holdsup._errors import HoldsupError
from holdsup._pipeline.programs import ProgramSubject
from holdsup._pipeline.subject import Plan, Subject
from holdsup._pipeline.watching import show
from holdsup._protocol.ablation import FEWEST_PAIRS, bare, grouped
from holdsup._protocol.judge import gain_of, is_met
from holdsup._protocol.study import study
from holdsup._protocol.trial import StudySpec
from holdsup._report import Ablation, LeanBranch, Part, Report
from holdsup._runtime.bench import Bench
from holdsup._runtime.script import Script
from holdsup._sources.commits import commits_between, reverted
from holdsup._sources.repository import Repository

_NEGLIGIBLE = 0.1  # of the whole's gain, where the study has no margin
_OTHER_SEEDS = 100_000  # Added to the study's seed, as the parts were picked on that one's runs.


class RevisionsSubject(ProgramSubject):
    @cached_property
    def _repository(self) -> Repository:
        return Repository.around(Path.cwd())

    def _commit(self, arm: str) -> str:
        commit = self.script.sources[arm].commit
        assert commit
        return commit.hash

    def spec(self, plan: Plan) -> StudySpec:
        start, end = map(self._commit, self.script.sources)
        if commits_between(self._repository, end, start):
            raise HoldsupError(
                "--baseline-rev has commits that --idea-rev lacks, so the commits between them do "
                "not explain the gap. Rebase, or start where they parted: --baseline-rev "
                f"$(git merge-base {start[:7]} {end[:7]})"
            )
        return super().spec(plan)

    def parts(self) -> list[Part]:
        commits = commits_between(self._repository, *map(self._commit, self.script.sources))
        return grouped(
            [Part(name=f"{x.hash[:7]} {x.title}", kind="commit", members=[x.hash]) for x in commits]
        )

    def without(self, part: Part, whole: Report, bench: Bench) -> Iterator[Subject]:
        end, (first, *_), last = self._commit("idea"), part.members, part.members[-1]
        if rest := reverted(self._repository, end, part.members):
            yield self._between(rest, end, bench)
        if last != end:
            part.as_added = True
            yield self._between(f"{first}^", last, bench)

    def _between(self, baseline: str, idea: str, bench: Bench, **changed: Any) -> ProgramSubject:
        """Two revisions, both under the idea's command."""
        program = self.script.commands["idea"]
        options = replace(
            self.script.options,
            baseline=program.words,
            idea=None,
            knobs=program.knobs,
            baseline_rev=baseline,
            idea_rev=idea,
            **changed,
        )
        return ProgramSubject(Script(options), bench)

    def lean_branch(self, whole: Report, ablation: Ablation, runs: int) -> None:
        main, end = whole.comparisons[0], self._commit("idea")
        if main.effect != "helps" or runs < 2 * FEWEST_PAIRS:
            return
        margin = main.margin or _NEGLIGIBLE * gain_of(main)
        dropped = _idle_commits(ablation.parts, margin)
        if not (dropped and (lean := reverted(self._repository, end, dropped))):
            return
        seed = self.script.options.seed + _OTHER_SEEDS
        # A branch that cannot even run is simply not offered.
        with self.bench.for_a_while() as bench, suppress(HoldsupError):
            subject = self._between(end, lean, bench, seed=seed, margin=margin, no_worse=True)
            bench.meter.note("Trying a branch without the commits that seem to add nothing")
            result = study(bare(subject.spec(Plan()), runs), subject.runner, partial(show, bench))
            ablation.runs += result.runs or 0
            if all(map(is_met, result.comparisons)):
                name = f"holdsup/lean-{lean[:7]}"
                if not self._repository.git("branch", "--list", name):
                    self._repository.git("branch", name, lean)
                c = result.comparisons[0]
                ablation.lean = LeanBranch(name=name, dropped=dropped, comparison=c)


def _idle_commits(parts: list[Part], margin: float) -> list[str]:
    """The commits that seem to add less than `margin`, by their own race or else their group's.

    One that is shown to help stays, however little it adds. So does a whole group that helps,
    unless some of its members are shown to be the cause.
    """
    races = {part.name: part.comparison for part in parts if not part.as_added}
    helping = [part for part in parts if part.comparison and part.comparison.effect == "helps"]
    needed = {part.name for part in helping} - {part.group for part in helping}
    commits = (part for part in parts if part.kind == "commit" and not part.as_added)
    tested = (
        (part, part.comparison or races.get(part.group or ""))
        for part in commits
        if needed.isdisjoint({part.name, part.group})
    )
    return [
        part.members[0] for part, c in tested if c and c.delta is not None and gain_of(c) <= margin
    ]
