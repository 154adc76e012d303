"""The two tasks that the coordinator gives to workers."""

from holdsup._bench.survey import Errand, Order, Setup, Survey
from holdsup._protocol.trial import Outcome
from holdsup._training.cost import cost_of
from holdsup._training.engines import train_trials
from holdsup._training.loading import leaving_others_alone
from holdsup._training.surveying import take_survey
from holdsup._training.trainee import Lesson
from holdsup._training.workshop import Workshop

_current: Workshop | None = None


def survey(setup: Setup, errand: Errand) -> Survey:
    shop = Workshop(setup)
    with shop.open():
        return take_survey(shop, errand)


def train(setup: Setup, order: Order) -> list[Outcome]:
    global _current
    if _current is None or _current.setup is not setup:
        _current = Workshop(setup)
    shop, arm = _current, _current.arms[order.arm]
    lesson = Lesson(shop.arena, arm.idea, order.stretch, order.keep_weights, shop.arms[0].idea)
    with shop.open(), leaving_others_alone(arm.name), shop.blaming(arm):
        if order.trials[0].purpose == "cost":
            return [Outcome(0.0, cost=cost_of(lesson, order.trials[0], stacked=order.stacked))]
        return train_trials(lesson, order.trials, stacked=order.stacked)
