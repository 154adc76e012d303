"""The workers that judge an agent's code, and what they are kept from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from holdsup._agent import claims
from holdsup._agent.benchmark import Benchmark
from holdsup._agent.needs import holds_a_key, sandbox_for
from holdsup._agent.timing import UNSEEN, Side, hides_work
from holdsup._api.knob import defaults
from holdsup._data.encoding import EncodedTable
from holdsup._errors import HoldsupError
from holdsup._protocol.count import Count
from holdsup._report import ReportWarning
from holdsup._runtime.bench import Bench
from holdsup._runtime.caching import Job
from holdsup._runtime.executors import Executor
from holdsup._runtime.executors.sandbox import why_no_bubblewrap
from holdsup._runtime.ideas import IdeaRunner
from holdsup._runtime.workers import idea_startup, idea_workers
from holdsup._sources.references import InFile
from holdsup._worker.messages import Preflight, PreflightOptions, Setup, TrialGroup
from holdsup._worker.task import Task
from holdsup._worker.untrusted_messages import Evidence, IdeaClaim, Unscored

_UNTRUSTED, _SCORER = "holdsup._worker.untrusted", "holdsup._worker.scorer"
_IF_A_FILE_IS_MISSING = (
    "\nIf it needs a file or a folder, write that path as a string in its code. A file that "
    "is named like a key, such as .env, stays hidden. Or add --no-sandbox."
)


def require_sandbox() -> None:
    """Without a sandbox, an agent's code could read a key and print it into a published report."""
    if reason := why_no_bubblewrap():
        raise HoldsupError(
            f"An agent's code must run in a sandbox, but {reason}\nOr add --no-sandbox, which "
            "lets that code read and change all that you can, your keys included."
        )


def sandbox_notice(sandbox: bool) -> str:
    """What to tell the user before any agent starts."""
    if not sandbox:
        return "The code that it writes has the same rights, as the sandbox was turned off."
    return (
        "Only the code that it writes is sandboxed. That code gets no network, and none of your "
        "files except Python code and the track's data."
    )


class IsolatedWorkers(Executor):
    """Runs an agent's code in untrusted workers, which only train it and hand in predictions.

    The `clean` workers never load that code. They describe the track, train the baseline and score.
    The track and the baseline are always the benchmark's, whatever the code asks for.
    """

    def __init__(self, benchmark: Benchmark, code: Path, clean: Executor, sandbox: bool) -> None:
        self._benchmark, self._clean, code = benchmark, clean, code.resolve()
        self._code = {str(p): p.read_bytes() for p in sorted(code.rglob("*")) if p.is_file()}
        self.warnings: list[ReportWarning] = []
        if not sandbox:
            message = "the idea's code ran with your rights, as the sandbox was turned off."
            self.warnings.append(ReportWarning(code="no_sandbox", message=message))
        box = sandbox_for(benchmark, code) if sandbox else None
        self._startup = replace(idea_startup(), trusted=False, sandbox=box)
        self._untrusted = idea_workers(benchmark.options, self._startup)
        self._shared: Setup | None = None
        self._shown_for: int | None = None  # The seed whose training rows the workers have seen.
        try:
            if benchmark.preflight.setup.snapshot.modules:
                self._try_the_benchmark()
        except BaseException:
            self.close()
            raise

    def run(self, shared: object, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        """Run tasks in the untrusted workers. Each reply is checked, and predictions are scored."""
        self._set_up(shared)
        for index, reply in self._untrusted.run(self._untrusted_setup, [*map(_untrusted, tasks)]):
            yield index, self._judged(tasks[index], reply)

    def run_clean(self, shared: object, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        self._set_up(shared)
        return self._clean.run(self._clean_setup, tasks)

    def close(self) -> None:
        """The clean workers belong to the caller."""
        self._untrusted.close()

    def _set_up(self, shared: object) -> None:
        """Make each side's setup. Neither takes anything from an untrusted worker's reply."""
        assert isinstance(shared, Setup)
        if shared is self._shared:
            return
        known = self._benchmark.preflight.setup
        fixed = "baseline", "track", "model", "snapshot", "software"
        setup = replace(shared, **{name: getattr(known, name) for name in fixed})
        self._clean_setup = replace(setup, idea=known.idea)
        if self._startup.sandbox:
            files = {path: x for path, x in known.snapshot.files.items() if not holds_a_key(path)}
            setup = replace(setup, snapshot=replace(known.snapshot, files=files))
        if isinstance(setup.track, EncodedTable):
            task = Task(f"{_SCORER}:without_test_targets", None, "Splitting the table")
            setup = replace(setup, track=self._in_clean(task))
            if self._shown_for not in (None, setup.seed):
                # The workers saw another seed's training rows, some of which are test rows now.
                self._untrusted.close()
                self._untrusted = idea_workers(self._benchmark.options, self._startup)
            self._shown_for = setup.seed
        self._shared, self._untrusted_setup = shared, setup

    def _in_clean(self, task: Task) -> Any:
        return self._clean.run_one(self._clean_setup, task)

    def _in_untrusted(self, task: Task) -> Any:
        return self._untrusted.run_one(self._untrusted_setup, task)

    def _try_the_benchmark(self) -> None:
        """Check that untrusted workers load the same data as the clean ones, which score."""
        known = self._benchmark.preflight
        self._set_up(known.setup)
        # A whole run is made, because a Dataset opens its files only as it trains.
        wanted = PreflightOptions("loop", full_rehearsal=True)
        try:
            rows = self._in_untrusted(Task(f"{_UNTRUSTED}:benchmark", wanted, "Loading the track"))
            if rows != known.track.rows:
                raise HoldsupError("It finds other data there. Seed all that it draws at random.")
        except (HoldsupError, RuntimeError) as error:
            place, cure = "a second process", ""
            if self._startup.sandbox:
                place, cure = "the sandbox", _IF_A_FILE_IS_MISSING
            message = f"The track or the baseline does not work in {place}. {error}{cure}"
            raise HoldsupError(message) from None

    def _judged(self, task: Task, reply: object) -> object:
        if task.function.endswith(":count"):
            return claims.read(Count, reply)
        if isinstance(group := task.argument, TrialGroup):
            if len(handed_in := claims.read(list[Unscored], reply)) != len(group.trials):
                raise HoldsupError(f"{task.label} gave the wrong number of outcomes.")
            pairs = list(zip(group.trials, handed_in, strict=True))
            return self._in_clean(replace(task, function=f"{_SCORER}:score", argument=pairs))
        if isinstance(wanted := task.argument, PreflightOptions):
            clean: Preflight = self._in_clean(
                replace(task, argument=replace(wanted, full_rehearsal=False))
            )
            idea = self._untrusted_setup.idea
            assert isinstance(idea, InFile)
            return claims.joined(clean, claims.read(IdeaClaim, reply), idea, self._code)
        return claims.read(Evidence, reply)

    def cross_checked(self, task: Task, count: Count) -> Count:
        """The idea's count, marked as incomplete if it takes more CPU time than that explains."""
        group = task.argument
        assert isinstance(group, TrialGroup)
        knobs = self._benchmark.preflight.arms["baseline"].spec.knobs
        baseline = Side("baseline", defaults(knobs), self._in_clean)
        trial = group.trials[0]
        idea = Side("idea", dict(trial.knobs), self._in_untrusted)
        if group.arm == "idea" and hides_work(idea, count, baseline, trial.seed, task.timeout):
            count = replace(count, uncounted=[*count.uncounted, UNSEEN])
        return count


class IsolatedRunner(IdeaRunner):
    """Trains the baseline in clean workers, and the agent's arms in untrusted ones."""

    def __init__(self, preflight: Preflight, bench: Bench, workers: IsolatedWorkers) -> None:
        super().__init__(preflight, bench)
        self._workers = workers

    def note_reuse(self) -> None:
        """Says nothing: these trials never come from the user's store."""

    def _run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Any]]:
        # The two sides take turns, because each has a worker for every core.
        clean = [job for job in jobs if job.arm == "baseline"]
        for index, result in self._workers.run_clean(self._shared, [job.task for job in clean]):
            yield clean[index], result
        yield from super()._run([job for job in jobs if job.arm != "baseline"])

    def _counted(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Count]]:
        # All counts end before any is timed, so that no other work disturbs the timing.
        for job, count in list(self._run(jobs)):
            yield job, self._workers.cross_checked(job.task, count)


def _untrusted(task: Task) -> Task:
    return replace(task, function=f"{_UNTRUSTED}:{task.function.partition(':')[2]}")
