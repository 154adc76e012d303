"""Real processes: workers, interruptions and clusters never change a result."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

import holdsup
from holdsup._runtime.executors import Startup, executor_for
from holdsup._worker.task import Task

pytestmark = pytest.mark.slow

IDEA = """
    weight: float = holdsup.knob(0.1, low=0.01, high=1.0)

    def loss(self, model, batch):
        import helper
        return super().loss(model, batch) + self.weight * helper.SCALE * model(batch.x).mean()
"""
TASKS = """
    import os, subprocess, sys, time
    from pathlib import Path

    def crash(times, path):
        with open(path, "a") as file:
            file.write("x")
        if len(Path(path).read_text()) <= times:
            os.kill(os.getpid(), 9)
        return "done"

    def hang(_, path):
        Path(path).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        time.sleep(600)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def stored():
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect("file:.holdsup/store.sqlite?mode=ro", uri=True)) as db,
    ):
        return dict(db.execute("SELECT key, value FROM results"))
    return {}


@pytest.fixture
def workers(write, tmp_path):
    write("tasks.py", TASKS)
    with executor_for(
        Startup(), workers=1, environments=[{"PYTHONPATH": str(tmp_path)}]
    ) as executor:
        yield executor


def test_a_crashed_worker_is_replaced_a_bounded_number_of_times(workers):
    assert list(workers.run(2, [Task("tasks:crash", "twice", "A trial")])) == [(0, "done")]
    with pytest.raises(holdsup.HoldsupError, match="A trial ended its worker process 3 times"):
        list(workers.run(99, [Task("tasks:crash", "always", "A trial")]))
    assert Path("always").read_text() == "xxx"


def test_a_hung_trial_is_ended_with_its_children(workers):
    with pytest.raises(holdsup.HoldsupError, match="did not end within 2 s"):
        list(workers.run(None, [Task("tasks:hang", "pid", "A trial", timeout=2)]))
    wait_for(lambda: is_gone(int(Path("pid").read_text())))


@pytest.fixture
def study(write, write_idea, holdsup_command, numbers):
    """Starts a study of an idea with a local module and a data file, and checks its numbers."""
    write("scale.txt", "0.5")
    write("helper.py", "SCALE = float(open('scale.txt').read())")
    write_idea(IDEA)

    class Study:
        def __init__(self, *flags, protocol="fair"):
            self.expected = holdsup.run(
                "idea.py", track="tiny.py", protocol=protocol, workers=0, store="alone"
            )
            self.words = [*holdsup_command, "run", "idea.py", "--track", "tiny.py", "--json"]
            self.words += ["--protocol", protocol, *flags]

        def start(self):
            return psutil.Popen(
                self.words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            )

        def agrees(self, process):
            output, errors = process.communicate(timeout=300)
            assert process.returncode == 0, errors
            return numbers(holdsup.Report.model_validate_json(output)) == numbers(self.expected)

    return Study


@pytest.mark.long
def test_interrupted_studies_leave_no_process_and_continue_to_the_same_numbers(study):
    run, kept = study("--workers", "2"), {}
    for stop, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        process = run.start()
        wait_for(lambda kept=kept: len(stored()) > len(kept))
        children = process.children(recursive=True)
        process.send_signal(stop)
        process.communicate()
        assert (process.returncode, len(children)) == (status, 2)
        wait_for(lambda children=children: all(is_gone(child.pid) for child in children))
        kept = stored()
    run.words[-1] = "1"  # of --workers
    sharing = run.start(), run.start()
    assert all([run.agrees(process) for process in sharing])  # noqa: C419
    assert kept.items() < stored().items()


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """A scheduler and two workers on loopback, started in another folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, folder = f"tcp://127.0.0.1:{port}", tmp_path_factory.mktemp("elsewhere")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny"]
    with ExitStack() as cleanup:
        processes = []
        for words in (["distributed.cli.dask_scheduler", "--port", str(port)], worker, worker):
            process = psutil.Popen(
                [sys.executable, "-m", *words, *local], cwd=folder, stderr=subprocess.DEVNULL
            )
            cleanup.enter_context(process)
            cleanup.callback(lambda process=process: process.poll() is None and process.kill())
            processes.append(process)
        from distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]


@pytest.mark.long
def test_dask_gets_the_code_and_data_and_survives_a_killed_worker(study, dask_cluster):
    address, dask_workers = dask_cluster
    run = study("--cluster", address)
    process = run.start()
    wait_for(lambda: process.poll() is not None or any(w.children() for w in dask_workers))
    for name in ("idea.py", "helper.py", "tiny.py", "scale.txt"):  # as if on another machine
        os.rename(name, f"{name}.gone")  # noqa: PTH104
    wait_for(lambda: process.poll() is not None or len(stored()) >= 2)
    next(worker for worker in dask_workers if worker.children()).kill()
    assert run.agrees(process)


@pytest.mark.long
def test_the_order_of_a_set_is_the_same_under_dasks_nanny(write, numbers):
    distributed = pytest.importorskip("distributed")
    track = write("sets.py", """
        import torch, holdsup
        class Sets(holdsup.Track):
            epochs = 1
            def data(self, seed):
                number = {name: k for k, name in enumerate(set("abcdefgh"))}
                classes = torch.tensor([number[name] for name in "abcdefgh"])
                return [(x, classes[x.argmax(1)]) for x in torch.randn(3, 32, 8)]
            def model(self):
                return torch.nn.Linear(8, 8)
    """)  # fmt: skip
    options = {"track": track, "protocol": "classic", "max_seeds": 3, "progress": False}
    here = holdsup.run("baseline", workers=1, store="here", **options)
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        there = holdsup.run("baseline", cluster=cluster.scheduler_address, **options)
    assert numbers(there) == numbers(here)


@pytest.mark.long
def test_a_killed_command_leaves_no_worker_on_the_dask_nodes(write, dask_cluster, holdsup_command):
    address, dask_workers = dask_cluster
    program = f"{sys.executable} -c 'import time; time.sleep(600)' {{seed}}"
    arms = ["--baseline", program, "--idea", program, "--metric", "loss"]
    with psutil.Popen([*holdsup_command, "script", *arms, "--cluster", address]) as process:
        wait_for(lambda: all(len(w.children(recursive=True)) == 2 for w in dask_workers))
        left = [child.pid for worker in dask_workers for child in worker.children(recursive=True)]
        process.kill()
    wait_for(lambda: all(map(is_gone, left)))
    assert [worker.poll() for worker in dask_workers] == [None, None]


@pytest.mark.long
def test_functions_give_the_same_scores_on_clusters(write, dask_cluster):
    def train(seed, gain=0.0):
        if gain and seed == 1 and not Path("crashed").exists():
            Path("crashed").mkdir()
            os.kill(os.getpid(), 9)
        return 1 + seed**2 / 1000 - gain * (1 + seed / 100)

    arms = {"baseline": train, "idea": lambda seed: train(seed, 0.5), "metric": "loss"}
    found = []
    for index, cluster in enumerate([None, dask_cluster[0], "slurm:cluster=local"]):
        report = holdsup.script(**arms, cluster=cluster, workers=1, store=str(index), budget=12)
        found.append((report.comparisons, report.arms[1].failures.passing))
        Path("crashed").rmdir()
    assert found == [(found[0][0], 1)] * 3


@pytest.mark.long
def test_slurm_through_submitits_local_executor(study):
    run = study("--cluster", "slurm:cluster=local", "--workers", "1", protocol="classic")
    assert run.agrees(run.start())
    assert list(Path(".holdsup/slurm").iterdir()) == []


def test_a_slurm_job_hands_over_each_result_before_it_ends(write, tmp_path):
    write("tasks.py", TASKS)
    startup = Startup(environment={"PYTHONPATH": str(tmp_path)})
    tasks = [
        Task("tasks:crash", "once", "A trial"),
        Task("tasks:hang", "pid", "Another", timeout=2),
    ]
    with executor_for(startup, workers=1, cluster="slurm:cluster=local", folder=tmp_path) as slurm:
        results = slurm.run(0, tasks)
        assert next(results) == (0, "done")
        with pytest.raises(holdsup.HoldsupError, match="Another did not end"):
            next(results)
