"""The runner for commands."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._protocol.trial import Outcome, Request, Trial
from holdsup._runtime.bench import Bench
from holdsup._runtime.caching import Job
from holdsup._runtime.independence import CacheCheck
from holdsup._runtime.programs import ProgramRunner
from holdsup._runtime.script import Script
from holdsup._runtime.workspaces import WorkingTree
from holdsup._worker.command import Launch, edited
from holdsup._worker.task import Task


class CommandRunner(ProgramRunner):
    def __init__(self, script: Script, bench: Bench) -> None:
        super().__init__(script, bench)
        self._workspaces, self._cleanup = script.workspaces, bench.cleanup
        self._written: set[str] = set()
        baseline, idea = self._workspaces.values()
        may_share = isinstance(idea, WorkingTree) and baseline.program != idea.program
        self._caches = CacheCheck(bench.store) if may_share else None
        scores = script.options.scores
        self._scores_in = None if scores is None else str(scores)
        changed = {"share": script.shared, "exclude": script.excluded}
        self._flags = [f"{flag} {path}" for flag, paths in changed.items() for path in paths]
        self._flags += [f"scores {scores}"] if scores else []
        for workspace in self._workspaces.values():
            # Copy the working tree now, so that the user can go on editing.
            if not workspace.commit:
                workspace.prepare(bench.cleanup)

    def _identity(self, arm: str, trial: Trial, score: str) -> list[object]:
        space = self._workspaces[arm]
        words = space.program.filled(trial.seed, trial.knobs)
        return [words, str(Path.cwd()), space.files, score, *space.state, *self._flags]

    def _task(self, arm: str, trial: Trial, scores: tuple[str, ...], log: Path) -> Task:
        space, timeout = self._workspaces[arm], self._script.options.trial_timeout
        words = space.program.filled(trial.seed, trial.knobs)
        folders = self._store.folder / "runs" if space.program.has_folder else None
        run = Launch([*map(space.relocated, words)], scores, log, timeout, folders, self._scores_in)
        label = f"The run `{shlex.join(words)}` (log: {log.with_suffix('')}.*)"
        return Task("holdsup._worker.command:launch", run, label)

    def train(self, requests: Sequence[Request]) -> list[list[Outcome]]:
        results = super().train(requests)
        if self._caches:
            scores = [[outcome.score for outcome in outcomes] for outcomes in results]
            reads = [self.untracked_inputs(arm) for arm in self._workspaces]
            self._caches.refuse_sharing(reads, are_tied=len(scores) == 2 and scores[0] == scores[1])
        return results

    def untracked_inputs(self, arm: str) -> list[Path]:
        """The files below the current folder that an arm read, and that are not shared."""
        paths = (
            Path(x) for x in self._scope(self._scope_of(arm)).inputs if not self._may_change(x)
        )
        return sorted(path for path in paths if path.is_relative_to(Path.cwd()) and path.is_file())

    def _attempt(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        for index, (outcome,) in self._executor.run(None, [*map(self._placed, jobs)]):
            workspace = self._workspaces[jobs[index].arm]
            outcome.opened = [*map(workspace.inputs, outcome.opened)]
            self._written.update(outcome.folders_written)
            if failure := outcome.failure:
                where = f" at {workspace.commit.hash[:7]}" if workspace.commit else ""
                told = f"A run{where} failed: {failure.message}{workspace.advice(failure.message)}"
                outcome.failure = replace(failure, message=told)
            yield jobs[index], outcome

    def _placed(self, job: Job) -> Task:
        """A revision is checked out only when one of its runs is missing from the store."""
        place = self._workspaces[job.arm].prepare(self._cleanup)
        return replace(job.task, argument=(job.task.argument, place))

    def _scope_of(self, arm: str) -> str:
        return digest([self._workspaces[arm].fingerprint, str(Path.cwd()), *self._flags])

    def _needs_replay(self, request: Request) -> bool:
        """Whether to rerun a stored trial, to check that it still gives the same score.

        Screenings check a commit only once, and again before they keep an edit.
        """
        arm = request.arm.key
        is_known = self._workspaces[arm].commit and self._scope(self._scope_of(arm)).replayed
        is_spared = is_known and self._script.rules.protocol.screens
        return super()._needs_replay(request) and not is_spared

    def _may_change(self, path: str) -> bool:
        return path in self._written or super()._may_change(path)

    def _changed(self, path: str) -> HoldsupError:
        return edited(path)

    def _shown(self, arm: str, path: str) -> str:
        return os.path.relpath(path, self._workspaces[arm].prepare(self._cleanup).folder)
