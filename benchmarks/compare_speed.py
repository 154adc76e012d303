"""How much time and memory does `holdsup compare` take?

    python benchmarks/compare_speed.py [tables|folders]

Each figure is one run of the whole command, on an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import random

from common import Results, table

MILLION = 1_000_000
RUN_ROWS = 10_000

LONG = "'arm' || i % 2 AS arm, i // 2 AS seed, random() AS loss"
TRACKER = f"""'run-' || i AS Name, 'finished' AS State, '-' AS Notes, 'user' AS User, '' AS Tags,
    '2026-03-01T10:00:00.000Z' AS Created, i % 600 AS Runtime, '' AS Sweep, {LONG}"""
UNPAIRED = "'arm' || i % 2 AS arm, random() AS loss"

# Each case: a label, a file name, the number of rows, the columns in SQL, and flags for `compare`.
CASES = [
    ("16 rows", "small.csv", 16, LONG, []),
    (
        "57 tasks, 4 arms, 10 seeds",
        "tasks.csv",
        57 * 40,
        "i // 40 AS task, 'arm' || i % 4 AS arm, i // 4 % 10 AS seed, random() AS loss",
        ["--by", "task"],
    ),
    ("2,000 rows, unpaired", "some.csv", 2_000, UNPAIRED, []),
    ("1M rows, CSV", "long.csv", MILLION, LONG, []),
    ("1M rows, CSV, unpaired", "unpaired.csv", MILLION, UNPAIRED, []),
    ("1M rows, CSV with a tracker's 11 columns", "tracker.csv", MILLION, TRACKER, []),
    ("1M rows, Parquet", "long.parquet", MILLION, LONG, []),
    ("1M rows, JSON Lines", "long.jsonl", MILLION, LONG, []),
    ("3M rows, CSV: refused", "huge.csv", 3 * MILLION, LONG, []),
]


def write(path: Path, rows: int, columns: str) -> None:
    # DuckDB runs in another process. Its memory would otherwise count towards the peak of every
    # command that this process starts later.
    query = f"COPY (SELECT {columns} FROM range({rows}) t(i)) TO '{path}'"
    code = "import duckdb, sys; duckdb.sql(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, query], check=True)


def write_runs(folder: Path, runs: int) -> None:
    """As Lightning's CSVLogger leaves them: training and validation in rows of their own."""
    for run in range(runs):
        home = folder / f"arm{run % 2}" / f"version_{run // 2}"
        home.mkdir(parents=True)
        (home / "hparams.yaml").write_text(f"lr: 0.001\nseed: {run // 2}\n")
        scores = (f",{random()}" if i % 2 else f"{random()}," for i in range(RUN_ROWS))
        rows = (f"{i // 100},{i // 2},{score}\n" for i, score in enumerate(scores))
        (home / "metrics.csv").write_text("epoch,step,train_loss,val_loss\n" + "".join(rows))


def measure(path: Path, options: list[str], expected: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "holdsup", "compare", path, "--baseline", "arm0", *options]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected:
        raise SystemExit(f"{path.name}: exit {process.returncode}, not {expected}")
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def row(label: str, path: Path, options: list[str]) -> list[str]:
    wall, cpu, peak = measure(path, options, expected=2 if "refused" in label else 0)
    return [label, f"{wall:.1f}", f"{cpu:.1f}", f"{peak:.0f}"]


def table_row(label: str, name: str, rows: int, columns: str, options: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name), rows, columns)
        return row(label, path, options)


def folder_row(runs: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_runs(path := Path(folder, str(runs)), runs)
        return row(f"{runs:,} Lightning runs of {RUN_ROWS:,} rows", path, ["--metric", "val_loss"])


def main(parts: list[str]) -> None:
    results = Results(__file__)
    header = ["Input", "Wall, s", "CPU, s", "Peak memory, MB"]
    if "tables" in parts:
        rows = [results.once(case[0], table_row, *case) for case in CASES]
        results.publish("Tables", table(header, rows), arguments="tables")
    if "folders" in parts:
        rows = [results.once(f"{runs} runs", folder_row, runs) for runs in (100, 1_000)]
        results.publish("Folders", table(header, rows), arguments="folders")


if __name__ == "__main__":
    main(sys.argv[1:] or ["tables", "folders"])
