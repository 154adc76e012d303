"""What the studies of one command share: its workers, its store and its progress display."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from holdsup._options.shared import StudyOptions
from holdsup._runtime.executors import Executor, executor_for
from holdsup._runtime.progress import Meter, meter_for
from holdsup._runtime.workers import idea_startup
from holdsup._store import Store


@dataclass
class Bench:
    options: StudyOptions
    workers: Executor
    cleanup: ExitStack
    """Closes whatever is opened for the command, such as the store and any checkouts."""
    trained: set[str] = field(default_factory=set)
    """The keys of the jobs that this command has run."""
    vouched_for: set[str] = field(default_factory=set)
    """The scopes whose stored runs a replay has confirmed."""
    hides_test_scores: bool = False
    """Whether an agent's work is judged. Nothing then shows a test score before the report does."""
    reports_store: Store | None = None
    """Where the reports go, if `store` is only for trials."""

    @contextmanager
    def for_a_while(self) -> Iterator["Bench"]:
        """The same bench, whose checkouts are removed at the end of the `with` block."""
        with ExitStack() as cleanup:
            bench = replace(self, cleanup=cleanup)
            bench.meter, bench.store = self.meter, self.store
            yield bench

    @cached_property
    def meter(self) -> Meter:
        return self.cleanup.enter_context(meter_for(self.options.progress))

    @cached_property
    def store(self) -> Store:
        """Opened on first use, so that a dry run or a refused command creates no folder."""
        return self.cleanup.enter_context(Store(self.options.store))

    @cached_property
    def trainers(self) -> Executor:
        """Where an idea's trials run: on the cluster if there is one, or else on `workers`."""
        options = self.options
        if not options.cluster:
            return self.workers
        cluster = executor_for(idea_startup(), options.workers, options.cluster, self.store.folder)
        return self.cleanup.enter_context(cluster)
