"""Each run's arm and seed, from its path or else from its config."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from holdsup._data import names
from holdsup._data.hints import Hints
from holdsup._errors import HoldsupError
from holdsup._text import listed

Columns = dict[str, list[str]]

OWN = "log."
"""The prefix of a log's column that is the same throughout a run, and may be no setting."""

_STOCK_WORDS = {
    *("train", "training", "eval", "evaluation", "val", "validation", "test", "all", "final"),
    *("log", "logs", "history", "metrics", "result", "results", "stats", "scalars", "summary"),
    *("run", "output", "out", "stdout", "stderr", "console", "nohup", "main", "rank0"),
    *("score", "scores", "measurements"),
}
_DATE = re.compile(
    r"(?<!\d)(20\d\d-?[01]\d-?[0-3]\d([T_ -]\d\d[-:]?\d\d([-:]?\d\d)?(\.\d+)?)?)(?!\d)"
    r"|([A-Z][a-z]{2}\d\d_|^)\d\d-\d\d-\d\d"
)
# Folder names that frameworks generate for a run. The last pattern is a Ray Tune trial.
_AUTOMATIC = re.compile(
    r"|version_\d+|checkpoint-\d+|slurm[-_][\d_]+|[0-9a-f]{32}|.+_[0-9a-f]{5}_\d{5}(_.*)?"
)
_CONTAINERS = ("runs", "lightning_logs")
_COUNTS = "run|job|rep|repeat|trial|try|exp|version|v|study|search|fold"
_COUNTER = re.compile(rf"(?:^|[-_ ])(?:(?P<word>{_COUNTS})[-_]?|s)?(?P<number>\d+)$", re.I)
_NUMBER = re.compile(rf"(?:^|[-_./ ])(?:(?:{_COUNTS})[-_]?)?(\d+)(?=$|[-_/ ])", re.I)
# In "epoch=3-step=500", the groups capture the last pair: "step" and "500".
CHECKPOINT = re.compile(
    r"(?:(?:^|[-_./ ])(?:global_?)?(checkpoint|ckpt|step|epoch|iter|iteration)[-_= ]?(\d+))+"
    r"(?=$|[-_/])",
    re.IGNORECASE,
)
_SETTING = re.compile(r"(?<![a-z])(lr|wd|bs|dropout|momentum)[-_=]?(\d[\d.]*(?:e-?\d+)?)", re.I)


def own_run(*suffixes: str) -> Callable[[Path], Path | None]:
    """Make a `Format.run_of` for these suffixes.

    A file such as ema.log is a run itself. For a generic name such as train.log, the run is the
    folder.
    """

    def run_of(file: Path) -> Path | None:
        if file.suffix.lower() not in suffixes:
            return None
        return file.parent if set(names.words(file.stem)) <= _STOCK_WORDS else file.with_suffix("")

    return run_of


def arm_of(run: str) -> str:
    """The arm in a run's path: "ema" for "ema/seed_3", "ema/version_3", "ema/a" or "ema_3"."""
    rest, seed = names.split_seed(run)
    parts = [_DATE.sub("", part).strip("-_ ") for part in rest.split("/")]
    kept = [part for part in parts if not _AUTOMATIC.fullmatch(part) and part not in _CONTAINERS]
    if not (seed or not kept or _AUTOMATIC.fullmatch(parts[-1])):
        kept = kept[:-1] or [_COUNTER.sub("", kept[0]) or kept[0]]
        is_counted = len(kept) > 1 and (above := _COUNTER.fullmatch(kept[-1])) and above["word"]
        kept = kept[:-1] if is_counted else kept
    while len(kept) > 1 and set(names.words(kept[-1])) <= _STOCK_WORDS:  # as in ema/train_seed3.log
        kept.pop()
    return "/".join(kept)


def arms_of(runs: Sequence[str]) -> list[str]:
    """`arm_of` for each run, without job numbers: "job7_ema_seed0" belongs to the arm "ema".

    A number is a job number if it occurs with only one seed.
    """
    arms, seeds = list(map(arm_of, runs)), [names.split_seed(run)[1] for run in runs]
    seen: dict[str, set[str]] = {}
    for arm, seed in zip(arms, seeds, strict=True):
        for number in _NUMBER.findall(arm):
            seen.setdefault(number, set()).add(seed)
    bare = [_NUMBER.sub(lambda n: n[0] if len(seen[n[1]]) > 1 else "", arm) for arm in arms]
    are_jobs = all(seeds) and len(set(seeds)) > 1 and all(map(str.__ne__, arms, bare))
    return [arm.strip("-_/ ") for arm in bare] if are_jobs else arms


def tasks(known: Columns, arm: str, hints: Hints) -> str | None:
    """The levels of the path that name tasks, for --by: "hop" in baseline/hop and ema/hop."""
    if hints.rows == "runs" or "task" in known:
        return None
    settings = [known[name] for name in known if names.is_hyperparameter(name) or name == "seed"]
    found = []
    for name, values in known.items():
        pairs = set(zip(known[arm], values, strict=True))
        if not name.startswith("folder") or name in (hints.search, *hints.pool):
            continue
        is_shared = len(pairs) > len(set(values)) and len(pairs) > len(set(known[arm]))
        names_a_setting = any(_same_groups(values, each) for each in settings)
        if is_shared and not (names_a_setting or _are_counters(values)):
            found.append(name)
    return ",".join(found) or None


def _same_groups(one: Sequence[str], other: Sequence[str]) -> bool:
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def _are_counters(values: Sequence[str]) -> bool:
    """Whether names count repeats, as run_3 does, or 1, 2 and 3. With gaps, as 8 and 32, not."""
    kept = {_DATE.sub("", value).strip("-_ ") for value in values}
    found = [_COUNTER.fullmatch(value) for value in kept if not _AUTOMATIC.fullmatch(value)]
    bare = [int(match["number"]) for match in found if match and match[0].isdigit()]
    return all(found) and not (bare and max(bare) - min(bare) >= 2 * len(bare))


def _levels(runs: Sequence[str]) -> list[list[str]]:
    """Each level of the paths. The names news_0, news_1 and wiki_0 are two levels in one."""
    paths = [names.split_seed(run)[0].split("/") for run in runs]
    levels = [list(level) for level in zip_longest(*paths, fillvalue="")]
    endings = [_COUNTER.search(name) for name in levels[-1]]
    stems = [_COUNTER.sub("", name) for name in levels[-1]]
    if all(endings) and len(set(stems)) > 1 and not any(names.split_seed(run)[1] for run in runs):
        levels[-1:] = stems, [ending[0].strip("-_ ") for ending in endings if ending]
    return levels


def columns(runs: Sequence[str], configs: Sequence[Mapping[str, object]]) -> Columns:
    """A column for everything that differs between the runs: seed, folders and settings."""
    configs = [
        {name.lower(): value for name, value in _SETTING.findall(run)} | dict(config)
        for run, config in zip(runs, configs, strict=True)
    ]
    keys = dict.fromkeys(key for config in configs for key in config)
    found = {
        key if key.startswith(OWN) else f"config.{key}": [_text(x.get(key)) for x in configs]
        for key in keys
    }
    found |= {f"folder{depth}": level for depth, level in enumerate(_levels(runs), 1)}
    found = {name: values for name, values in found.items() if len(set(values)) > 1}
    saved = [name for name in found if names.kind(name) in names.SEEDS]
    others = found[min(saved, key=len)] if saved else [""] * len(runs)
    seeds = [names.split_seed(run)[1] or other for run, other in zip(runs, others, strict=True)]
    return found | ({"seed": seeds} if any(seeds) else {})


def _text(value: object) -> str:
    return "" if value is None or isinstance(value, list) else str(value)


def arms(runs: Sequence[str], known: Columns, hints: Hints) -> list[str] | str:
    """Each run's arm, or the name of the known column that holds it."""

    def has_baseline(labels: Sequence[str]) -> bool:
        found = [label for label in set(labels) if hints.has_baseline([label])]
        return len(set(labels)) > 1 and (len(found) == 1 or "baseline" in found)

    by_path, whole = arms_of(runs), [names.split_seed(run)[0] for run in runs]
    leaves = [run.rpartition("/")[2] for run in whole]
    leaves = [leaf for leaf in leaves if not _AUTOMATIC.fullmatch(leaf)]
    levels = [name for name in known if name.startswith("folder") and has_baseline(known[name])]
    if len(levels) == 1 and not has_baseline(by_path):
        return levels[0]
    if has_baseline(leaves) and not has_baseline(by_path):
        by_path = whole
    settings = [name for name in known if names.is_setting(name)]
    groups = [name for name in settings if len(set(known[name])) < len(set(runs))]
    sure = [name for name in settings if names.kind(name) in names.SURE_ARMS]
    is_named = all(by_path) and len(set(by_path)) > 1
    sure += [
        n for n in settings if not sure and names.kind(n) in names.ARMS and has_baseline(known[n])
    ]
    are_groups = len(set(by_path)) < len(set(runs)) and not any(
        has_baseline(known[n]) for n in sure
    )
    if is_named and (has_baseline(by_path) or are_groups):
        return by_path
    if found := sure or groups:
        joint = len(set(zip(*(known[name] for name in found), strict=True)))
        if any(len(set(known[name])) < joint for name in found):
            raise HoldsupError(
                f"The runs' paths do not name their arms. Give --arm-column with the setting "
                f"that does: {listed(found)}."
            )
        return found[0]
    if is_named:
        return by_path
    # No arms were found. If the settings vary, return blanks, so that the runs are later refused as
    # the trials of a search.
    return [""] * len(runs) if any(names.kind(n) in names.SETTINGS for n in settings) else whole
