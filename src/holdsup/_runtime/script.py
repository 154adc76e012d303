"""The parsed options of `script`: two programs, and the folders that they run in."""

import os
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir

from holdsup._errors import HoldsupError
from holdsup._options.declaring import each
from holdsup._options.script import Paths, ScriptOptions
from holdsup._protocol.trial import BASELINE, ArmSpec
from holdsup._report import Source
from holdsup._runtime.checkouts import Checkout, Surroundings
from holdsup._runtime.criteria import Criteria, with_direction
from holdsup._runtime.workspaces import WorkingTree, Workspace
from holdsup._sources.function import Function
from holdsup._sources.program import OUT, Program, parse_knobs, spelt
from holdsup._sources.repository import Repository
from holdsup._text import command_line


class Script:
    def __init__(self, options: ScriptOptions) -> None:
        self.options, self.rules, self.criteria = options, options.rules, Criteria(options)
        declared = parse_knobs(options.knobs)
        given = {
            BASELINE: options.baseline,
            "idea": options.baseline if options.idea is None else options.idea,
        }
        self.functions = {
            arm: Function.parse(arm, x, declared) for arm, x in given.items() if callable(x)
        }
        self.commands = {
            arm: Program.parse(f"--{arm}", x, declared)
            for arm, x in given.items()
            if not callable(x)
        }
        self.programs: dict[str, Function | Program] = {**self.functions, **self.commands}
        self.arms = (
            ArmSpec(BASELINE, "baseline", self.programs[BASELINE].knobs),
            ArmSpec("idea", "idea", self.programs["idea"].knobs),
        )
        self.knobs = {name: knob for arm in self.arms for name, knob in arm.knobs.items()}
        for name in declared.keys() - self.knobs.keys():
            if self.functions:
                raise HoldsupError(
                    f"Neither function takes the knob {name}, or both have it bound."
                )
            raise HoldsupError(f"Neither command uses the knob {name}. Put {{{name}}} into one.")
        self.tunes = bool(self.knobs) and not self.rules.protocol.screens
        if self.tunes:
            self.criteria.refuse_unsafe_tuning()
        if options.scores is not None:
            self._require_own_folders(str(options.scores))
        self.shared, self.excluded = _absolute(options.share), _absolute(options.exclude)
        self.protected = _absolute(options.protect)

    @cached_property
    def workspaces(self) -> dict[str, Workspace]:
        """Where each command runs. Functions have none."""
        return self._checkouts() if self.options.has_revision else self._working_trees()

    @cached_property
    def sources(self) -> dict[str, Source]:
        of_functions = {
            arm: Source(command=str(function), fingerprint=function.code.fingerprint)
            for arm, function in self.functions.items()
        }
        return of_functions or {arm: space.source for arm, space in self.workspaces.items()}

    def protected_changes(self) -> list[Path]:
        """The protected files in which the two arms differ."""
        if not self.protected:
            return []
        baseline, idea = self.workspaces.values()
        protected = {x for path in self.protected for x in baseline.reached_through(path)}
        # A link in place of a folder changes what lies in that folder.
        return [
            path
            for path in baseline.differences(idea)
            if any(path.is_relative_to(x) or x.is_relative_to(path) for x in protected)
        ]

    def number(self, arm: str) -> int:
        """A hash that picks a screening's seeds."""
        return (
            int(self.sources[arm].fingerprint, 16)
            if self.functions
            else self.workspaces[arm].number
        )

    @property
    def track(self) -> str:
        """The name of what is trained."""
        return self.options.name or self.programs[BASELINE if self.functions else "idea"].name

    def command(self, **changed: object) -> str:
        """The command that repeats the study, with every guess, like the direction, spelt out."""
        criteria = self.criteria
        commits = {
            f"{arm}_rev": space.commit and space.commit.hash
            for arm, space in self.workspaces.items()
        }
        tunes = self.knobs and not criteria.would_tune_on_test
        spelt_out = {
            **self.programs,
            **commits,
            "share": each(self.options.share),
            "exclude": each(self.options.exclude),
            "protect": each(self.options.protect),
            "knob": [f"{name}={spelt(knob)}" for name, knob in self.knobs.items()],
            "knobs": None,
            "metric": self.options.metric,
            "guard": [f"{with_direction(guard)}:{guard.margin}" for guard in criteria.guards],
            "guards": None,
            "tune_on": with_direction(criteria.tuned_on) if tunes else None,
            "higher_is_better": criteria.main.higher_is_better,
            "lower_is_better": not criteria.main.higher_is_better,
            "margin": self.rules.margin,
            "seed": self.options.seed,
            "budget": self.options.limit,
            # More runs at once than the user allowed might not fit in memory.
            "workers": self.options.workers or None,
            "gpus": ",".join(self.options.gpu_ids) or None,
        }
        others = {k: x for k, x in self.options.non_default().items() if k not in spelt_out}
        flags = spelt_out | others | changed
        return _as_a_call(flags) if self.functions else command_line("script", **flags)

    def _require_own_folders(self, scores: str) -> None:
        if not scores.startswith(OUT) or ".." in Path(scores).parts:
            raise HoldsupError(
                f"--scores must lie in {OUT}, as in --scores '{OUT}/{Path(scores).name}'. That is "
                "a new folder for each run, so no run can be given another's scores."
            )
        for arm in (arm for arm, command in self.commands.items() if not command.has_folder):
            raise HoldsupError(
                f"With --scores, --{arm} must tell the program where to write, as in "
                f"--output-dir {OUT}. No knob may be called out."
            )

    def _working_trees(self) -> dict[str, Workspace]:
        return {
            arm: WorkingTree(program, self.shared, untracked=self.rules.protocol.screens)
            for arm, program in self.commands.items()
        }

    def _checkouts(self) -> dict[str, Workspace]:
        """If one arm needs a checkout, both get one, so that they meet the same conditions."""
        options, screens = self.options, self.rules.protocol.screens
        repository, store = Repository.around(Path.cwd()), Path(options.store).resolve()
        under = store if options.cluster else Path(gettempdir())
        around = Surroundings(repository, under, store, self.shared, self.excluded, screens)
        workspaces: dict[str, Workspace] = {}
        for arm, revision in ((BASELINE, options.baseline_rev), ("idea", options.idea_rev)):
            commit = None if revision is None else repository.commit(f"--{arm}-rev", revision)
            workspaces[arm] = Checkout(self.commands[arm], commit, around)
        return workspaces


def _as_a_call(flags: dict[str, object]) -> str:
    """The flags as keywords of `holdsup.script`, since no command line can name a function."""
    arms = [f"{arm}={_partial(str(flags.pop(arm)))}" for arm in (BASELINE, "idea")]
    flags |= {"knobs": flags["knob"], "guards": flags["guard"], "knob": None, "guard": None}
    del flags["lower_is_better"]
    given = {name: x for name, x in flags.items() if x is not None and x != []}
    plain = {name: x if isinstance(x, int | float | list) else str(x) for name, x in given.items()}
    return f"holdsup.script({', '.join([*arms, *(f'{k}={x!r}' for k, x in plain.items())])})"


def _partial(label: str) -> str:
    name, has_arguments, arguments = label.partition("(")
    return f"partial({name}, {arguments}" if has_arguments else name


def _absolute(given: Paths) -> list[Path]:
    """Paths in the form that git gives a repository's root: with linked parent folders resolved."""
    paths = (Path(os.path.abspath(Path(str(path)).expanduser())) for path in each(given))  # noqa: PTH100
    return [
        path if path.is_relative_to(Path.cwd()) else path.parent.resolve() / path.name
        for path in paths
    ]
