"""Fingerprints of a track and of an arm: they change whenever their trials' results might."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from holdsup._api.idea import Idea
from holdsup._api.track import Rows
from holdsup._data.encoding import EncodedTable
from holdsup._digest import digest
from holdsup._sources.corpus import Corpus
from holdsup._sources.files import source_digest
from holdsup._sources.references import InFile, Installed, Pickled, bundled_code
from holdsup._worker import loading
from holdsup._worker.loaded import LoadedArm, LoadedStudy
from holdsup._worker.messages import Fingerprint, TrackSource
from holdsup._worker.splits import Split, content, glimpse
from holdsup._worker.workload import Workload


def rows_digest(loaded: LoadedStudy) -> str | None:
    """A digest of the data of a user's track.

    The track may read files from C code, which holdsup cannot observe, so the data itself is
    hashed.
    """
    if not isinstance(loaded.track_source, InFile | Pickled):
        return None
    workload = loaded.workload
    train, *held_out = parts = workload.splits(0).parts
    whole = (p for split in held_out for p in _all_of(workload, split))
    rows = content(chain([workload.whole(glimpse(train))], whole))
    return rows + "".join(f" {split.size}" for split in parts if glimpse(split) is not split)


def track_fingerprint(loaded: LoadedStudy, rows: str | None, files: Iterable[str]) -> Fingerprint:
    workload, source = loaded.workload, loaded.track_source
    holdout = loaded.setup.seed if workload.is_split_by_study else None
    rest: tuple[object, ...] = rows, type(workload.track).__qualname__, workload.model_name, holdout
    if loaded.setup.steps or loaded.setup.size:
        rest += loaded.setup.steps, loaded.setup.size
    if workload.track._version > 1:  # Ledgers hold the fingerprints of first versions without it.
        rest += (workload.track._version,)
    return Fingerprint(*(digest([code, *rest]) for code in _code(loaded, source, files)))


def _all_of(workload: Workload, split: Split) -> Iterable[Rows]:
    return [workload.whole(split)] if glimpse(split) is split else workload.pieces(split)


def arm_fingerprint(loaded: LoadedStudy, arm: LoadedArm, files: Iterable[str]) -> Fingerprint:
    # The standard baseline has no file, so all ideas can reuse its trials.
    if type(arm.idea) is Idea:
        return Fingerprint(*[digest(repr(arm.idea._arguments))] * 2)
    rest = type(arm.idea).__qualname__, arm.part
    return Fingerprint(*(digest([code, *rest]) for code in _code(loaded, arm.reference, files)))


def _code(loaded: LoadedStudy, reference: TrackSource, files: Iterable[str]) -> list[object]:
    """The code and data behind `reference`, in two forms: the exact text, and the syntax tree."""
    if isinstance(reference, EncodedTable | Corpus):
        return [reference.fingerprint] * 2
    if isinstance(reference, Installed):
        bundled = source_digest(*parts) if (parts := bundled_code(reference)) else None
        return [(reference.module, reference.attribute, bundled)] * 2
    snapshot = loaded.setup.snapshot
    entries = {
        source: snapshot.imports(loading.module_of(source, snapshot))
        for source in (loaded.setup.idea, loaded.setup.baseline, loaded.track_source)
        if isinstance(source, InFile)
    }
    # A module that no import statement reaches was loaded dynamically. Any arm may depend on it, so
    # it counts for all of them.
    names = snapshot.imports(*(snapshot.modules.keys() - set().union(*entries.values())))
    if isinstance(reference, InFile):
        names |= entries[reference]
    entry = reference.fingerprint if isinstance(reference, Pickled) else reference.attribute
    data = sorted((Path(path).name, snapshot.files[path].digest) for path in files)
    return [
        (entry, {name: snapshot.modules[name].source.hex() for name in names}, data),
        (entry, {name: snapshot.modules[name].syntax() for name in names}, data),
    ]
