"""The worker processes that a command starts, for ideas and for programs."""

from pathlib import Path

from holdsup._errors import require_extra
from holdsup._options.ideas import RunOptions
from holdsup._options.script import ScriptOptions
from holdsup._runtime.executors import Executor, Startup, executor_for, unless_set

_FOR_IDEAS = {
    "OMP_NUM_THREADS": "1",
    # Without these two, glibc returns each step's tensors to the kernel, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # cuBLAS needs this to repeat its results
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",  # operations that MPS lacks, such as eigh, run on the CPU
}
# Each run gets one thread, so that the number of workers cannot change a result.
_FOR_PROGRAMS = {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
# Each arm has a process of its own, and JAX would give most of a GPU to the first.
_FOR_FUNCTIONS = _FOR_PROGRAMS | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def idea_startup() -> Startup:
    # A track may number its classes by a set of strings, whose order follows the hash seed.
    environment = {**unless_set(_FOR_IDEAS), "PYTHONHASHSEED": "0"}
    return Startup(("holdsup._worker.warm_up",), environment)


def idea_workers(options: RunOptions, startup: Startup | None = None) -> Executor:
    """Local workers. They load and rehearse the idea, and without a cluster they also train it."""
    require_extra("torch", "torch")
    one_suffices = options.cluster or (options.workers is None and options.device != "cpu")
    return executor_for(startup or idea_startup(), workers=1 if one_suffices else options.workers)


def program_workers(options: ScriptOptions) -> Executor:
    startup = Startup(("holdsup._worker.command",), unless_set(_FOR_PROGRAMS))
    if callable(options.baseline):
        startup = Startup(("holdsup._worker.function",), unless_set(_FOR_FUNCTIONS))
    if options.dry_run:
        return executor_for(startup, workers=0)
    one_gpu_each = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in options.gpu_ids]
    folder = Path(options.store).absolute()
    return executor_for(startup, options.parallel_runs, options.cluster, folder, one_gpu_each)
