"""Which of an idea's studies count, and which of them another study has superseded.

The cards, the catalogue, its false-discovery correction and `list` all ask here, so they agree.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from holdsup._history.attempts import continues
from holdsup._history.studies import Study
from holdsup._protocol.rules import first_seed


@dataclass
class Supersession:
    status: Literal["stands", "replication", "continued", "replaced", "outranked"] = "stands"
    instead: Study | None = None
    """The study that replaces or outranks this one."""
    replications: list[Study] = field(default_factory=list)
    """For a study that stands: itself and its repeats on other seeds, oldest first."""

    @property
    def stands(self) -> bool:
        return self.instead is None


def supersessions(studies: Iterable[Study]) -> dict[Study, Supersession]:
    """The status of each of `studies`, which must be given oldest first and keep their order.

    Studies compete only if they share their idea, track, model, baseline and metric. A fairer study
    outranks a less fair one. Among equally fair studies, a later one replaces an earlier one if the
    idea was edited or the seeds are the same. The same code on fresh seeds is a replication, and
    both studies stand. A study that was continued with more runs counts only as the start of the
    longer study, even if it is run again.
    """
    found: dict[Study, Supersession] = {}
    places: dict[tuple[str, str, str | None], list[Study]] = defaultdict(list)
    for study in studies:
        found[study] = Supersession()
        places[study.name, study.track, study.model].append(study)
    for place in places.values():
        found |= _in_one_place(place)
    return found


def distinct(studies: Iterable[Study]) -> dict[Study, Supersession]:
    """As `supersessions`, but a study that was continued appears only at its full length."""
    return {study: s for study, s in supersessions(studies).items() if s.status != "continued"}


def _in_one_place(studies: Sequence[Study]) -> dict[Study, Supersession]:
    ranks, continued = _ranks(studies), _continued(studies)
    order = {study: number for number, study in enumerate(studies)}
    groups: dict[object, _Replications] = {}  # keyed by baseline and metric
    found: dict[Study, Supersession] = {}
    are_complete = True  # whether every group so far knows both its baseline and its metric
    for study in sorted(ranks, key=lambda study: (study in continued, ranks[study])):
        if are_complete and None not in study.question:
            rivals = [groups[study.question]] if study.question in groups else []
        else:
            rivals = [group for group in groups.values() if _compete(group.first, study)]
        if other := next(filter(None, (x.displacing(study, ranks) for x in rivals)), None):
            by_date = order[other] > order[study] and "failed" in (
                other.report.gate,
                study.report.gate,
            )
            is_outranked = ranks[other] < ranks[study] and not by_date
            found[study] = Supersession("outranked" if is_outranked else "replaced", other)
            if study in continued:
                found[study].status = "continued"
        elif study.question in groups:
            groups[study.question].add(study)
        else:
            groups[study.question] = _Replications(study)
            are_complete &= None not in study.question
    for group in groups.values():
        alike = list(reversed(group.by_seed.values()))
        for study in alike:
            found[study] = Supersession(
                "stands" if study is alike[0] else "replication", None, alike
            )
    return found


class _Replications:
    """Studies that stand together: they ran the same code, each on seeds of its own."""

    def __init__(self, first: Study) -> None:
        self.first, self.by_seed = first, {_seeds(first): first}

    def add(self, study: Study) -> None:
        self.by_seed[_seeds(study)] = study

    def displacing(self, study: Study, ranks: Mapping[Study, tuple[bool, bool]]) -> Study | None:
        """The study that supersedes `study`, or None if `study` is a further replication."""
        if ranks[self.first] < ranks[study] or not _replicates(self.first, study):
            return self.first
        return self.by_seed.get(_seeds(study))


def _seeds(study: Study) -> int | None:
    return None if study.seed is None else first_seed(study.seed)


def _continued(studies: Sequence[Study]) -> set[Study]:
    """The studies that a longer study continues. Only those of one code and seed need comparing."""
    alike = defaultdict(list)
    for study in studies:
        if idea := study.report.idea:
            for mark in filter(None, (idea.fingerprint, idea.syntax)):
                alike[_seeds(study), study.question, mark].append(study)
    return {
        study
        for group in alike.values()
        for study in group
        if any(_continues(other, study) for other in group)
    }


def _ranks(studies: Sequence[Study]) -> dict[Study, tuple[bool, bool]]:
    """How fair each study is, where lower is fairer, with the newest study first.

    A study that failed its gate is ranked so that it outranks no later study.
    """
    ranks, worst = {}, (False, False)
    for study in reversed(studies):
        own = bool(study.unfair), study.met_weaker_baseline
        worst = max(worst, own)
        ranks[study] = worst if study.report.gate == "failed" else own
    return ranks


def _compete(a: Study, b: Study) -> bool:
    """Whether two studies ask the same question. A study with no comparison competes with any."""
    return all(x == y or None in (x, y) for x, y in zip(a.question, b.question, strict=True))


def _replicates(a: Study, b: Study) -> bool:
    if a.baseline is None or b.baseline is None or a.seed is None or b.seed is None:
        return False
    return a.has_code_of(b) and _seeds(a) != _seeds(b)


def _continues(later: Study, earlier: Study) -> bool:
    return continues(later.report, earlier.report) and later.has_code_of(earlier)


def pointer(study: Study, supersession: Supersession) -> str:
    """A sentence, without its full stop, that says why another study supersedes `study`."""
    assert supersession.instead
    if _continues(supersession.instead, study):
        return "This study was also run for longer"
    if supersession.status != "outranked":
        return "A later study replaces this one"
    if study.unfair and not supersession.instead.unfair:
        return "A fair study outranks this one"
    return "A study against the fully tuned baseline outranks this one"
