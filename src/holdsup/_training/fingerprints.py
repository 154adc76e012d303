"""Fingerprints of a track and of an arm: they change whenever their trials' results might."""

from collections.abc import Iterable
from pathlib import Path

from holdsup._bench.dataset import Dataset
from holdsup._bench.files import source_digest
from holdsup._bench.references import InFile, Installed, Pickled, Reference
from holdsup._digest import digest
from holdsup._idea import Idea
from holdsup._training import loading
from holdsup._training.arena import content
from holdsup._training.workshop import LoadedArm, Workshop


def track_fingerprint(shop: Workshop, files: Iterable[str]) -> str:
    arena, source = shop.arena, shop.track_source
    code = source.fingerprint if isinstance(source, Dataset) else _fingerprint(shop, source, files)
    rows = None
    if isinstance(source, InFile | Pickled):  # it may read files in ways that Python does not see
        data = arena.splits(0)
        rows = content([data.train, data.validation, data.test])
    holdout = shop.setup.seed if arena.is_split_by_study else None
    return digest([code, rows, type(arena.track).__qualname__, arena.model_name, holdout])


def arm_fingerprint(shop: Workshop, arm: LoadedArm, files: Iterable[str]) -> str:
    if type(arm.idea) is Idea:  # the standard baseline is shared between ideas
        return digest(repr(arm.idea._arguments))
    return digest([_fingerprint(shop, arm.reference, files), type(arm.idea).__qualname__, arm.part])


def _fingerprint(shop: Workshop, reference: Reference, files: Iterable[str]) -> object:
    if isinstance(reference, Installed):
        bundled = source_digest("ideas", "methods") if ".ideas." in reference.module else None
        return reference.module, reference.attribute, bundled
    project = shop.setup.project
    entries = {
        source: project.imports(loading.module_of(source, project))
        for source in (shop.setup.idea, shop.setup.baseline, shop.track_source)
        if isinstance(source, InFile)
    }
    # A module that no import statement leads to was loaded by name: anyone may depend on it.
    names = project.imports(*(project.modules.keys() - set().union(*entries.values())))
    if isinstance(reference, InFile):
        names |= entries[reference]
    return [
        reference.fingerprint if isinstance(reference, Pickled) else reference.attribute,
        {name: project.modules[name].source.hex() for name in names},
        sorted((Path(path).name, project.files[path].digest) for path in files),
    ]
