"""Calling an agent: any command that takes a prompt on standard input."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from holdsup._errors import HoldsupError
from holdsup._terminal import plain

TIMEOUT, REPAIRS = 1800.0, 2
MOST_OUTPUT = 50 << 20  # bytes, on each stream

_KEEPER = Path(__file__).with_name("keeper.py")
_WORKING_FILES = ("idea.py", "answer.json", "hypothesis.md")
_SHELL_SYNTAX = ("|", "||", "&&", ";", "<", ">", ">>", "2>&1")


@dataclass(frozen=True)
class Agent:
    words: tuple[str, ...]
    timeout: float
    repairs: int

    @classmethod
    def parse(cls, command: str | Sequence[str], timeout: float, repairs: int) -> "Agent":
        if not 0 < timeout < 1e9:
            raise HoldsupError(f"--agent-timeout must be seconds above 0, not {timeout:g}.")
        if repairs < 0:
            raise HoldsupError(f"--repairs cannot be negative, and is {repairs}.")
        try:
            words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
        except ValueError as error:
            raise HoldsupError(f"Cannot split --agent into words: {error}.") from error
        if not words:
            raise HoldsupError("--agent is empty. Give a command that reads a prompt from stdin.")
        if syntax := [word for word in words if word in _SHELL_SYNTAX]:
            raise HoldsupError(
                f"--agent runs without a shell, so {syntax[0]} would be passed on as it is. "
                "Put the command in a script, or in sh -c '...'."
            )
        if not (program := shutil.which(Path(words[0]).expanduser())):
            raise HoldsupError(
                f"--agent: there is no program {words[0]!r} on the PATH, or it is not executable."
            )
        return cls((str(Path(program).absolute()), *map(_anchored, words[1:])), timeout, repairs)

    def call(self, prompt: str, work: Path, log: Path) -> str:
        """Run in the folder `work`, keep prompt and transcript in `log`, and return stdout.

        However this ends, the agent and all that it started are gone.
        """
        log.mkdir(parents=True, exist_ok=True)
        (log / "prompt.md").write_text(prompt, encoding="utf-8")
        # So that the agent finds `holdsup`, even in an environment that was never activated.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        with (
            (log / "stdout.txt").open("wb") as stdout,
            (log / "stderr.txt").open("wb") as stderr,
            subprocess.Popen(
                [sys.executable, "-P", _KEEPER, log / "prompt.md", *self.words],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                cwd=work,
                env={**os.environ, "PATH": path, "PWD": str(work)},
                start_new_session=True,  # Ctrl-C is for us to handle
            ) as keeper,
        ):
            failure = self._wait(keeper, _streams(log))
        for stream in _streams(log):
            os.truncate(stream, min(stream.stat().st_size, MOST_OUTPUT))
        if failure:
            raise HoldsupError(f"{failure} {last_words(log)}")
        return (log / "stdout.txt").read_text(encoding="utf-8", errors="replace")

    def _wait(self, keeper: subprocess.Popen[bytes], streams: list[Path]) -> str | None:
        deadline = time.monotonic() + self.timeout
        while True:
            with suppress(subprocess.TimeoutExpired):
                status = keeper.wait(0.05)
                return f"The agent exited with status {status}." if status else None
            if any(stream.stat().st_size > MOST_OUTPUT for stream in streams):
                return f"The agent printed over {MOST_OUTPUT >> 20} MB, and was stopped."
            if time.monotonic() > deadline:
                return (
                    f"The agent did not finish within {self.timeout:g} s, and was stopped with all "
                    "that it started. Use its non-interactive mode, or raise --agent-timeout."
                )


def last_words(log: Path) -> str:
    """The end of a transcript, for an error message."""
    tails = [s.read_bytes()[-400:].decode(errors="replace").strip() for s in _streams(log)]
    lines = [line for tail in tails for line in plain(tail).plain.splitlines()[-4:]]
    if not lines:
        return "It printed nothing."
    return "\n  ".join([f"Its transcript, in {log}, ends:", *lines])


def _streams(log: Path) -> list[Path]:
    return [log / "stdout.txt", log / "stderr.txt"]


def _anchored(word: str) -> str:
    """The agent runs in another folder, where the script in `python agent.py` would be lost."""
    path = Path(word)
    with suppress(OSError):  # a sentence may be too long for a file name
        if word not in _WORKING_FILES and (path.suffix or os.sep in word) and path.is_file():
            return str(path.absolute())
    return word
