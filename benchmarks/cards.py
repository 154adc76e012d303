"""What do cards and the catalogue cost?

    python benchmarks/cards.py REPORT.json [--ideas 1000]

REPORT.json is a study's report, as `holdsup run IDEA --json` prints it. The catalogue is filled
with renamed copies of it. Opening the catalogue is timed if Chromium is on PATH. The published
table needs Chromium, 1,000 ideas and the report of `examples/smooth_activation.py`.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from common import Results, table

from holdsup import Report, site
from holdsup._store import Store

REPEATS, IDEAS = 5, 1000
# Times a card as a study writes it: with the statistics imported, but not yet the card's code.
FIRST_CARD = """
import sys, time
import holdsup._protocol.judge
from pathlib import Path
from holdsup import Report
report, folder = Report.model_validate_json(sys.stdin.read()), Path(sys.argv[1])
report.model_dump_json()
wall, cpu = time.perf_counter(), time.process_time()
from holdsup._render.cards.drawing import write_card
size = write_card(report, [], folder).stat().st_size
print(time.perf_counter() - wall, time.process_time() - cpu, size)
"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"

Rows = Iterator[tuple[str, str]]


def first_card(report: Report, folder: Path) -> Rows:
    command, text = [sys.executable, "-c", FIRST_CARD, str(folder)], report.model_dump_json()
    runs = [subprocess.check_output(command, input=text, text=True) for _ in range(REPEATS)]
    wall, cpu, size = map(median, zip(*(map(float, run.split()) for run in runs), strict=True))
    yield "Import, draw and write one card", f"{wall:.2f} s ({cpu:.2f} s of CPU)"
    yield "Size of the card", f"{size / 1000:.0f} KB"


def catalogue(report: Report, ideas: int, folder: Path) -> Rows:
    def keep(number: int) -> None:
        idea = report.idea.model_copy(update={"name": f"idea-{number}"})
        store.keep_report(report.model_copy(update={"idea": idea, "title": f"Idea {number}"}))

    def build() -> str:
        wall, cpu = time.perf_counter(), time.process_time()
        site(folder / "site", store=store.folder)
        return f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"

    with Store(folder / "store") as store:
        for number in range(ideas - 1):
            keep(number)
        yield f"Build a site of {ideas:,} ideas", build()
        keep(ideas)
        yield "Rebuild it after one more study", build()
    yield "Size of its front page", f"{(folder / 'site/index.html').stat().st_size / 1000:.0f} KB"
    yield from browsing(folder / "site" / "index.html")


def attempts(report: Report, count: int, folder: Path) -> Rows:
    """Edits of one idea, each of which replaces the last."""
    with Store(folder / "attempts") as store:
        for number in range(count):
            idea = report.idea.model_copy(update={"fingerprint": str(number), "syntax": None})
            store.keep_report(report.model_copy(update={"idea": idea}))
    start = time.perf_counter()
    site(folder / "attempts-site", store=store.folder)
    yield f"Build a site of {count:,} attempts of one idea", f"{time.perf_counter() - start:.1f} s"


def browsing(index: Path) -> Rows:
    if not (chromium := shutil.which("chromium")):
        return
    from playwright.sync_api import sync_playwright

    def until_painted(action: Callable[[int], object]) -> str:
        seconds = []
        for repeat in range(REPEATS):
            start = time.perf_counter()
            action(repeat % 2)
            page.evaluate(PAINTED)
            seconds.append(time.perf_counter() - start)
        return f"{median(seconds):.2f} s"

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        yield "Open it in Chromium", until_painted(lambda _: page.goto(index.as_uri()))
        yield "Sort it", until_painted(lambda k: page.select_option("[name=sort]", index=1 - k))
        yield "Search it", until_painted(lambda k: page.fill("[name=search]", ("777", "idea")[k]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--ideas", type=int, default=IDEAS)
    arguments = parser.parse_args()
    report = Report.model_validate_json(arguments.report.read_bytes())
    ideas, results = arguments.ideas, Results(__file__)
    has_chromium = shutil.which("chromium") is not None
    inputs = sha256(arguments.report.read_bytes()).hexdigest(), ideas, has_chromium
    with TemporaryDirectory() as name:
        folder = Path(name)
        parts = {
            "card": first_card(report, folder / "one"),
            "catalogue": catalogue(report, ideas, folder),
            "attempts": attempts(report, 2 * ideas, folder),
        }
        rows = []
        for part, lazy_rows in parts.items():
            rows += results.once(f"{part} {inputs}", list, lazy_rows)
    results.publish(
        "Cards and the catalogue",
        table(["Task", "Cost"], rows),
        arguments="report.json",
        is_full=ideas == IDEAS and has_chromium and report.idea.name == "SmoothActivation",
    )


if __name__ == "__main__":
    main()
