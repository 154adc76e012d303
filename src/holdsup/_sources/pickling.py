"""Pickling an idea, a track or a function, so that workers run the very object that was passed."""

import hashlib
import inspect
import io
import linecache
import pickletools
import sys
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from holdsup._errors import HoldsupError
from holdsup._sources.files import is_users

_CACHED: type[Any] = type(lru_cache(id))
_CODE = "code consts names varnames freevars argcount kwonlyargcount flags exceptiontable"


def pickled(thing: object) -> tuple[bytes, str, dict[str, list[str]]]:
    """The pickle, its fingerprint and its source lines: the fields of `Pickled`."""
    defined = definition_of(thing)
    with _neighbours_by_value(defined):
        try:
            data, fingerprint = _dumps(thing, _Pickler), _fingerprint(thing)
        except Exception as error:
            advice = "Put it in a file, and pass the file's name."
            if not isinstance(defined, type):
                advice = "Let the function make that object itself, and not use a global one."
            raise HoldsupError(
                f"{defined.__name__} cannot be sent to a worker: {error}. {advice}"
            ) from error
    functions = filter(inspect.isfunction, [defined, *vars(defined).values()])
    files = {function.__code__.co_filename for function in functions}
    return data, fingerprint, {file: linecache.getlines(file) for file in files}


def definition_of(thing: object) -> type | FunctionType:
    """The class or the function behind an instance, a method, a partial or a decorator."""
    if isinstance(thing, type | FunctionType):
        return thing
    inner = thing.func if isinstance(thing, partial) else getattr(thing, "__func__", None)
    inner = inner or getattr(thing, "__wrapped__", None)
    return definition_of(inner) if inner else type(thing)


def state_of(thing: object) -> bytes:
    """Bytes that differ once anything has changed that was unpickled with `thing`."""
    return _dumps(thing, _WithCopiedModules)


def _dumps(thing: object, pickler: type["_Pickler"]) -> bytes:
    pickler(buffer := io.BytesIO()).dump(thing)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        """A cached function would be pickled by its name, which a worker cannot import."""
        if (
            isinstance(thing, _CACHED)
            and inspect.isfunction(thing.__wrapped__)
            and is_users(thing.__wrapped__.__code__.co_filename)
        ):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


class _WithCopiedModules(_Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is ModuleType and sys.modules.get(thing.__name__) is not thing:
            state = {name: x for name, x in vars(thing).items() if not name.startswith("__")}
            return ModuleType, (thing.__name__,), state
        return super().reducer_override(thing)


def _cached(function: FunctionType, parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


@contextmanager
def _neighbours_by_value(defined: type | FunctionType) -> Iterator[None]:
    home = getattr(sys.modules.get(defined.__module__), "__file__", None)
    nearby = Path.cwd(), *([Path(home).parent] if home else [])
    with ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            near = file and is_users(file) and any(map(Path(file).is_relative_to, nearby))
            if near and name == module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _fingerprint(thing: object) -> str:
    """A digest of the pickle that is the same for equal objects, whatever their ids."""
    random_ids = set(cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID)
    content: list[object] = []
    # Resolve the pickle's back-references, since equal strings may or may not be one object.
    memo: list[object] = []
    objects = 0
    for op, argument, _ in pickletools.genops(_dumps(thing, _ByContent)):
        if op.name == "MEMOIZE":
            objects += not isinstance(content[-1], str | bytes)
            memo.append(content[-1] if isinstance(content[-1], str | bytes) else objects)
        elif op.name.endswith("BINGET") and isinstance(argument, int):
            content.append(memo[argument])
        elif isinstance(argument, str | bytes):
            content.append("" if argument in random_ids else argument)
        # Ignore the class's line number, which a comment above it would change.
        elif content[-1:] == ["__firstlineno__"]:
            content.append(0)
        elif op.name != "FRAME":
            content.append((op.name, argument))
    return hashlib.sha256(repr(content).encode()).hexdigest()


class _ByContent(_Pickler):
    def persistent_id(self, thing: object) -> object:
        """Identify tensors, code and sets by content.

        Their pickles include addresses, line numbers, and an order that changes with the process.
        """
        if type(thing) in (set, frozenset) and isinstance(thing, Set):
            return type(thing).__name__, *sorted(thing, key=repr)
        if isinstance(thing, CodeType):
            return tuple(getattr(thing, f"co_{part}") for part in _CODE.split())
        if not ((torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor)):
            return None
        raw = thing.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
        kind = f"{thing.dtype} {thing.shape} {thing.requires_grad}"
        return f"{kind} {hashlib.sha256(raw.data).hexdigest()}"
