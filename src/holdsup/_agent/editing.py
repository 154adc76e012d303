"""One call of the edit command, in a folder of its own, and the commit of what it changed.

That folder is a repository of its own, which borrows the user's history. So nothing that the
command does with git, such as a reset or a stash, reaches the user's branches.
"""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import gettempdir

from pydantic import BaseModel

from holdsup._agent.calling import Agent
from holdsup._errors import HoldsupError
from holdsup._files import writing
from holdsup._history.nights import BRANCH
from holdsup._runtime.temporary import make_temporary, unused_folder, without_local_paths
from holdsup._sources.commits import AUTHOR, ON_ANOTHER_INDEX, commit_index
from holdsup._sources.program import is_file, split_command
from holdsup._sources.repository import Repository
from holdsup._sources.revision import write_revision
from holdsup._text import clip, printable

_MOST_REASON = 2000  # characters
_INTERPRETER = re.compile(
    r"(python|run|(ba|da|z)?sh|node|perl|ruby)[\d.]*(\.exe)?"
)  # as in `uv run`
_SUBMODULE = "160000"  # its file mode


class EditorStopped(HoldsupError):
    """The edit command exited with an error or kept changing nothing, and so ends the night."""


class MadeEdit(BaseModel):
    commit: str
    fault: str | None = None
    """Why it cannot be kept, whatever its score. The commit then holds only its message."""


class Editor:
    def __init__(
        self,
        command: str | Sequence[str],
        timeout: float,
        repository: Repository,
        cleanup: ExitStack,
    ) -> None:
        self._words, self._timeout = split_command("--edit", command), timeout
        self._repository, self._home = repository, unused_folder(Path(gettempdir()))
        self._tree = self._home / (repository.root.name or "root")
        make_temporary(self._home, cleanup)

    def edit(self, champion: str, briefing: str, number: int, log: Path) -> MadeEdit | None:
        """Have the command change `champion`, and commit that on no branch. None if it did not."""
        folder = self._tree / Path.cwd().relative_to(self._repository.root)
        history, index = self._home / ".history.md", self._home / ".index"
        with writing(self._home):
            shutil.rmtree(self._tree, ignore_errors=True)
            absent = write_revision(self._repository, champion, self._tree)
            Repository(self._tree).git("update-ref", f"refs/heads/{BRANCH}", champion)
            Repository(self._tree).git("symbolic-ref", "HEAD", f"refs/heads/{BRANCH}")
            shutil.copy2(self._tree / ".git" / "index", index)
            folder.mkdir(parents=True, exist_ok=True)
            history.write_text(briefing, encoding="utf-8")
        words = tuple(word.replace("{history}", str(history)) for word in self._words_in(folder))
        agent = Agent(words, self._timeout, called="edit command", timeout_flag="--edit-timeout")
        variables = {**AUTHOR, "HOLDSUP_HISTORY": str(history), "HOLDSUP_EDIT": str(number)}
        try:
            said = agent.call(briefing, folder, log, variables)
        except HoldsupError as error:
            raise EditorStopped(str(error)) from error
        message = self._own_messages(champion) or _message(said)
        message = without_local_paths(message, self._repository.root)
        return self._commit(champion, message, number, index, list(absent))

    def _words_in(self, folder: Path) -> list[str]:
        """A script that git does not hold, as in `./edit` or `python -u edit.py`, is taken from the
        user's folder. No other file is, as the command may write to it."""
        words = list(self._words)
        for at in filter(partial(_is_a_script, self._words), range(len(words))):
            if not is_file(str(folder / words[at])):
                words[at] = str(Path(words[at]).absolute())
        return words

    def _own_messages(self, champion: str) -> str:
        """The messages of any commits that the command made."""
        words = "log", "--reverse", "--no-show-signature", "--format=%B", f"{champion}..HEAD", "--"
        try:
            return clip(Repository(self._tree).git(*words).strip(), _MOST_REASON)
        except HoldsupError:  # It may have done anything to its repository.
            return ""

    def _commit(
        self, champion: str, message: str, number: int, index: Path, absent: Sequence[Path]
    ) -> MadeEdit | None:
        """Commit the folder as it is now. What was never written there stays as it was."""
        variables = {
            "GIT_DIR": self._repository.parsed("--absolute-git-dir"),
            "GIT_WORK_TREE": str(self._tree),
            "GIT_INDEX_FILE": str(index),
            # Otherwise, two equal edits within one second would be one commit, with one report.
            "GIT_COMMITTER_NAME": f"holdsup edit {number}",
        }
        self._tree.mkdir(exist_ok=True)
        git = partial(Repository(self._tree).git, *ON_ANOTHER_INDEX, variables=variables)
        left_out = [f":(exclude,literal){x.relative_to(self._tree).as_posix()}" for x in absent]
        paths = "\0".join([".", ":(exclude,glob)**/__pycache__/**", *left_out])
        try:
            git("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", given=paths)
            if not (diff := git("diff-index", "-z", "--ignore-submodules=none", champion, "--")):
                return None
            fault = self._fault(diff)
        except HoldsupError as error:
            fault = f"Git cannot commit it: {str(error).partition(': ')[2].splitlines()[0]}"
        if fault:
            git("read-tree", champion)
        commit = commit_index(Repository(self._tree), variables, champion, message)
        return MadeEdit(commit=commit, fault=fault)

    def _fault(self, raw_diff: str) -> str | None:
        """Why an edit could not be merged safely, if there is a reason."""
        entries = raw_diff.split("\0")[:-1]
        changes = dict(zip(entries[1::2], entries[::2], strict=True))
        for path in (path for path, fields in changes.items() if _SUBMODULE in fields[:14]):
            return f"It changes {path}, which is a repository of its own. A night cannot keep that."
        added = [Path(path) for path, fields in changes.items() if fields.endswith("A")]
        ignored = list(map(Path, self._repository.others(ignored=True))) if added else []
        for new, old in product(added, ignored):
            if new.is_relative_to(old) or old.is_relative_to(new):
                return f"It adds {new}, where the user has the ignored {old}."
        return None


def _is_a_script(words: Sequence[str], at: int) -> bool:
    before = [word for word in words[:at] if word[:1] != "-" or word in ("-m", "-c")]
    is_run = bool(_INTERPRETER.fullmatch(Path(before[-1]).name)) if before else os.sep in words[at]
    return is_run and is_file(words[at])


def _message(said: str) -> str:
    """The last line of the output is the title, and the end of what came before it is the body."""
    *before, title = printable(said).strip().splitlines() or ["Untitled edit"]
    return "\n\n".join([clip(title.strip(), 200), "\n".join(before)[-_MOST_REASON:]]).strip()
