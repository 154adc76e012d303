"""Loading the idea or track that a reference names: a file, a bundled name or a pickle."""

from collections.abc import Mapping
from importlib import import_module
from typing import TypeVar

from holdsup._api.idea import BadReturn, Idea
from holdsup._api.track import Track
from holdsup._errors import HoldsupError, unknown
from holdsup._sources.references import InFile, Installed, Pickled, Reference
from holdsup._sources.snapshot import Snapshot
from holdsup._worker.blame import blaming
from holdsup._worker.class_checks import check_class, check_rebuilds

_T = TypeVar("_T", Idea, Track)


def load(reference: Reference, kind: type[_T], snapshot: Snapshot) -> _T:
    if isinstance(reference, Pickled):
        with blaming(f"The {kind.__name__.lower()}"):
            return instance_of(reference.load(), kind)
    where = reference.path.name if isinstance(reference, InFile) else reference.module
    with blaming(where):
        names = vars(import_module(module_of(reference, snapshot)))
        classes = {n: x for n, x in names.items() if isinstance(x, type) and issubclass(x, kind)}
        if reference.attribute is None:
            return instance_of(_only(classes, names["__name__"], kind, where), kind)
        if reference.attribute not in names:
            raise unknown(f"class in {where} called", reference.attribute, classes)
        return instance_of(names[reference.attribute], kind)


def module_of(reference: Installed | InFile, snapshot: Snapshot) -> str:
    if isinstance(reference, Installed):
        return reference.module
    known = (
        name for name, module in snapshot.modules.items() if module.path == str(reference.path)
    )
    return next(known, None) or snapshot.add(reference.path)


def _only(classes: Mapping[str, type[_T]], module: str, kind: type[_T], where: str) -> type[_T]:
    """The file's main class. Private classes, controls and baselines are not candidates."""
    own = [c for c in dict.fromkeys(classes.values()) if c.__module__ == module]
    own = [c for c in own if not c.__name__.startswith("_")] or own
    if len(own) > 1:
        supporting = {rival for cls in own for rival in _rivals(cls)}
        own = [cls for cls in own if cls not in supporting] or own
    word = kind.__name__.lower()
    if not own:
        raise HoldsupError(
            f"{where} defines no {word}. It needs a class that subclasses holdsup.{kind.__name__}"
            + ("; `holdsup new NAME` writes one." if kind is Idea else ".")
        )
    if len(own) > 1:
        names = ", ".join(cls.__name__ for cls in own)
        raise HoldsupError(
            f"{where} defines {len(own)} {word}s: {names}. Pick one, as {where}:{own[0].__name__}."
        )
    return own[0]


def _rivals(cls: type) -> set[type]:
    if not issubclass(cls, Idea) or not {"controls", "baseline"} & vars(cls).keys():
        return set()
    rivals = [*controls_of(cls()).values(), cls.baseline]
    return {rival if isinstance(rival, type) else type(rival) for rival in rivals} - {cls}


def controls_of(idea: Idea) -> dict[str, Idea]:
    with blaming(type(idea).__name__, idea):
        controls = idea.controls()
        if not isinstance(controls, Mapping) or not all(isinstance(n, str) and n for n in controls):
            raise BadReturn("controls", 'must return a dict of ideas by name, as {"noise": Noise}.')
        try:
            return {name: instance_of(control, Idea) for name, control in controls.items()}
        except _WrongKind as error:
            raise BadReturn("controls", f"must return ideas: {error}") from None


class _WrongKind(HoldsupError):
    pass


def instance_of(thing: object, kind: type[_T]) -> _T:
    instance = thing() if isinstance(thing, type) and issubclass(thing, kind) else thing
    if not isinstance(instance, kind):
        raise _WrongKind(f"{thing!r} is not a holdsup.{kind.__name__}.")
    check_class(instance)
    if isinstance(thing, Idea):
        check_rebuilds(thing)
    return instance
