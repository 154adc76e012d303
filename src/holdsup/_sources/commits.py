"""Reading and making commits in the user's repository. No file, index or branch is changed."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from holdsup._errors import HoldsupError
from holdsup._report import Commit
from holdsup._sources.repository import Repository

AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "holdsup", "EMAIL": "holdsup@localhost"}.items()
}
# Git must not write a shared index into the repository, or start a watcher there.
ON_ANOTHER_INDEX = "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false"
_MOST_DIFF = 20_000  # characters


def commits_between(repository: Repository, start: str, end: str) -> list[Commit]:
    """The commits that lead from `start` to `end`, oldest first. A merge counts as one."""
    words = "--first-parent", "--reverse", "--no-show-signature", "--format=%H %s"
    lines = _text(repository.git("log", "-z", *words, f"{start}..{end}", "--")).split("\0")[:-1]
    return [Commit(hash=name, title=title) for name, title in (x.split(" ", 1) for x in lines)]


def body_of(repository: Repository, commit: str) -> str:
    return _text(repository.git("log", "-1", "--no-show-signature", "--format=%b", commit)).strip()


def diff(repository: Repository, start: str, end: str | None) -> str:
    """The start of the change from `start` to `end`, or to the working tree's tracked files."""
    words = ("diff-tree", "-p", start, end) if end else ("diff-index", "-p", start)
    text = _text(repository.git(*words, "--"))
    more = f"\n[and {len(text) - _MOST_DIFF:,} more characters]" if len(text) > _MOST_DIFF else ""
    return text[:_MOST_DIFF] + more


def commit_index(
    repository: Repository, variables: Mapping[str, str], parent: str, message: str
) -> str:
    """Commit the index that `variables` name, on no branch. Returns the commit's hash."""
    git = partial(repository.git, *ON_ANOTHER_INDEX, variables={**AUTHOR, **variables})
    tree = git("write-tree").strip()
    return git("commit-tree", "--no-gpg-sign", "-p", parent, tree, given=message).strip()


def reverted(repository: Repository, end: str, commits: Sequence[str]) -> str | None:
    """A child of `end` that takes `commits` back, or None if they do not revert cleanly."""
    with TemporaryDirectory() as folder:
        # A fixed date makes the same commit each time.
        date = repository.git("log", "-1", "--no-show-signature", "--format=%cI", end).strip()
        variables = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        variables |= {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        git = partial(repository.git, *ON_ANOTHER_INDEX, variables=variables)
        git("read-tree", end)
        try:
            for commit in reversed(commits):
                if patch := git("diff-tree", "-p", "--binary", commit, f"{commit}^", "--"):
                    git("apply", "--cached", "--3way", "--whitespace=nowarn", given=patch)
        except HoldsupError:
            return None
        message = "Take back what seems to add nothing\n\n" + "".join(
            f"Reverts {x}.\n" for x in commits
        )
        return commit_index(repository, variables, end, message)


def _text(output: str) -> str:
    return os.fsencode(output).decode(errors="replace")
