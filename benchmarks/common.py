"""What the benchmarks share: resuming, and writing their tables to docs/results/."""

import ast
import json
import os
import pkgutil
import platform
import re
import subprocess
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import holdsup
from holdsup._sources.corpus import standard_library
from holdsup._tracks import HOMES

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = Path(holdsup.__file__).resolve().parent
EXAMPLES = ROOT / "examples"
# These packages take no part in a study's verdict, so an edit there keeps the finished studies.
UNMEASURED = "_agent", "_audit", "_cli", "_commands", "_history", "_legacy", "_render", "_view"


class Results:
    """One benchmark's measurements, and its page in docs/results/.

    Measurements are saved as they finish, in a file that git ignores. Its name is a digest of the
    code and the machine, so a run reuses only what the same code measured on a like machine.

    The code is holdsup, the benchmark's `script`, this file, and the files that it also `uses`.
    `ignoring` names packages of holdsup that cannot change a figure. The script's docstring says
    how the figures are measured, and opens the page.
    """

    def __init__(self, script, *, uses=(), ignoring=()):
        script = Path(script).resolve()
        self._name, self._opening, self._ignoring = script.stem, opening_of(script), ignoring
        self._own_files = [script, Path(__file__).resolve(), *map(Path, uses)]
        self._code, self._machine = self._digest_of_code(), machine()
        self._commit = commit_of([PACKAGE, *self._own_files])
        digest = sha256(f"{self._code} {self._machine}".encode()).hexdigest()[:16]
        self.log = ROOT / ".holdsup" / "benchmarks" / f"{self._name}-{digest}.jsonl"
        self.page = ROOT / "docs" / "results" / f"{self._name}.md"
        if self.log.exists():
            print(f"Resuming from {self.log}. Delete it to measure afresh.", file=sys.stderr)

    def saved(self):
        """The measurements so far, by key. Other processes may be adding to them."""
        found = {}
        for line in self.log.read_bytes().splitlines() if self.log.exists() else []:
            with suppress(ValueError):  # a kill or a full disk cut this line short
                row = json.loads(line)
                found[row["key"]] = row["value"]
        return found

    def once(self, key, measure, *arguments):
        """`measure(*arguments)`, unless it is saved under `key`. The result must be plain data."""
        saved = self.saved()
        if key in saved:
            return saved[key]
        return self.save(key, measure(*arguments))

    def each(self, pool, measure, cases, *more):
        """As `once` for each case, which is a tuple of arguments, on a pool of processes."""
        saved, keys = self.saved(), {f"{measure.__name__}{case}": case for case in cases}
        missing = {k: pool.submit(measure, *x, *more) for k, x in keys.items() if k not in saved}
        saved |= {key: self.save(key, future.result()) for key, future in missing.items()}
        return [saved[key] for key in keys]

    def save(self, key, value):
        line = json.dumps({"key": key, "value": value})
        if self._digest_of_code() != self._code:
            raise SystemExit(f"The code changed while {key!r} was measured. Run it again.")
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a", encoding="utf-8") as file:
            file.write(f"\n{line}")  # the newline comes first, to end a line that was cut short
        return json.loads(line)["value"]

    def publish(self, heading, *paragraphs, arguments="", is_full=True):
        """Print a section. After a full run, also put it on the page, in place of its last version.

        `arguments` are those of the command that makes this section.
        """
        print(f"## {heading}", *paragraphs, sep="\n\n", end="\n\n", flush=True)
        if not is_full:
            print(f"This is not the full run, so {self.page} is unchanged.", file=sys.stderr)
            return
        command = f"python benchmarks/{self._name}.py {arguments}".strip()
        origin = f"- Command: `{command}`\n- Commit: {self._commit}\n- Processor: {self._machine}"
        page = self.page.read_text(encoding="utf-8") if self.page.exists() else ""
        sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL))
        sections[heading] = "\n\n".join([origin, *paragraphs])
        parts = [
            self._opening,
            *(f"## {title}\n\n{text.strip()}" for title, text in sections.items()),
        ]
        self.page.parent.mkdir(parents=True, exist_ok=True)
        draft = self.page.with_name(f".{os.getpid()}.tmp")
        draft.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        draft.replace(self.page)
        print(f"Wrote {self.page}.", file=sys.stderr)

    def _digest_of_code(self):
        files = [(path.name, path) for path in self._own_files]
        for path in sorted(PACKAGE.rglob("*")):
            name = path.relative_to(PACKAGE)
            is_source = "__pycache__" not in name.parts and not path.name.startswith(".")
            if is_source and path.is_file() and name.parts[0] not in self._ignoring:
                files.append((name.as_posix(), path))
        digests = [(name, sha256(path.read_bytes()).hexdigest()) for name, path in files]
        return sha256(json.dumps(digests).encode()).hexdigest()


def opening_of(script):
    """The top of a benchmark's page: its docstring, whose first line is the title."""
    docstring = ast.get_docstring(ast.parse(script.read_text(encoding="utf-8")))
    return f"<!-- benchmarks/{script.name} writes this page. -->\n\n# {docstring}"


def commit_of(paths):
    """The commit that is checked out, and whether `paths` differ from it."""

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=ROOT, stderr=subprocess.DEVNULL)

    try:
        commit = git("rev-parse", "--short", "HEAD").decode().strip()
        is_edited = git("status", "--porcelain", "--untracked-files=all", "--", *paths)
    except (OSError, subprocess.CalledProcessError):
        return "unknown: the code is not all in one git checkout"
    return f"`{commit}`, with uncommitted changes" if is_edited else f"`{commit}`"


def machine():
    """The processor, and the versions that most affect its times and its rounding."""
    from importlib.metadata import PackageNotFoundError, version  # late: see `share`

    name, cores = platform.processor() or platform.machine(), os.cpu_count()
    with suppress(OSError):  # only Linux has this file
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            name = model[1]
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    versions = [f"Python {platform.python_version()}"]
    for package in "torch", "numpy", "scipy":
        with suppress(PackageNotFoundError):
            versions.append(f"{package} {version(package)}")
    return f"{name}, {cores} {'core' if cores == 1 else 'cores'}; {', '.join(versions)}"


def table(header, rows):
    """In Markdown."""
    lines = header, ["---"] * len(header), *rows
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def share(count, total):
    """As "3/120 (0.5-7.1%)", with the exact 95% binomial interval."""
    # Imported late, because plain_loop.py imports this module and is timed with its start-up.
    from scipy.stats import binomtest

    low, high = binomtest(count, total).proportion_ci()
    return f"{count:,}/{total:,} ({100 * low:.1f}–{100 * high:.1f}%)"


def change(comparison):
    """A difference and its interval, as shares of the baseline's mean loss. A gain is negative."""
    if comparison.delta is None:
        return ""
    delta, *ends = (
        f"{100 * x / comparison.baseline_mean:+.1f}".replace("-", "−")
        for x in (comparison.delta, *(comparison.interval or ()))
    )
    return f"{delta}% ({' to '.join(ends) or 'no interval'})"


def built_in(name):
    track = pkgutil.resolve_name(HOMES[name])
    return track(standard_library().text) if name == "text" else track()
