"""Which of an idea's studies speak for it. The cards, the catalogue and its correction ask here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from holdsup._protocol.rules import first_seed
from holdsup._render.cards.studies import Study
from holdsup._store.history import continues


@dataclass
class Standing:
    status: Literal["stands", "replication", "continued", "replaced", "outranked"] = "stands"
    instead: Study | None = None
    """The study that replaces or outranks it."""
    repeats: list[Study] = field(default_factory=list)
    """The others that stand and differ only in their seeds, oldest first."""

    @property
    def stands(self) -> bool:
        return self.instead is None


def standings(studies: Iterable[Study]) -> dict[Study, Standing]:
    """Of `studies`, oldest first, and in their order.

    Only studies of one idea on one track and model, against one baseline and on one metric,
    compete. A fairer one outranks. Among equals, an edit of the idea or another try on the same
    seeds replaces, while the same code on fresh seeds is a replication, and both stand. A study
    that went on with more seeds is only the start of the longer one, even if it is run again.
    """
    found: dict[Study, Standing] = {}
    places: dict[tuple[str, str, str | None], list[Study]] = defaultdict(list)
    for study in studies:
        found[study] = Standing()
        places[study.name, study.track, study.model].append(study)
    for place in places.values():
        found |= _in_one_place(place)
    return found


def distinct(studies: Iterable[Study]) -> dict[Study, Standing]:
    """Each test once: one that was continued counts at its full length only."""
    return {study: s for study, s in standings(studies).items() if s.status != "continued"}


def _in_one_place(studies: Sequence[Study]) -> dict[Study, Standing]:
    ranks, standing, found = _ranks(studies), list[Study](), {}
    continued = {study for study in studies if any(_continues(s, study) for s in studies)}
    for study in sorted(ranks, key=lambda study: (study in continued, ranks[study])):
        for other in (s for s in standing if _compete(s, study)):
            is_later = studies.index(other) > studies.index(study)
            by_date = is_later and "failed" in (other.report.gate, study.report.gate)
            if ranks[other] < ranks[study] and not by_date:
                found[study] = Standing("outranked", other)
                break
            if not _replicates(other, study):
                found[study] = Standing("replaced", other)
                break
        else:
            standing.append(study)
    for study in continued & found.keys():
        found[study].status = "continued"
    for study in standing:
        alike = [s for s in reversed(standing) if s.question == study.question]
        repeats = [s for s in alike if s is not study]
        found[study] = Standing("stands" if alike[0] is study else "replication", None, repeats)
    return found


def _ranks(studies: Sequence[Study]) -> dict[Study, tuple[bool, bool]]:
    """Newest first; the lower, the fairer. One that failed its gate outranks no later one."""
    ranks, worst = {}, (False, False)
    for study in reversed(studies):
        own = bool(study.unfair), bool(study.weaker)
        worst = max(worst, own)
        ranks[study] = worst if study.report.gate == "failed" else own
    return ranks


def _compete(a: Study, b: Study) -> bool:
    """One that never raced competes with any."""
    return all(x == y or None in (x, y) for x, y in zip(a.question, b.question, strict=True))


def _replicates(a: Study, b: Study) -> bool:
    if a.baseline is None or b.baseline is None or a.seed is None or b.seed is None:
        return False
    return a.has_code_of(b) and first_seed(a.seed) != first_seed(b.seed)


def _continues(later: Study, earlier: Study) -> bool:
    return continues(later.report, earlier.report) and later.has_code_of(earlier)


def pointer(study: Study, standing: Standing) -> str:
    """What to call the study that speaks instead of this one."""
    assert standing.instead
    if _continues(standing.instead, study):
        return "This study went on with more seeds"
    if standing.status != "outranked":
        return "A later study replaces this one"
    if study.unfair and not standing.instead.unfair:
        return "A fair study outranks this one"
    return "A study against the fully tuned baseline outranks this one"
