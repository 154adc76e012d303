"""A user's training command and its knobs, parsed from the command line."""

import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from holdsup._api.knob import Knob, Value
from holdsup._errors import HoldsupError
from holdsup._sources.files import DataFile, is_users
from holdsup._sources.snapshot import Snapshot

OUT = "{out}"
"""Stands for a new folder of each run. The worker that makes the folder fills it in."""

# ${optim.lr} is an interpolation of Hydra's, and no placeholder.
_PLACEHOLDER = re.compile(r"(?!(?<=\$)\{[\w-]*\.)\{([A-Za-z_][\w.-]*)\}")
_SHELL_SYNTAX = {"|", "||", "&&", "&", ";", ">", ">>", "<", "2>&1"}
_OUTPUT_OPTION = re.compile(r"-o$|--?(\w+[-_])*(out|output|log|logfile|save)([-_]\w+)*$")
_FILE = re.compile(r"[\w./\\:~][\w./\\:~-]*\.[A-Za-z]+")
_LAUNCHERS = "torch.distributed.run", "torch.distributed.launch"
_RATE_NAMES = ("lr", "learning_rate", "learning-rate")


@dataclass(frozen=True)
class Program:
    words: tuple[str, ...]
    """The command's arguments.

    They are split before knobs are filled in, so a value stays whole.
    """
    knobs: dict[str, Knob]

    @classmethod
    def parse(cls, flag: str, given: str | Sequence[str], knobs: Mapping[str, Knob]) -> "Program":
        words = split_command(flag, given)
        names = {name for word in words for name in _PLACEHOLDER.findall(word)}
        if "seed" not in names:
            raise HoldsupError(f"{flag} needs {{seed}}, as in: python train.py --seed {{seed}}")
        # A name with a dot may be the program's own, as in python -c "print(f'{run.loss}')".
        if unknown := sorted(x for x in names - {"seed", "out", *knobs} if "." not in x):
            raise HoldsupError(
                f"{flag} uses {{{unknown[0]}}}. Declare it: --knob {unknown[0]}=DEFAULT:LOW:HIGH"
            )
        return cls(words, {name: knob for name, knob in knobs.items() if name in names})

    def filled(self, seed: int, knobs: Mapping[str, Value]) -> list[str]:
        values = {**knobs, "seed": seed}
        return [
            _PLACEHOLDER.sub(lambda found: _written(values.get(found[1], found[0])), word)
            for word in self.words
        ]

    @property
    def has_folder(self) -> bool:
        return "out" not in self.knobs and any(OUT in word for word in self.words)

    @property
    def name(self) -> str:
        """The script or module that the command runs, or else the name of the project's folder."""
        # The parts of sh -c 'python train.py' count too.
        parts = [part for word in self.words[1:] for part in re.split(r"""[\s;&|'"]+""", word)]
        found = [x for before, x in pairwise(["", *parts]) if before == "-m" or _FILE.fullmatch(x)]
        found = [name for name in found if name not in _LAUNCHERS]
        if is_file(program := self.words[0]) and is_users(str(Path(program).absolute())):
            found += [] if _is_binary_program(program) else [program]
        return Path(found[0]).name if found else Path.cwd().name or Path(program).name

    def files(self) -> dict[str, DataFile]:
        """The files that the command names, and the user's Python modules that they import."""
        named, snapshot = [str(shutil.which(self.words[0]))], Snapshot(folders=[str(Path.cwd())])
        for before, word in zip(self.words, self.words[1:], strict=False):
            option, equals, value = word.partition("=")
            if not _OUTPUT_OPTION.match(option if equals else before):
                named += self._spellings(value if equals else word)
            if before == "-m":
                snapshot.imports(word, f"{word}.__main__")
        for wrapper in [name for name in named if name.endswith(".sh") and is_file(name)]:
            named += re.findall(r"[\w./-]+\.py\b", Path(wrapper).read_text(errors="replace"))
        paths = {str(Path(name).absolute()) for name in named if is_file(name)}
        paths -= {path for path in paths if not is_users(path) or _is_binary_program(path)}
        modules = list(snapshot.modules.values())
        for path in paths:
            if path.endswith(".py"):
                (neighbours := Snapshot()).add(Path(path))
                modules += neighbours.modules.values()
        paths |= {module.path for module in modules if is_file(module.path)}
        return {path: DataFile.at(path) for path in sorted(paths)}

    def _spellings(self, word: str) -> list[str]:
        """Expand an argument such as configs/{size}.yaml with every choice of its knobs."""
        spellings = [word]
        for name, knob in self.knobs.items():
            if (placeholder := f"{{{name}}}") in word:
                spellings = [
                    s.replace(placeholder, _written(x))
                    for s in spellings
                    for x in knob.choices or ()
                ]
        return spellings

    def __str__(self) -> str:
        return " ".join(w if _PLACEHOLDER.fullmatch(w) else shlex.quote(w) for w in self.words)


def _written(value: Value) -> str:
    """YAML takes 1e-05 for text, and 1.0e-05 for a number."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", str(value)) if isinstance(value, float) else str(value)


def split_command(flag: str, given: str | Sequence[str]) -> tuple[str, ...]:
    """The words of a command that is to run without a shell."""
    try:
        words = tuple(_split(given) if isinstance(given, str) else map(str, given))
    except ValueError as error:
        raise HoldsupError(f"Cannot split {flag} into words: {error}.") from error
    if not words:
        raise HoldsupError(f"{flag} is empty.")
    if _SHELL_SYNTAX & set(words) or re.match(r"\w+=", words[0]):
        raise HoldsupError(
            f"{flag} runs without a shell. Put pipes and redirections in a script or in "
            "sh -c '...', and set a variable with `env NAME=value ...`."
        )
    words = (os.path.expanduser(words[0]), *words[1:])  # noqa: PTH111, as Path would drop a ./
    if not shutil.which(words[0]):
        raise HoldsupError(
            f"{flag}: there is no program {words[0]!r} on the PATH, or it is not executable."
        )
    return words


def _split(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""  # on Windows, a backslash is part of a path
    return list(lexer)


def is_file(name: str) -> bool:
    return os.path.isfile(name)  # noqa: PTH113, as Path raises on an argument too long for a name


def _is_binary_program(path: str) -> bool:
    """Whether a file is a Python interpreter. Unlike a user's own binary, it is not tracked."""
    return Path(path).parent.name == "bin" and Path(path).name.startswith("python")


def parse_knobs(given: Sequence[str] | Mapping[str, object]) -> dict[str, Knob]:
    """Parse knobs such as "lr=1e-3:1e-5:1" (default, low, high) and "ema=0.99,0.999" (choices)."""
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
    return dict(sorted(knobs.items(), key=lambda pair: not _is_rate(pair[0])))


def _is_rate(name: str) -> bool:
    return name.rpartition(".")[2] in _RATE_NAMES


def spelt(knob: Knob) -> str:
    """A knob in the syntax of --knob, which `parse_knobs` reads."""
    if knob.choices:
        return ",".join(map(str, dict.fromkeys([knob.default, *knob.choices])))
    return f"{knob.default}:{knob.low}:{knob.high}"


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
    if _is_rate(name):
        return Knob(float(default), low, high, factor=2 if low > 0 else None)
    return Knob(default if float not in map(type, numbers) else float(default), low, high)


def _value(text: str) -> int | float | str:
    text = text.strip()
    with suppress(ValueError):
        if re.fullmatch(r"[+-]?\d+", text):
            return int(text) if str(int(text)) == text else text  # "007" stays text
        if math.isfinite(number := float(text)):
            return number
    return text
