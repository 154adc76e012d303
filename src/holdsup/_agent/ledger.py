"""The ledger: every call of an agent, as plain files in the store's folder.

ledger/proposals/N/         round-K/, and a copy of each hypothesis that came of it
ledger/attempts/NAME/N/     attempt.json, hypothesis.md, round-K/, report.json
round-K/                    prompt.md, stdout.txt, stderr.txt, code/, error.txt
"""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from holdsup._api.about import Model
from holdsup._errors import HoldsupError
from holdsup._files import write_atomically
from holdsup._report import Caution, Report, Verdict

FORMAT = 1


class Attempt(Model):
    """One try at a hypothesis, from the agent's first call to the verdict."""

    format: int = FORMAT
    folder: Path = Field(exclude=True)
    question: str
    """A digest of the hypothesis, the agent and the testbed. No question is asked twice."""
    agent: list[str]
    started: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    state: Literal["writing", "judging", "judged", "failed"] = "writing"
    rounds: int = 0
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each file that the last round left."""
    seed: int | None = None
    warnings: list[Caution] = Field(default_factory=list)
    verdict: Verdict | None = None
    error: str | None = None

    @property
    def round(self) -> Path:
        return self.folder / f"round-{self.rounds}"

    @property
    def code(self) -> Path:
        return self.round / "code"

    def save(self) -> None:
        write_atomically(self.folder / "attempt.json", self.model_dump_json(indent=2))

    def close(self, report: Report) -> None:
        write_atomically(self.folder / "report.json", report.model_dump_json())
        self.state, self.verdict = "judged", report.verdict
        self.save()

    def report(self) -> Report:
        path = self.folder / "report.json"
        try:
            return Report.model_validate_json(path.read_bytes())
        except (OSError, ValueError) as error:
            message = f"{path} is lost or damaged. --again makes a new attempt."
            raise HoldsupError(message) from error


class AgentLedger:
    def __init__(self, store: Path) -> None:
        self.folder = store / "ledger"

    def attempts(self, name: str) -> list[Attempt]:
        """Oldest first."""
        records = (self.folder / "attempts" / name).glob("*/attempt.json")
        return sorted(map(_read, records), key=lambda a: (len(a.folder.name), a.folder.name))

    def new_attempt(self, name: str) -> Path:
        return _numbered(self.folder / "attempts" / name)

    def new_proposal(self) -> Path:
        return _numbered(self.folder / "proposals")

    def hypotheses(self) -> list[Path]:
        patterns = "proposals/*/*.md", "attempts/*/*/hypothesis.md"
        return [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]

    def records(self) -> dict[Path, bytes]:
        """All that a later command would believe."""
        return {path: path.read_bytes() for path in self.folder.glob("attempts/*/*/*.json")}


def _read(path: Path) -> Attempt:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise HoldsupError(f"{path} was written by a newer holdsup. Upgrade holdsup.")
        return Attempt(**fields, folder=path.parent)
    except (ValueError, LookupError, TypeError) as error:
        raise HoldsupError(f"{path} is damaged. Move its folder out of the ledger.") from error


def _numbered(parent: Path) -> Path:
    """A new folder, which no command that runs at the same time can also get."""
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        taken = [int(path.name) for path in parent.iterdir() if path.name.isdecimal()]
        with suppress(FileExistsError):
            (folder := parent / str(max(taken, default=0) + 1)).mkdir()
            return folder
