"""The race that a hypothesis asks for, fixed before any agent starts."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from holdsup._agent.hypothesis import RACE, Hypothesis
from holdsup._bench.files import DataFile
from holdsup._bench.references import names_table
from holdsup._bench.settings import Settings
from holdsup._bench.stages import surveyed
from holdsup._bench.survey import Errand, Order, Setup, Survey
from holdsup._digest import digest
from holdsup._errors import HoldsupError
from holdsup._executors import Executor, Task
from holdsup._protocol.margin import Margin
from holdsup._protocol.rules import Rules
from holdsup._tracks import DEFAULT_TRACK

_OF_THE_TRACK = ("target", "task", "model")


def settings_for(hypothesis: Hypothesis, folder: Path, options: Settings) -> Settings:
    """The command line wins over the hypothesis, whose paths start from its own `folder`.

    Track and baseline are always named, so that idea.py's own choice of them never counts.
    """
    asked = {name: getattr(hypothesis, name) for name in RACE}
    if options.track is not None:
        asked |= dict.fromkeys(_OF_THE_TRACK)
    for name, default in (("track", DEFAULT_TRACK), ("baseline", "baseline")):
        asked[name] = _anchored(asked[name] or default, folder)
    given = {name: value for name in RACE if (value := getattr(options, name)) is not None}
    for name in given.keys() & {"track", "baseline"}:
        given[name] = _anchored(str(given[name]), Path())
    settings = replace(options, **asked | given)
    Rules(Margin.parse(settings.margin or 0), max_seeds=settings.max_seeds)  # refuses bad ones
    return settings


def _anchored(name: str, folder: Path) -> str:
    if not Path(name).suffix:  # a built-in name
        return name
    return str((folder / Path(name).expanduser()).resolve())


@dataclass(frozen=True)
class Race:
    settings: Settings
    survey: Survey
    """Of the track and the baseline alone."""
    files: dict[str, DataFile]
    """The user's files that the two are made of."""

    @classmethod
    def rehearsed(cls, settings: Settings, executor: Executor) -> "Race":
        """A mistake in the track or the baseline shows here, and costs no call of the agent."""
        survey = surveyed(settings, executor, Errand("loop"))
        project = survey.setup.project
        paths = [*project.files, *(module.path for module in project.modules.values())]
        paths += [str(settings.track)] * names_table(settings.track)
        return cls(settings, survey, {p: DataFile.at(p) for p in paths if Path(p).is_file()})

    @property
    def margin(self) -> Margin:
        given = self.settings.margin
        return Margin.parse(self.survey.track.margin if given is None else given)

    @property
    def fingerprint(self) -> str:
        survey, settings = self.survey, self.settings
        made_of = survey.track.fingerprint, survey.arms[0].fingerprint
        return digest([made_of, str(self.margin), settings.max_seeds, settings.device])

    @property
    def description(self) -> str:
        track, baseline = self.survey.track, self.settings.baseline
        rival = "the standard baseline" if baseline == "baseline" else f"the baseline {baseline}"
        return (
            f"The idea will race {rival} on the track `{track.name}`, with the model "
            f"`{track.model}`. The metric is {track.metric}, and the margin is {self.margin}."
        )

    @property
    def check_command(self) -> str:
        given = ((name, getattr(self.settings, name)) for name in RACE if name != "margin")
        options = [word for name, value in given if value for word in (f"--{name}", value)]
        return shlex.join(["holdsup", "check", "idea.py", *options])

    def verify(self) -> None:
        for path, file in self.files.items():
            if not file.lies_at(path):
                raise HoldsupError(
                    f"{path}, a part of the track or the baseline, changed since this command "
                    "began. If you did not edit it, an agent did: restore it before you go on."
                )


class Segregated(Executor):
    """Trains the baseline in workers that never load the idea, where no patch can cripple it."""

    def __init__(self, tainted: Executor, clean: Executor, clean_setup: Setup) -> None:
        self._tainted, self._clean, self._clean_setup = tainted, clean, clean_setup

    def run(self, shared: object, tasks: Sequence[Task]) -> Iterator[tuple[int, Any]]:
        of_baseline = [isinstance(t.argument, Order) and t.argument.arm == 0 for t in tasks]
        sides = (True, self._clean, self._clean_setup), (False, self._tainted, shared)
        for side, executor, setup in sides:  # in turn, as each side has a worker for every core
            indices = [index for index, baseline in enumerate(of_baseline) if baseline == side]
            for position, result in executor.run(setup, [tasks[index] for index in indices]):
                yield indices[position], result

    def close(self) -> None:
        """Both executors belong to the caller."""
