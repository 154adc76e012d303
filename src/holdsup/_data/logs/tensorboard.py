"""TensorBoard's event files."""

import json
import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from holdsup._data import names
from holdsup._data.logs.log import Format, Log
from holdsup._data.logs.stable_baselines import HIGHER
from holdsup._data.runs import Curve
from holdsup._errors import HoldsupError, import_extra

# Keras writes a subfolder for each of these.
_PHASES = ("train", "validation", "val", "eval", "test")
# The folder names that torch and Trainer generate under runs/.
_DATED = re.compile(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*")
_FRAME = struct.Struct("<Q4x")  # a record's length, then that length's checksum
_CHECKSUM = 4

Points = dict[str, "array[float]"]
"""For each tag, a flat array of step, value, step, value and so on."""


def _run_of(file: Path) -> Path | None:
    if "tfevents" not in file.name:
        return None
    folder, above = file.parent, file.parent.parent
    if above.name == "runs" and _DATED.fullmatch(folder.name):
        # Several dated folders may be one resumed run, or separate runs that shared an output
        # folder.
        is_one = names.split_seed(above.parent.name)[1] or len([*above.iterdir()]) == 1
        return above.parent if is_one else folder
    return above if folder.name in _PHASES else folder


def _read(run: Path, files: Sequence[Path], metric: str | None) -> list[Log]:
    points: Points = {}
    config: dict[str, object] = {}
    for file in sorted(files, key=lambda file: file.name):  # a file's name starts with its time
        # add_scalars names its folder after the scalar, and add_hparams after the time.
        folder = file.parent
        is_own = folder == run or folder.name[0].isdigit() or _DATED.fullmatch(folder.name)
        found = _scalars(file, config)
        is_trainers = "train/epoch" in found
        for tag, each in found.items():
            name = tag if is_own or is_trainers else f"{folder.name}/{tag}"
            # Trainer writes eval_loss as eval/loss, and loss as train/loss.
            aliases = [tag.removeprefix("train/").replace("/", "_", 1)] if is_trainers else []
            for key in {name, *(aliases if metric else [])}:
                points.setdefault(key, array("d")).extend(each)
    curves = {tag: partial(Curve.of, each[1::2], each[::2]) for tag, each in points.items()}
    return [Log(curves, config, higher_is_better=HIGHER if "time/fps" in points else {})]


def _scalars(log: Path, config: dict[str, object]) -> Points:
    """Read the scalars in an event file. Trainer's arguments, logged as text, go into `config`."""
    events = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard")
    tensors = import_extra("tensorboard.util.tensor_util", "tensorboard")
    broken = import_extra("google.protobuf.message", "tensorboard").DecodeError
    points: Points = {}
    try:
        for event in map(events.Event.FromString, _records(log)):
            for value in event.summary.value:
                # Only a tag's first value is sure to carry the metadata that marks it as a scalar.
                is_scalar = value.metadata.plugin_data.plugin_name == "scalars"
                if value.HasField("simple_value"):
                    number = value.simple_value
                elif is_scalar or value.tag in points:
                    number = tensors.make_ndarray(value.tensor).item()
                else:
                    if value.tag == "args/text_summary":
                        with suppress(ValueError, TypeError, IndexError):
                            config |= json.loads(value.tensor.string_val[0])
                    continue
                points.setdefault(value.tag, array("d")).extend((event.step, number))
    except (broken, OSError, ValueError) as error:
        raise HoldsupError(f"Cannot read {log} as a TensorBoard log: {error}") from error
    return points


def _records(log: Path) -> Iterator[bytes]:
    # TensorBoard's own reader checks each byte in Python, and is some fifty times slower.
    left = log.stat().st_size
    with log.open("rb") as file:
        while left >= _FRAME.size:
            (length,) = _FRAME.unpack(file.read(_FRAME.size))
            if (left := left - _FRAME.size - length) < 0:
                return  # the run was killed in mid-record, or is still writing
            yield file.read(length + _CHECKSUM)[:length]
            left -= _CHECKSUM


TENSORBOARD = Format("TensorBoard logs", _run_of, _read)
