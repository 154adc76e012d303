"""How the user names an idea or a track, in a form that can be sent to a worker."""

import ast
import hashlib
import inspect
import linecache
import pickletools
import pkgutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from holdsup._bench.files import PACKAGE, is_users
from holdsup._errors import HoldsupError, unknown
from holdsup._tracks import TRACKS


@dataclass(frozen=True)
class Installed:
    """In one of holdsup's own modules."""

    module: str
    attribute: str | None
    name: str | None = None


@dataclass(frozen=True)
class InFile:
    path: Path
    attribute: str | None


@dataclass(frozen=True)
class Pickled:
    """A class or an instance that was passed to a Python twin."""

    data: bytes
    fingerprint: str
    lines: dict[str, list[str]] = field(default_factory=dict)
    """The source of its methods, which in a notebook lies in no file."""


Reference = Installed | InFile | Pickled

STANDARD_BASELINE = Installed("holdsup._idea", "Idea")


def bundled_ideas() -> dict[str, str]:
    """Each bundled idea's name and title."""
    folder = PACKAGE / "ideas"
    names = [found.name for found in pkgutil.iter_modules([str(folder)]) if found.name[0] != "_"]
    docs = (ast.get_docstring(ast.parse((folder / f"{name}.py").read_bytes())) for name in names)
    return {
        name.replace("_", "-"): (doc or "").partition("\n")[0]
        for name, doc in zip(names, docs, strict=True)
    }


def idea_reference(given: object) -> Reference:
    if not isinstance(given, str | Path):
        return _pickled(given)
    name, attribute = _split(str(given))
    if name == "baseline":
        return STANDARD_BASELINE
    if Path(name).suffix or len(Path(name).parts) > 1:
        return _in_file(name, attribute)
    bundled = name.lower().replace("_", "-")
    if bundled in bundled_ideas():
        module = f"holdsup.ideas.{bundled.replace('-', '_')}"
        return Installed(module, attribute, None if attribute else bundled)
    if Path(f"{name}.py").is_file():
        return _in_file(f"{name}.py", attribute)
    raise HoldsupError(f"{unknown('bundled idea', name, bundled_ideas())} Or name a .py file.")


def track_reference(given: object, folder: Path = Path()) -> Reference:
    if not isinstance(given, str | Path):
        return _pickled(given)
    name, attribute = _split(str(given))
    if Path(name).suffix:
        return _in_file(str(folder / name), attribute)
    if (name := name.lower()) not in TRACKS:
        raise HoldsupError(f"{unknown('track', name, TRACKS)} Or name a table, or a .py file.")
    module, attribute = TRACKS[name].home.split(":")
    return Installed(f"holdsup._tracks.{module}", attribute, name)


def names_table(track: object) -> bool:
    return isinstance(track, str | Path) and Path(_split(str(track))[0]).suffix not in ("", ".py")


def _split(text: str) -> tuple[str, str | None]:
    name, colon, attribute = text.rpartition(":")
    return (name, attribute) if colon and attribute.isidentifier() else (text, None)


def _in_file(name: str, attribute: str | None) -> InFile:
    path = Path(name).expanduser()
    if not path.is_file():
        raise HoldsupError(f"There is no file {name}.")
    if path.suffix != ".py":
        raise HoldsupError(f"{name} is not a Python file. Data goes after --track.")
    return InFile(path.resolve(), attribute)


def _pickled(thing: object) -> Pickled:
    """By value, with the modules beside it: what runs is what is in memory, not what is on disk."""
    import cloudpickle

    cls = thing if isinstance(thing, type) else type(thing)
    home = getattr(sys.modules.get(cls.__module__), "__file__", None)
    nearby = Path.cwd(), *([Path(home).parent] if home else [])
    with ExitStack() as registered:
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            near = file and is_users(file) and any(map(Path(file).is_relative_to, nearby))
            if near and name == module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            data = cloudpickle.dumps(thing)
        except Exception as error:
            raise HoldsupError(
                f"{cls.__name__} cannot be sent to a worker: {error}. "
                "Put it in a file, and pass the file's name."
            ) from error
    # cloudpickle gives each class a random id, which must not enter the fingerprint.
    ids = set(cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID)
    content = [
        (op.name, x) for op, x, _ in pickletools.genops(data) if not (type(x) is str and x in ids)
    ]
    files = {f.__code__.co_filename for f in vars(cls).values() if inspect.isfunction(f)}
    lines = {file: linecache.getlines(file) for file in files}
    return Pickled(data, hashlib.sha256(repr(content).encode()).hexdigest(), lines)
