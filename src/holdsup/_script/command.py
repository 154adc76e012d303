"""The user's commands and knobs, as typed."""

import math
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from holdsup._bench.files import DataFile, is_users
from holdsup._bench.project import Project
from holdsup._errors import HoldsupError
from holdsup._knob import Knob, Value

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
_SHELL_SYNTAX = {"|", "||", "&&", "&", ";", ">", ">>", "<", "2>&1"}
_OUTPUT_OPTION = re.compile(r"-o$|--?(\w+[-_])*(out|output|log|logfile|save)([-_]\w+)*$")
_RATE_NAMES = ("lr", "learning_rate", "learning-rate")


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    """Split once, before any value goes in, so that a value stays one argument."""
    knobs: dict[str, Knob]

    @classmethod
    def parse(cls, flag: str, given: str | Sequence[str], knobs: Mapping[str, Knob]) -> "Command":
        try:
            words = tuple(shlex.split(given) if isinstance(given, str) else map(str, given))
        except ValueError as error:
            raise HoldsupError(f"Cannot split {flag}: {error}.") from error
        if not words:
            raise HoldsupError(f"{flag} is empty.")
        if _SHELL_SYNTAX & set(words) or re.match(r"\w+=", words[0]):
            raise HoldsupError(
                f"{flag} is run without a shell. Put pipes and redirections in a script, "
                "and set a variable with `env NAME=value ...`."
            )
        if not shutil.which(words[0]):
            raise HoldsupError(f"{flag} starts with {words[0]!r}, which is not a program here.")
        names = {name for word in words for name in _PLACEHOLDER.findall(word)}
        if "seed" not in names:
            raise HoldsupError(f"{flag} needs {{seed}}, as in: python train.py --seed {{seed}}")
        for name in sorted(names - {"seed", *knobs}):
            raise HoldsupError(
                f"{flag} uses {{{name}}}. Declare it: --knob {name}=DEFAULT:LOW:HIGH"
            )
        return cls(words, {name: knob for name, knob in knobs.items() if name in names})

    def filled(self, seed: int, knobs: Mapping[str, Value]) -> list[str]:
        values = {**knobs, "seed": seed}
        return [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self.words]

    def files(self) -> dict[str, DataFile]:
        """The files that the command names, and the user's Python modules that they import."""
        named, project = [str(shutil.which(self.words[0]))], Project(folders=[str(Path.cwd())])
        for before, word in zip(self.words, self.words[1:], strict=False):
            option, equals, value = word.partition("=")
            if not _OUTPUT_OPTION.match(option if equals else before):
                named += self._spellings(value if equals else word)
            if before == "-m":
                project.imports(word, f"{word}.__main__")
        for wrapper in [name for name in named if name.endswith(".sh") and _is_file(name)]:
            named += re.findall(r"[\w./-]+\.py\b", Path(wrapper).read_text(errors="replace"))
        paths = {str(Path(name).absolute()) for name in named if _is_file(name)}
        paths -= {path for path in paths if not is_users(path) or _is_binary_program(path)}
        modules = list(project.modules.values())
        for path in paths:
            if path.endswith(".py"):
                (neighbours := Project()).add(Path(path))
                modules += neighbours.modules.values()
        paths |= {module.path for module in modules if _is_file(module.path)}
        return {path: DataFile.at(path) for path in sorted(paths)}

    def _spellings(self, word: str) -> list[str]:
        """The word with each value of its knobs, as in configs/{size}.yaml."""
        spellings = [word]
        for name, knob in self.knobs.items():
            if (placeholder := f"{{{name}}}") in word:
                spellings = [
                    s.replace(placeholder, str(x)) for s in spellings for x in knob.choices or ()
                ]
        return spellings

    def __str__(self) -> str:
        return " ".join(w if _PLACEHOLDER.fullmatch(w) else shlex.quote(w) for w in self.words)


def _is_file(name: str) -> bool:
    with suppress(OSError, ValueError):  # an argument may be too long to be a file's name
        return Path(name).is_file()
    return False


def _is_binary_program(path: str) -> bool:
    """An interpreter is no part of the experiment, though a program that the user built is."""
    return Path(path).parent.name == "bin" and Path(path).name.startswith("python")


def parse_knobs(given: Sequence[str] | Mapping[str, object]) -> dict[str, Knob]:
    """From "lr=1e-3:1e-5:1" (default, low, high) and "ema=0.99,0.999" (a list)."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = [given] if isinstance(given, str) else given
        pairs = [(name.strip(), spec) for name, _, spec in (t.partition("=") for t in texts)]
    knobs: dict[str, Knob] = {}
    for name, spec in pairs:
        if name in (*knobs, "seed") or not _PLACEHOLDER.fullmatch(f"{{{name}}}"):
            raise HoldsupError(f"{name!r} cannot name a knob: it is taken, or not a plain word.")
        try:
            knobs[name] = _knob(name, spec)
        except HoldsupError as error:
            raise HoldsupError(f"--knob {name}: {error}") from error
    return dict(sorted(knobs.items(), key=lambda pair: pair[0] not in _RATE_NAMES))


def _knob(name: str, spec: object) -> Knob:
    if isinstance(spec, Knob):
        return spec
    if isinstance(spec, list | tuple) and spec:
        return Knob(spec[0], choices=tuple(spec))
    text = str(spec)
    if ":" not in text or ("," in text and text.count(":") != 2):
        choices = tuple(_value(part) for part in text.split(","))
        if "" in choices:
            raise HoldsupError("write NAME=DEFAULT:LOW:HIGH, or a list, NAME=A,B,C.")
        return Knob(choices[0], choices=choices)
    numbers = [x for x in map(_value, text.split(":")) if not isinstance(x, str)]
    if len(numbers) != 3 or text.count(":") != 2:
        raise HoldsupError("a range is three numbers, DEFAULT:LOW:HIGH, as 1e-3:1e-5:1.")
    default, low, high = numbers
    if name in _RATE_NAMES:
        return Knob(float(default), low, high, factor=2 if low > 0 else None)
    return Knob(default if float not in map(type, numbers) else float(default), low, high)


def _value(text: str) -> int | float | str:
    text = text.strip()
    with suppress(ValueError):
        if re.fullmatch(r"[+-]?\d+", text):
            return int(text) if str(int(text)) == text else text  # 007 is a name
        if math.isfinite(number := float(text)):
            return number
    return text
