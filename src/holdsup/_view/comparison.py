"""One comparison in words. The terminal, the card, the table and the figures all show this view."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from holdsup._api.knob import setting_text
from holdsup._report import Comparison, Report
from holdsup._text import listed, number, plural, spaced
from holdsup._view import wording as words

VOID, UNESTABLISHED = "does not count", "not established"

_TESTS = {
    "sign_flip_exact": "exact sign-flip test",
    "sign_flip_sampled": "sign-flip test, 20,000 seeded flips",
    "sign": "exact sign test",
    "paired_t": "paired t test",
    "skewed_t": "paired t test, allowing for skew",
    "welch": "Welch's t test",
    "pooled_t": "t test with pooled noise",
}
# Beside a control's name, "helps" would seem to be said of the control.
_AGAINST_A_RIVAL = {"helps": "idea wins", "hurts": "idea loses", "no_gain": "no win"}
_OF_A_GUARD = {"helps": "better", "no_worse": "no worse", "hurts": "worse"}
_LIMITS = {
    "rows": "the test set is too small to confirm it, and more seeds would not help",
    "divergence": "diverged runs put that in doubt",
    "lost": "more runs of the leading arm have no score, and may have diverged",
    "skew": "there are too few runs to rule out a rare outlier",
    "steps": "at the runs' own last steps the other arm is ahead",
    "tuning": "more tuning could still change the result",
    "multiplicity": "the gap is not significant after Holm's correction",
}
# The limits that leave a result of `compare` undecided although its interval would decide it.
_BEYOND_THE_INTERVAL = "lost", "skew", "steps", "multiplicity"


@dataclass(frozen=True)
class ComparisonView:
    c: Comparison
    doubt: str | None = None
    """What to say in place of the effect, if the rest of the report casts doubt on the scores."""

    @property
    def is_doubted(self) -> bool:
        return self.doubt == VOID or (self.doubt is not None and self.c.effect == "helps")

    @property
    def state(self) -> str:
        """The class of the style sheet that gives the outcome its sign and colour."""
        return "absent" if self.is_doubted else self.c.effect

    @property
    def outcome(self) -> str:
        """As "no gain", "idea wins" or "not established"."""
        if self.doubt and self.is_doubted:
            return self.doubt
        if self.c.role == "guard":
            return _OF_A_GUARD.get(self.c.effect, "undecided")
        if self.c.role == "main":
            return spaced(self.c.effect)
        return _AGAINST_A_RIVAL.get(self.c.effect, "undecided")

    @property
    def arms(self) -> str:
        """As "ema against adamw on mnist"."""
        return f"{self.c.idea} against {self.c.baseline}{self.on_task}"

    @property
    def on_task(self) -> str:
        return f" on {self.c.task}" if self.c.task else ""

    @property
    def rival(self) -> str:
        return f"{self.c.baseline} (control)" if self.c.role == "control" else self.c.baseline

    @property
    def score(self) -> str:
        """The score's name, as "val_loss" or "wall_time (guard)"."""
        return f"{self.c.metric} (guard)" if self.c.role == "guard" else self.c.metric

    @property
    def direction(self) -> str:
        return words.direction(self.c.higher_is_better)

    @property
    def means(self) -> tuple[str, str]:
        """The baseline's and the idea's mean, with enough digits to show the gap between them."""
        c, digits = self.c, 4
        if c.delta and c.baseline_mean:
            digits = min(12, max(4, 2 + math.ceil(math.log10(abs(c.baseline_mean / c.delta)))))
        return number(c.baseline_mean, digits), number(c.idea_mean, digits)

    @property
    def effect(self) -> str:
        """The idea's mean minus the baseline's, as "-5.2%"."""
        return words.amount(self.c.delta, self.c)

    @property
    def margin(self) -> str:
        return words.margin(self.c)

    @property
    def confidence(self) -> str:
        return words.confidence(self.c)

    @property
    def ends(self) -> tuple[float, ...]:
        """The effect's interval as it is shown: positive scores cannot fall by more than 100%."""
        c = self.c
        scores = [x for x in (*c.baseline_scores, *c.idea_scores) if x is not None]
        if not (c.interval and c.baseline_mean and scores and min(scores) > 0):
            return c.interval or ()
        return max(c.interval[0], -c.baseline_mean), c.interval[1]

    @property
    def span(self) -> str:
        """The effect's interval, as "-7.4% to -3.1%", or an empty string if there is none."""
        return self.span_of(self.ends)

    @property
    def span_over_rows(self) -> str:
        return self.span_of(self.c.rows_interval or ())

    def span_of(self, ends: Sequence[float]) -> str:
        return " to ".join(words.amount(end, self.c) for end in ends)

    @property
    def interval(self) -> str | None:
        """As "95% interval -7.4% to -3.1%"."""
        return f"{self.confidence} interval {self.span}" if self.span else None

    @property
    def runs(self) -> str:
        """As "8 paired seeds" or "4 runs against 5, unpaired"."""
        c = self.c
        if c.trials and not c.over_tasks:
            if c.paired:
                return plural(c.n_idea, "paired search", "paired searches")
            return f"{plural(c.n_idea, 'search', 'searches')} against {c.n_baseline:,}"
        if c.paired:
            return plural(c.n_idea, "task" if c.over_tasks else "paired seed")
        return f"{plural(c.n_idea, 'run')} against {c.n_baseline:,}, unpaired"

    @property
    def test(self) -> str | None:
        c = self.c
        if c.test == "skewed_t" and any(c.regret) and c.revision >= 3:
            return f"{_TESTS[c.test]} and imperfect tuning"
        return _TESTS[c.test] if c.test else None

    @property
    def why_undecided(self) -> str | None:
        """The reason for an inconclusive result whose interval looks decisive."""
        limit = self.c.limited_by
        if limit and limit in _BEYOND_THE_INTERVAL:
            return f"the interval looks decisive, but {_LIMITS[limit]}"
        return None

    @property
    def has_diverged_runs(self) -> bool:
        return None in self.c.baseline_scores or None in self.c.idea_scores

    @property
    def why_no_effect(self) -> str:
        return "too few runs" if self.c.limited_by == "runs" else "most runs of an arm diverged"

    @property
    def change(self) -> str:
        """As "lowers mse by 5.2%"."""
        c = self.c
        if not c.delta:
            return f"leaves {c.metric} unchanged"
        if c.by_ranks:
            return f"wins {c.wins} and loses {c.idea_scores.count(2)}"
        size = words.amount(abs(c.delta), c, signed=False)
        return f"{'raises' if c.delta > 0 else 'lowers'} {c.metric} by {size}"

    @property
    def worsening(self) -> str:
        """As "val_loss rises by over 1%"."""
        way = "falls" if self.c.higher_is_better else "rises"
        return f"{self.c.metric} {way}" + (f" by over {self.margin}" if self.c.margin else "")

    @property
    def guarding(self) -> str:
        """What became of a guard, as "val_loss is no worse, to within 1%"."""
        c = self.c
        if c.effect == "hurts" and c.delta is None:
            return f"{c.metric} is NaN or infinite in most runs"
        if c.effect == "hurts":
            return f"it {self.change}, where at most {self.margin} is allowed"
        if c.effect == "inconclusive":
            return f"it is not ruled out that {self.worsening}"
        return f"{c.metric} is no worse, to within {self.margin}"

    @property
    def duel(self) -> str:
        """Which arm won, and by how much: for a control, or for the baseline at equal cost."""
        c = self.c
        gap = "" if c.delta is None else f" by {words.amount(abs(c.delta), c, signed=False)}"
        said = {
            "helps": f"the idea beats {c.baseline}{gap}",
            "hurts": f"{c.baseline} beats the idea{gap}",
            "no_gain": f"the idea does not beat {c.baseline}",
        }.get(c.effect, f"neither the idea nor {c.baseline} is shown to be better")
        if c.delta is None:
            return f"{said}: {self.why_no_effect}"
        needed = f"margin {self.margin}" if c.margin else "no margin: any clear lead wins"
        if c.idea_knobs:
            said += f", once the idea is retuned to {setting_text(c.idea_knobs)}"
        return f"{said} ({c.metric} {self.effect}, {self.interval or 'no interval'}; {needed})"

    def finding(self, idea: str, baseline: str) -> str:
        """The result as a sentence without its full stop, which calls the arms by these names."""
        c = self.c
        if c.effect == "hurts" and c.idea_mean is None:
            lost = f"{c.idea_scores.count(None)} of {plural(c.n_idea, 'run')}"
            return f"{idea} diverged in {lost}, and so loses to {baseline}"
        if c.effect in ("helps", "hurts"):
            return f"{idea} {self.change} against {baseline}, on {self.runs}"
        if c.effect == "no_worse":
            ruled_out = f"rule out that {self.worsening}"
            return f"{idea} is no worse than {baseline}: {self.runs} {ruled_out}"
        if c.effect == "no_gain":
            ruled_out = f"a gain above {self.margin}" if c.margin else "any gain"
            return f"{idea} does not beat {baseline}: {self.runs} rule out {ruled_out}"
        if c.limited_by == "runs" or c.delta is None:
            return f"{idea} cannot be compared with {baseline}: {self.why_no_effect}"
        unsettled = f"{self.runs} cannot settle whether there is a real gain"
        if c.asks_no_worse:
            unsettled = f"{self.runs} cannot rule out that {self.worsening}"
        reason = _LIMITS.get(c.limited_by or "", unsettled)
        if not c.race:
            reason = "the budget was too small to finish tuning"
        change = f"it {self.change}" if c.by_ranks else f"on average it {self.change}"
        return f"{idea} has no clear result against {baseline}: {change}, but {reason}"


def doubt_of(report: Report) -> str | None:
    """Why a gain that the report's comparisons show must not be shown as a win."""
    if report.gate == "failed":
        return VOID
    return UNESTABLISHED if report.unestablished else None


def views(report: Report) -> list[ComparisonView]:
    return [ComparisonView(c, doubt_of(report)) for c in report.comparisons]


def undecided_notes(shown: Iterable[ComparisonView]) -> list[str]:
    """A sentence for each reason why rows of a table are inconclusive despite their intervals."""
    rows: dict[str, list[str]] = {}
    for view in shown:
        if view.why_undecided:
            rows.setdefault(view.why_undecided, []).append(view.c.idea + view.on_task)
    return [f"For {listed(names, 5)}, {reason}." for reason, names in rows.items()]


def tests_used(shown: Iterable[ComparisonView]) -> str:
    return "; ".join(dict.fromkeys(view.test for view in shown if view.test))
