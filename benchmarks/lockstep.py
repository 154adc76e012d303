"""Several studies of one idea at once, so that their trials share stacks.

A stack of 4 trials takes nearly as long as one of 32, and most rounds of a study are small. The
studies learn nothing from each other, though a trial's last digits may depend on its stack.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import islice
from queue import Queue
from threading import Thread

from holdsup._protocol.study import study


class Study:
    """A study in a thread, and its runner, which passes each call on to the main thread."""

    def __init__(self, spec):
        self.calls, self.answers = Queue(), Queue()
        Thread(target=self._conduct, args=[spec], daemon=True).start()

    def _conduct(self, spec):
        try:
            self.calls.put(("end", study(spec, self)))
        except Exception as error:
            self.calls.put(("fail", error))

    def begin(self, stage, trials):
        pass

    def train(self, requests):
        self.calls.put(("train", requests))
        return self.answers.get()

    def count(self, requests):
        self.calls.put(("count", requests))
        return self.answers.get()


def in_lockstep(specs, runner):
    """`specs` holds studies by any key. Yields each key with its result, as the study ends."""
    running = {key: Study(spec) for key, spec in specs.items()}
    while running:
        training = {}
        for key, each in list(running.items()):
            match each.calls.get():
                case "train", requests:
                    training[each] = requests
                case "count", requests:
                    each.answers.put(runner.count(requests))
                case "end", result:
                    del running[key]
                    yield key, result
                case "fail", error:
                    raise error
        outcomes = trained_together([x for requests in training.values() for x in requests], runner)
        for each, requests in training.items():
            each.answers.put(list(islice(outcomes, len(requests))))


def trained_together(requests, runner):
    """Yield each request's outcomes, after training all that are for one arm as one request."""

    def arm_of(request):
        return request.arm.key, request.arm.step_multiplier

    trials = defaultdict(list)
    for request in requests:
        trials[arm_of(request)] += request.trials
    merged = {arm_of(x): replace(x, trials=trials[arm_of(x)]) for x in requests}
    outcomes = dict(zip(merged, map(iter, runner.train(list(merged.values()))), strict=True))
    for request in requests:
        yield list(islice(outcomes[arm_of(request)], len(request.trials)))
