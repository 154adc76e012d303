"""Detects stored trials that are stale because something they read has changed.

Trials belong to scopes, such as one program at one revision. The store notes the files, environment
variables and packages that a scope's trials read. Once one of those differs, the scope starts a new
generation, which is part of its trials' keys.
"""

import json
import secrets
from collections.abc import Callable, Mapping

from holdsup._sources.files import content_of, is_unchanged, stamp
from holdsup._store import Store


class Scope:
    def __init__(self, name: str, store: Store, tell: Callable[[str], None], fresh: bool) -> None:
        self._name, self._store = name, store
        self.generation = store.notes(f"{name} generation").get("", "")
        if fresh:  # Renew once per command, so that its studies still share the baseline's runs.
            self.renew(store.visit)
        noted = store.notes(f"{self._prefix}file ")
        self._stamps: dict[str, str] = {json.loads(path): text for path, text in noted.items()}
        if changed := self.changed():
            tell(f"{changed[0]} has changed, so the runs that may have read it are made again")
            self.renew()

    @property
    def _prefix(self) -> str:
        return f"{self._name} {self.generation}: "

    @property
    def inputs(self) -> set[str]:
        return set(self._stamps)

    def changed(self) -> list[str]:
        return [path for path, noted in self._stamps.items() if not is_unchanged(path, noted)]

    def renew(self, generation: str | None = None) -> None:
        self.generation, self._stamps = generation or secrets.token_hex(8), {}
        self._store.keep_notes(f"{self._name} generation", {"": self.generation})

    def note(self, opened: Mapping[str, str]) -> None:
        """Record what a trial read.

        A file that differs from what earlier trials read gets the stamp "-", which matches nothing,
        so the scope counts as changed.
        """
        known = self._stamps
        # `changed` looks at the known ones after each round anyway.
        opened = {path: x or stamp(path) for path, x in opened.items() if x or path not in known}
        mixed = [p for p in opened.keys() & known if content_of(opened[p]) != content_of(known[p])]
        if new := {p: opened[p] for p in opened.keys() - known} | dict.fromkeys(mixed, "-"):
            known |= new
            self._store.keep_notes(f"{self._prefix}file ", {json.dumps(p): new[p] for p in new})

    @property
    def replayed(self) -> str | None:
        """What rerunning a stored trial showed, or None if no trial was rerun."""
        return self._store.notes(f"{self._prefix}replay showed").get("")

    def note_replay(self, finding: str) -> None:
        self._store.keep_notes(f"{self._prefix}replay showed", {"": finding})
