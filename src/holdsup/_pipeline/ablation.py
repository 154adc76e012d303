"""`--ablate`: after a study, race the idea against itself without each of its parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._pipeline.subject import Plan, Subject
from holdsup._pipeline.watching import show
from holdsup._protocol import ablation as rules
from holdsup._protocol.budget import fewest_runs
from holdsup._protocol.study import study
from holdsup._report import Ablation, Part, Report, counted_race
from holdsup._runtime.temporary import without_local_paths
from holdsup._view.advice import budget_to_settle

_FOR_A_LEAN_BRANCH = 0.2  # of the runs
_RUNS_A_PART = 30  # for the budget to go on with


def ablation_of(subject: Subject, plan: Plan, whole: Report) -> Ablation | None:
    """The parts get what the study left of a budget, or as much again if none was given."""
    if not (main := counted_race(whole)):
        return None
    spec, ablation = subject.spec(plan), Ablation(parts=subject.parts())
    if len(parts := ablation.parts) > 1:
        spent = (whole.runs or 0) + spec.reserved_runs if plan.runs else 0
        runs, known_runs = spec.budget.runs - spent, 0 if spec.idea.knobs else main.n_idea
        races = _Races(subject, plan, whole, ablation, known_runs)
        first = [part for part in parts if not part.group]
        # Without these shares, parts that are never decided would leave nothing for later steps.
        until = runs * (1 - _FOR_A_LEAN_BRANCH if parts[-1].kind == "commit" else 1)
        races.test(first, until / 2 if len(first) < len(parts) else until, at_most=runs)
        races.test(rules.members_in_order(parts), until, at_most=runs)
        subject.lean_branch(whole, ablation, runs - ablation.runs)
        ablation.interaction = rules.interaction_of(main, parts, spec.rules)
    if main.effect == "inconclusive":  # The study itself would take any further runs.
        ablation.budget = budget_to_settle(whole, spec.budget, main)
    elif len(parts) > 1 and any(map(_is_unsettled, parts)):
        each = max(_RUNS_A_PART, 2 * fewest_runs(spec))
        wanted = (whole.runs or 0) + max(2 * ablation.runs, each * len(parts))
        ablation.budget = 10 * math.ceil(max(wanted, 2 * (plan.runs or 0)) / 10)
    if ablation.budget:
        ablation.command = subject.command(replace(plan, runs=ablation.budget))
    return ablation


def _is_unsettled(part: Part) -> bool:
    return part.comparison.effect == "inconclusive" if part.comparison else not part.failure


@dataclass
class _Races:
    subject: Subject
    plan: Plan
    whole: Report
    ablation: Ablation
    known_runs: int
    """The whole's runs so far, which every race reuses if nothing is tuned."""

    def test(self, parts: Sequence[Part], until: float, at_most: int) -> None:
        """Share the runs up to `until` evenly. If that gives each part too few, the first parts get
        the fewest that are of use, as far as `at_most` allows."""
        for index, part in enumerate(parts):
            if self.ablation.runs + rules.FEWEST_PAIRS > at_most:
                return
            share = int(until - self.ablation.runs) // (len(parts) - index)
            part.tests = rules.tests_beside(part, self.ablation.parts)
            with self.subject.bench.for_a_while() as bench:
                for rival in self.subject.without(part, self.whole, bench):
                    try:
                        self._race(part, rival, share, at_most - self.ablation.runs)
                    except HoldsupError as error:
                        part.failure = without_local_paths(str(error).splitlines()[0], Path.cwd())
                    else:
                        break

    def _race(self, part: Part, rival: Subject, share: int, left: int) -> None:
        spec, known = rival.spec(self.plan), 0 if part.as_added else self.known_runs
        fewest = max(fewest_runs(spec), 2 * rules.fewest_pairs(self.whole.comparisons[0]))
        part.failure = None
        if left + min(left, known) < fewest:
            return
        runs = max(share + min(share, known), fewest)
        rival.bench.meter.note(f"Testing without this part: {part.name}")
        spec = replace(rules.bare(spec, runs, part.tests), asks_no_worse=False)
        result = study(spec, rival.runner, partial(show, rival.bench))
        part.comparison, part.knobs = result.comparisons[0], result.arms[0].knobs
        self.ablation.runs += (result.runs or 0) - min(part.comparison.n_idea, known)
        if known:
            self.known_runs = max(known, part.comparison.n_idea)
