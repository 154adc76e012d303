"""The Slurm executor, on stand-ins for Slurm's commands. `benchmarks/slurm.py` has real ones."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import holdsup
from holdsup._runtime.executors import Startup, executor_for, slurm
from holdsup._worker.task import Task

# No job ever runs. It waits in the file `queue` until a test takes it out.
COMMANDS = {
    "sbatch": 'cp "$1" script; echo >> sent; n=$(wc -l < sent); echo $n >> queue; echo "job $n"',
    "squeue": "echo >> asked; cat queue",
    "scancel": 'echo "$1" >> cancelled',
    "srun": "exit 1",
}
TASKS = [Task("operator:add", 2, "A trial")]


@pytest.fixture(autouse=True)
def commands(write, tmp_path, monkeypatch):
    for name, line in COMMANDS.items():
        Path(write(f"bin/{name}", f"#!/bin/sh\n{line}\n")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "_QUEUE_SECONDS", 0)
    monkeypatch.setattr(slurm, "_POLL_SECONDS", 0.01)


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def results(options=""):
    with executor_for(Startup(), cluster=f"slurm:{options}", folder=Path("store")) as executor:
        return list(executor.run(1, TASKS))


def test_a_job_that_leaves_the_queue_without_a_result_is_sent_again_and_then_given_up(write):
    write("bin/squeue", "#!/bin/sh\n")
    with pytest.raises(holdsup.HoldsupError, match="failed 3 times"):
        results()
    assert (len(lines("sent")), list(Path("store").rglob("*.pkl"))) == (3, [])


def test_a_job_that_stays_in_the_queue_is_sent_once_even_if_squeue_fails_for_a_while(write):
    write("bin/squeue", "#!/bin/sh\necho >> asked; test $(wc -l < asked) -gt 3 && cat queue\n")

    def run_late():
        while len(lines("asked")) < 8:
            time.sleep(0.01)
        (submitted,) = Path("store").rglob("1_submitted.pkl")
        pickle.loads(submitted.read_bytes()).result()
        Path("queue").write_text("")

    threading.Thread(target=run_late, daemon=True).start()
    assert (results(), len(lines("sent"))) == ([(0, 3)], 1)
    assert list(Path("store/slurm").iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=str)
def test_a_signal_cancels_the_jobs(number):
    code = f"""if True:
        import signal, holdsup
        signal.signal({number.value}, signal.SIG_DFL)
        arms = dict.fromkeys(["baseline", "idea"], "echo {{seed}}")
        holdsup.script(**arms, metric="loss", cluster="slurm", workers=1)
    """
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not lines("asked") and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert (process.returncode, lines("cancelled")) == (-number, ["1"])
    assert list(Path(".holdsup/slurm").iterdir()) == []


def test_parameters_may_be_floats_booleans_and_lists(write):
    write("bin/squeue", "#!/bin/sh\n")
    options = "mem_gb=1.5,slurm_partition=a,b,slurm_exclusive=true,slurm_use_srun=False"
    with pytest.raises(holdsup.HoldsupError, match="failed 3 times"):
        results(options)
    flags = {"#SBATCH --mem=1536MB", "#SBATCH --partition=a,b", "#SBATCH --exclusive"}
    assert flags < set(lines("script"))
    assert not any(line.startswith("srun") for line in lines("script"))
    assert slurm.parse_parameters("slurm_exclusive=false") == {"slurm_exclusive": None}


def test_slurm_without_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(holdsup.HoldsupError, match="needs sbatch"):
        executor_for(Startup(), cluster="slurm")
