"""What two programs are judged by: the metric, its guards, and the score that tuning goes by."""

from collections.abc import Iterator, Mapping

from holdsup._data.goals import Goal, goal_of, goals, is_cost, is_of_the_test_set
from holdsup._errors import HoldsupError
from holdsup._options.declaring import each
from holdsup._options.script import ScriptOptions
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import WALL_TIME
from holdsup._protocol.trial import Criterion, Purpose


class Criteria:
    """In "--metric wall_time --guard val_loss:1%", tuning serves the guard.

    No learning rate makes a run faster, but a poor one for the baseline makes any change look
    harmless.
    """

    def __init__(self, options: ScriptOptions) -> None:
        self._options = options
        metric, _ = goals(options.metric, None, options.higher_is_better)
        self.main = Criterion(*metric, options.rules.margin, "main")
        self.guards = list(_guards(options, metric))
        every = [self.main, *self.guards]
        names = [criterion.name for criterion in every]
        if twice := [name for name in names if names.count(name) > 1]:
            raise HoldsupError(
                f"{twice[0]} is judged twice. To ask that the metric be no worse, give --margin "
                "and --require no_worse."
            )
        if any(each.name == WALL_TIME and each.higher_is_better for each in every):
            raise HoldsupError(f"{WALL_TIME} is a run's seconds, so lower is better.")
        tunes_a_cost = is_cost(options.tune_on or "")
        self.served = next((x for x in every if is_cost(x.name) == tunes_a_cost), self.main)
        """The criterion that tuning serves."""
        self.further = [criterion for criterion in every if criterion is not self.served]
        known = (Goal(x.name, x.higher_is_better) for x in (self.served, *self.further))
        self.tuned_on = goal_of("--tune-on", options.tune_on or self.served.name, *known)
        self.would_tune_on_test = options.tune_on is None and is_of_the_test_set(self.served.name)

    def names_for(self, purpose: Purpose) -> tuple[str, ...]:
        """The scores of a run, each once, with the one that it is for first.

        Tuning asks for the judged ones too, so that a wrong name shows at the first run.
        """
        judged = [criterion.name for criterion in (self.served, *self.further)]
        wanted = [self.tuned_on.name, *judged] if purpose == "tuning" else judged
        return tuple(dict.fromkeys(wanted))

    def refuse_unsafe_tuning(self) -> None:
        if self._options.margin is None and self.served is self.main:
            raise HoldsupError(
                "Give --margin, the smallest gain that matters (2% is usual). "
                "Without one, luck in tuning alone often passes for a gain."
            )
        if self.would_tune_on_test:
            name = self.served.name
            raise HoldsupError(
                f"Settings that are chosen on {name} fit the luck of its test rows, which "
                "then passes for a gain. Name a validation score, as in --tune-on val_loss. If "
                f"each seed draws new test rows, say so with --tune-on {name}."
            )


def with_direction(goal: Goal | Criterion) -> str:
    return f"{'max' if goal.higher_is_better else 'min'}:{goal.name}"


def _guards(options: ScriptOptions, metric: Goal) -> Iterator[Criterion]:
    given = options.guards
    texts = [f"{k}:{x}" for k, x in given.items()] if isinstance(given, Mapping) else each(given)
    for text in map(str, texts):
        name, _, margin = text.rpartition(":")
        if name.strip() in ("", "min", "max"):
            raise HoldsupError(
                f"--guard {text} needs a score and the loss that it may take, as in val_loss:1%."
            )
        yield Criterion(*goal_of("--guard", name.strip(), metric), Margin.parse(margin), "guard")
