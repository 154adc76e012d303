"""Studies that began and have no report yet: stopped, killed, or still running."""

from contextlib import suppress
from datetime import datetime

from pydantic import ValidationError

from holdsup._api.about import Model
from holdsup._digest import digest
from holdsup._protocol.facts import track_label
from holdsup._protocol.interim import Interim
from holdsup._report import Design, ReportWarning
from holdsup._store import Store
from holdsup._text import plural

_PREFIX = "unfinished "


class Unfinished(Model):
    idea: str
    code: str
    """A hash of the idea's code."""
    baseline: str
    metric: str
    design: Design
    command: str | None
    """What continues the study. None if it was started from Python."""
    folder: str
    """Where the command must be run."""
    updated: datetime
    is_stopped: bool = False
    """Whether it is known to have ended. If not, it is still running, or was killed."""
    interim: Interim | None = None

    @property
    def key(self) -> str:
        """A larger budget continues a study, and an edit of the idea replaces it."""
        design = self.design.model_dump(exclude={"budget", "looks"})
        return _PREFIX + digest([self.idea, self.baseline, self.metric, design])

    @property
    def has_test_gap(self) -> bool:
        return bool(self.interim and self.interim.gap and self.interim.gap.pairs)


def keep(study: Unfinished, store: Store) -> None:
    """Note how a study stands. That it showed a gap on test data is noted apart, as an attempt."""
    notes = {study.key: study.model_dump_json()}
    if study.has_test_gap:
        notes["".join(_as_an_attempt(study))] = ""
    store.keep_notes("", notes)


def unlist(study: Unfinished, store: Store) -> None:
    """If it showed a gap, it still counts as an attempt."""
    store.drop_notes([study.key])


def forget(study: Unfinished, store: Store) -> None:
    store.drop_notes([study.key, "".join(_as_an_attempt(study))])


def unfinished_in(store: Store) -> list[Unfinished]:
    """Oldest first. A note that cannot be read is left out, as it holds no result."""
    found = []
    for text in store.notes(_PREFIX).values():
        with suppress(ValidationError):
            found.append(Unfinished.model_validate_json(text))
    return sorted(found, key=lambda study: study.updated)


def abandoned_attempts(study: Unfinished, store: Store) -> list[ReportWarning]:
    """Whoever stops a study at a poor gap, and tries other code or seeds, gets another chance."""
    of_the_idea, own = _as_an_attempt(study)
    if not (others := store.notes(of_the_idea).keys() - {own}):
        return []
    message = (
        f"{plural(len(others), 'unfinished study', 'unfinished studies')} of this idea, with other "
        "code or seeds, had already shown a gap on test data. Every attempt is another chance to "
        "be lucky, so check this result with a new --seed."
    )
    return [ReportWarning(code="unfinished_attempts", message=message)]


def _as_an_attempt(study: Unfinished) -> tuple[str, str]:
    """The prefix that all attempts at an idea on a track share, and the key of this one."""
    of_the_idea = digest([study.idea, track_label(study.design)])
    return f"gap shown {of_the_idea} ", digest([study.code, study.design.seed])
