"""TensorBoard logs: the last value of each scalar in each run."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from holdsup._errors import HoldsupError, import_extra

MOST_LOG_BYTES = 500_000_000

_PHASES = ("train", "validation", "val", "eval", "test")  # Keras gives each a folder in the run's
_FRAME = struct.Struct("<Q4x")  # a record's length, then that length's checksum
_CHECKSUM = 4

Scalars = dict[str, tuple[int, float]]
"""For each tag, its last step and value."""


def read_logs(folders: Sequence[Path]) -> dict[Path, Scalars]:
    """The runs under these folders, by their own folder."""
    roots = [folder.resolve() for folder in folders]
    found = [sorted(f for f in root.rglob("*tfevents*") if f.is_file()) for root in roots]
    for folder, files in zip(folders, found, strict=True):
        if not files:
            raise HoldsupError(
                f"{folder} is a folder without TensorBoard logs. To compare the tables in it, "
                f"name them, as in {folder / '*.csv'}."
            )
    logs = sorted({file for files in found for file in files})  # a file's name starts with its time
    if (size := sum(log.stat().st_size for log in logs)) > MOST_LOG_BYTES:
        raise HoldsupError(
            f"The logs are too large: they hold {size / 1e6:,.0f} MB, and the limit is "
            f"{MOST_LOG_BYTES / 1e6:,.0f} MB. Name fewer folders, or export the scores as a table."
        )

    homes = {log.parent for log in logs}
    if len(roots) == 1:
        homes.discard(roots[0])  # a stray log at the top does not make everything one run
    runs: dict[Path, Scalars] = {}
    for log in logs:
        run, prefix = log.parent, ""
        if run.parent in homes or (run.name in _PHASES and run not in roots):
            # add_scalars names its folder after the scalar, and add_hparams after the time.
            run, prefix = run.parent, "" if run.name[0].isdigit() else f"{run.name}/"
        runs.setdefault(run, {}).update({prefix + tag: v for tag, v in _last_scalars(log).items()})
    return runs


def _last_scalars(log: Path) -> Scalars:
    events = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard")
    tensors = import_extra("tensorboard.util.tensor_util", "tensorboard")
    broken = import_extra("google.protobuf.message", "tensorboard").DecodeError
    last: dict[str, tuple[int, Any]] = {}
    scalar_tags = set()  # only a tag's first value need say which kind it is
    try:
        for event in map(events.Event.FromString, _records(log)):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    last[value.tag] = event.step, value.simple_value
                elif (
                    value.tag in scalar_tags or value.metadata.plugin_data.plugin_name == "scalars"
                ):
                    scalar_tags.add(value.tag)
                    last[value.tag] = event.step, tensors.make_ndarray(value.tensor).item()
    except (broken, OSError) as error:
        raise HoldsupError(f"Cannot read {log} as a TensorBoard log: {error}") from error
    return last


def _records(log: Path) -> Iterator[bytes]:
    # TensorBoard's own reader checks each byte in Python, and is some fifty times slower.
    data, position = log.read_bytes(), 0
    while position + _FRAME.size <= len(data):
        start = position + _FRAME.size
        end = start + _FRAME.unpack_from(data, position)[0]
        if end > len(data):
            return  # the run was killed in mid-record, or is still writing
        yield data[start:end]
        position = end + _CHECKSUM
