"""The settings that were saved beside a run."""

import re
import tomllib
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

import yaml

from holdsup._data import names
from holdsup._data.tables.files import read_json, read_text
from holdsup._data.tables.memory import flat
from holdsup._errors import HoldsupError

FILES = (
    *("hparams.yaml", "args.yaml", "config.yaml", "config.yml"),
    *("params.json", "args.json", "config.json"),
)
"""These are never logs. Any other small file is a config unless it holds results."""

_SUFFIXES = ".json", ".yaml", ".yml", ".toml"
_RESULTS = {"result", "results", "metrics", "stats", "summary", "state", "meta", "info", "timing"}
_MOST_KEYS, _MOST_BYTES = 1_000, 64_000


class Configs:
    """Reads each folder once. `has_metric` says whether some names include the judged score's."""

    def __init__(self, has_metric: Callable[[list[str]], bool], errors: list[HoldsupError]) -> None:
        self._has_metric, self._errors = has_metric, errors
        self._folders: dict[Path, dict[str, dict[str, object]]] = {}

    def of(self, run: Path) -> dict[str, object]:
        """The log ema_3.csv has ema_3.yaml and ema_3_args.json, and its folder's own configs."""
        folder, name = (run, "") if run.is_dir() else (run.parent, run.name)
        if folder not in self._folders:
            files = [*sorted(folder.glob("*")), folder / ".hydra" / "config.yaml"]
            found = ((file.name, self._read(file)) for file in files if file.suffix in _SUFFIXES)
            self._folders[folder] = {file: config for file, config in found if config}
        own = re.compile(rf"{re.escape(name)}[\W_]|\D*$")
        merged: dict[str, object] = {}
        for file, config in self._folders[folder].items():
            merged |= config if not name or own.match(file) else {}
        return merged

    def _read(self, file: Path) -> dict[str, object]:
        is_sure = file.name in FILES
        if not file.is_file():
            return {}
        if not is_sure and (
            file.stat().st_size > _MOST_BYTES
            or file.stem == "run"
            or _RESULTS & {*names.words(file.stem)}
        ):
            return {}
        try:
            config = read_settings(file)
        except HoldsupError as error:
            self._errors += [error] if is_sure else []
            return {}
        scores = [name for name, value in config.items() if not isinstance(value, str)]
        if is_sure or not self._has_metric(scores):
            return {k: x for k, x in config.items() if is_sure or not names.is_metric(k)}
        return {}


def read_settings(file: Path) -> dict[str, object]:
    """A file's values by name, with nested names joined by dots."""
    try:
        if file.suffix == ".json":
            data = read_json(file)
        elif file.suffix == ".toml":
            data = tomllib.loads(read_text(file))
        else:  # BaseLoader ignores Python tags, so it builds only text, lists and dictionaries.
            data = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise HoldsupError(f"{file} cannot be parsed ({str(error).splitlines()[0]}).") from error
    return dict(islice(flat(data), _MOST_KEYS)) if isinstance(data, Mapping) else {}
