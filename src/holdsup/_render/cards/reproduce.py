"""A report's command as it runs in an empty folder, with none of its author's paths."""

import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path

from holdsup._report import Report, Reproduction
from holdsup._text import words_of

_OUTSIDE = ("/", "~/", "../")
# A path inside a longer word, as in a shell command. This matches only what must be a path, and
# leaves out system folders, which are the same on every machine.
_EMBEDDED = re.compile(
    r"""(?<![^\s='"\[])(?!/(?:bin|dev|etc|proc|usr)/)"""
    r"""(?:~|\.\.|/[\w.-]+)(?:/[\w.{}-]+)+(?![^\s'",)\]])"""
)


def short_names(roots: Mapping[Path, Path]) -> dict[Path, str]:
    """Shorten each path to its part below its root.

    If two names would clash, all of them keep as many of the root's last folders as it takes.
    """

    def names(depth: int) -> Iterator[tuple[Path, str]]:
        for path, root in roots.items():
            name = Path(*path.parts[max(len(root.parts) - depth, 0) :]).as_posix()
            yield path, f"./{name}" if name.startswith(("-", "~")) else name

    attempts = (dict(names(depth)) for depth in count())
    return next(found for found in attempts if len(set(found.values())) == len(roots))


def reproduction(report: Report) -> Reproduction | None:
    """How to repeat a report: as its study recorded, or else as worked out from its command."""
    if report.reproduction or not (command := report.command):
        return report.reproduction
    words = words_of(command)
    code = report.idea.code if report.idea and words[1:2] == ["run"] else None
    idea = [word for word in words[2:3] if code and ".py" in word]
    # The options of these commands name arms, which may look like paths, so leave them out.
    if report.kind in ("compare", "audit"):
        words = [*takewhile(lambda word: not word.startswith("--"), words)]
    paths = [*idea, *(path for word in words for path in _paths(word, report))]
    names = short_names({path: _root(path) for path in map(Path, paths)})
    for path in sorted(paths, key=len, reverse=True):
        name = names[Path(path)]
        command = command.replace(shlex.quote(path), shlex.quote(name)).replace(path, name)
    named = [re.sub(r"(?<=\.py):\w+$", "", name) for name in names.values()]
    files = {named[0]: code} if idea and code else {}
    return Reproduction(command=command, files=files, needs=named[len(files) :])


def portable_command(report: Report) -> str | None:
    return found.command if (found := reproduction(report)) else None


def portable_variant(report: Report, command: str | None) -> str | None:
    """Another command on the same files as the report's, without its author's paths."""
    return portable_command(report.model_copy(update={"command": command, "reproduction": None}))


def going_on(report: Report) -> str | None:
    """The report's own command, with the budget that would settle its ablation."""
    if not ((ablation := report.ablation) and ablation.command):
        return None
    if not report.reproduction:
        return portable_variant(report, ablation.command)
    command = report.reproduction.command
    if command.startswith("holdsup."):  # a call in Python, as classes were passed
        return re.sub(r", budget=\w+", "", command)[:-1] + f", budget={ablation.budget})"
    return re.sub(r" --budget \S+", "", command) + f" --budget {ablation.budget}"


def _root(path: Path) -> Path:
    """The folder above a file's name, or above its first placeholder, as in fold{seed}/rows.csv."""
    return next((folder for folder in path.parents if "{" not in str(folder)), path.parent)


def _paths(word: str, report: Report) -> list[str]:
    # The arguments of `script` are whole shell commands, and never bare paths.
    is_whole = word.startswith(_OUTSIDE) and report.kind != "script"
    return [word] if is_whole else _EMBEDDED.findall(word)


def requirement(report: Report, found: Reproduction) -> str | None:
    """What the command needs that only its author has."""
    if report.kind == "script":
        return "the author's program and its data, at any commits that it names"
    if report.kind in ("compare", "audit"):
        return "the author's results" if report.kind == "compare" else "the audited report"
    if found.command.startswith("holdsup."):
        return "the classes that it names, which the author defined in Python"
    # The report does not record which files the study read, so the list may be incomplete.
    if found.files and not report.reproduction:
        return "any other file of the author's that it names or imports"
    return "the author's own data, track or other code" if found.needs else None
