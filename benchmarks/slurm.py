"""Does a study on Slurm give the same scores when its jobs are disturbed?

    apt-get install slurmctld slurmd slurm-client munge iproute2
    python benchmarks/slurm.py      # as root

A real one-node Slurm runs from a temporary folder, with no accounting and so no `sacct`, in a
network namespace that has nothing but loopback. No mishap may change a score, or leave a job in the
queue or a pickle on disk.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from common import EXAMPLES, Results, table

CONFIG = """
ClusterName=holdsup
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket={home}/munge.socket
SlurmUser=root
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
KillWait=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=spare Nodes=ALL PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
IDEA = EXAMPLES / "small_outputs.py"
STUDY = [sys.executable, "-m", "holdsup", "run", IDEA, "--protocol", "classic", "--json"]
# Slurm takes seconds to end a job. On a faster track, the job would finish before a mishap hit it.
STUDY += ["--track", "text"]
CLUSTER = "slurm:mem_gb=1.5,slurm_partition=usual,spare,slurm_exclusive=false"


def output(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.split()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return found


def queue(states="all"):
    return output("squeue", "--array", "--noheader", "--format=%i", f"--states={states}")


@contextmanager
def slurm(home):
    (home / "slurm.conf").write_text(CONFIG.format(home=home))
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "-F", "-f", *(f"--{k}={home}/munge.{v}" for k, v in files.items())]
    with ExitStack() as daemons, (home / "daemons.log").open("w") as log:
        for words in (munged, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = daemons.enter_context(subprocess.Popen(words, stdout=log, stderr=log))
            daemons.callback(daemon.terminate)
            time.sleep(1)
        try:
            wait_for(lambda: "idle" in output("sinfo", "--noheader", "--format=%t"), 30)
        except AssertionError:
            sys.exit(f"Slurm did not start:\n{(home / 'daemons.log').read_text()}")
        yield


def suspend(job, _):
    output("scontrol", "suspend", job)
    assert job in wait_for(lambda: queue("SUSPENDED"))
    time.sleep(25)
    output("scontrol", "resume", job)


def preempt(job, _):
    output("sbatch", "--partition=urgent", "-c2", "--mem=100", "-o/dev/null", "--wrap=sleep 3")
    wait_for(lambda: job in queue("PREEMPTED"))


MISHAPS = {
    "none": lambda job, study: None,
    "a job is suspended for 25 s": suspend,
    "jobs are pre-empted": preempt,
    "a job is killed": lambda job, study: output("scancel", "--signal=KILL", job),
    "the command gets SIGTERM": lambda job, study: study.send_signal(signal.SIGTERM),
    "the command gets SIGHUP": lambda job, study: study.send_signal(signal.SIGHUP),
}


def row(mishap, store, expected, undisturbed_jobs):
    before = set(queue())
    words = [*STUDY, "--store", store, "--cluster", CLUSTER, "--workers", "2"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as study:
        (job, *_) = wait_for(lambda: queue("RUNNING"))
        time.sleep(1)
        MISHAPS[mishap](job, study)
        printed = study.communicate(timeout=600)[0]
    wait_for(lambda: not queue("PENDING,RUNNING,SUSPENDED,COMPLETING"), 30)
    jobs = len(set(queue()) - before)
    if MISHAPS[mishap] is preempt:
        jobs -= 1  # the urgent job is not the study's
    if mishap in ("jobs are pre-empted", "a job is killed"):
        assert jobs > undisturbed_jobs, f"{mishap}, but too late to lose any work"
    same = printed and json.loads(printed)["comparisons"] == expected
    outcome = "the same scores" if same else f"exit status {study.returncode}"
    return mishap, outcome, jobs, len(list(store.rglob("*.pkl")))


def main():
    results = Results(__file__, uses=[IDEA])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm needs a second address: getaddrinfo reports no IPv4 on a machine with only 127.0.0.1.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    subprocess.run(["hostname", "localhost"], check=True)
    with tempfile.TemporaryDirectory() as name, slurm(home := Path(name)):
        version = " ".join(output("sinfo", "--version"))
        alone = subprocess.run([*STUDY, "--store", home / "alone"], capture_output=True, check=True)
        expected = json.loads(alone.stdout)["comparisons"]
        rows, undisturbed_jobs = [], None
        for number, mishap in enumerate(MISHAPS):
            arguments = mishap, home / str(number), expected, undisturbed_jobs
            rows.append(results.once(f"{version}: {mishap}", row, *arguments))
            if mishap == "none":
                _, _, undisturbed_jobs, _ = rows[-1]
    header = "Mishap", "Outcome", "Jobs submitted", "Pickles left"
    results.publish("Mishaps", table(header, rows), f"With {version}.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        main()
    else:
        os.execvp("unshare", ["unshare", "--net", "--uts", sys.executable, __file__, "--inside"])
