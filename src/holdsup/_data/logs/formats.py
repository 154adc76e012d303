"""The log formats, by priority: the first that matches a file, or that logged a run, is used."""

from holdsup._data.logs.harness import HARNESS
from holdsup._data.logs.histories import CSV, JSON, LIGHTNING, RAY, TIMM
from holdsup._data.logs.plain import PLAIN
from holdsup._data.logs.stable_baselines import MONITOR, PROGRESS
from holdsup._data.logs.tensorboard import TENSORBOARD
from holdsup._data.logs.trackers import MLFLOW, SACRED
from holdsup._data.logs.trainer import TRAINER

FORMATS = (
    TRAINER,
    RAY,
    SACRED,
    MLFLOW,
    LIGHTNING,
    TIMM,
    PROGRESS,
    TENSORBOARD,
    MONITOR,
    HARNESS,
    JSON,
    CSV,
    PLAIN,
)
