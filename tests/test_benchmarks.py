"""How a benchmark resumes and writes its page, in a small repository of stand-in code."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def git(*words):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    return subprocess.check_output(["git", *author, *words], text=True).strip()


@pytest.fixture
def common(write, tmp_path):
    """A copy of benchmarks/common.py, which takes `package/` for holdsup."""
    write("benchmarks/common.py", (ROOT / "benchmarks/common.py").read_text(encoding="utf-8"))
    for name in "benchmarks/toy.py", "helper.py", "package/rules.py", "package/words/cards.py":
        write(name, '"""What does it cost?"""\n')
    write(".gitignore", (ROOT / ".gitignore").read_text(encoding="utf-8"))
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Start")
    spec = importlib.util.spec_from_file_location("common", tmp_path / "benchmarks/common.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.PACKAGE = tmp_path / "package"
    return module


@pytest.fixture
def start(common):
    """A function that starts the benchmark, as a new process would."""
    return lambda: common.Results("benchmarks/toy.py", uses=["helper.py"], ignoring=["words"])


def test_an_interrupted_run_resumes(start):
    measured = []

    def square(number):
        measured.append(number)
        if measured == [1, 2, 3]:
            raise KeyboardInterrupt
        return number, number**2

    def run():
        results = start()
        return [results.once(f"square {number}", square, number) for number in (1, 2, 3)]

    with pytest.raises(KeyboardInterrupt):
        run()
    assert run() == run() == [[1, 1], [2, 4], [3, 9]]
    assert measured == [1, 2, 3, 3]
    assert git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        ("package/rules.py", "new"),
        ("package/added.css", "new"),
        ("benchmarks/toy.py", "new"),
        ("benchmarks/common.py", "new"),
        ("helper.py", "new"),
        ("package/words/cards.py", "old"),
        ("package/__pycache__/rules.pyc", "old"),
        ("README.md", "old"),
    ],
)
def test_rows_are_reused_only_by_the_code_that_made_them(start, write, edited, expected):
    start().once("row", str, "old")
    write(edited, '"""What does it gain?"""\n')
    assert start().once("row", str, "new") == expected


def test_another_processor_reuses_nothing(common, start):
    start().once("row", str, "old")
    common.machine = lambda: "another processor"
    assert start().once("row", str, "new") == "new"


def test_a_row_is_not_saved_if_the_code_changed_under_it(start, write):
    results = start()
    with pytest.raises(SystemExit, match="code changed"):
        results.once("row", write, "package/rules.py", "second = 2\n")
    assert results.saved() == {}


def test_a_torn_last_line_costs_only_its_own_row(start):
    results = start()
    results.once("whole", bool, False)
    results.once("torn", str, "old")
    results.log.write_bytes(results.log.read_bytes()[:-3])
    assert start().once("torn", str, "new") == "new"
    assert start().saved() == {"whole": False, "torn": "new"}


def test_a_section_states_its_origin_and_replaces_only_itself(common, start, write):
    commit, results = git("rev-parse", "--short", "HEAD"), start()
    results.publish("First", "Old figures.", arguments="first")
    results.publish("Second", "Other figures.")
    write("package/rules.py", "second = 2\n")
    start().publish("First", common.table(["Case", "Time"], [["a", 1]]), arguments="first")
    _, first, second = Path("docs/results/toy.md").read_text(encoding="utf-8").split("\n## ")
    assert first.splitlines() == [
        "First",
        "",
        "- Command: `python benchmarks/toy.py first`",
        f"- Commit: `{commit}`, with uncommitted changes",
        f"- Processor: {common.machine()}",
        "",
        "| Case | Time |",
        "| --- | --- |",
        "| a | 1 |",
    ]
    assert f"- Commit: `{commit}`\n" in second
    assert second.endswith("Other figures.\n")


def test_code_from_outside_the_checkout_is_given_no_commit(common, start):
    common.PACKAGE = ROOT / "examples"
    (results := start()).publish("First", "Figures.")
    assert "- Commit: unknown" in results.page.read_text(encoding="utf-8")


def test_a_partial_run_leaves_the_page_alone_and_says_so(start, capsys):
    (results := start()).publish("First", "All seeds.")
    page = results.page.read_bytes()
    results.publish("First", "Two seeds.", is_full=False)
    printed = capsys.readouterr()
    assert results.page.read_bytes() == page
    assert "Two seeds." in printed.out
    assert "not the full run" in printed.err


def test_every_page_has_its_method_and_each_section_its_command_commit_and_processor(common):
    pages = set((ROOT / "docs/results").glob("*.md")) - {ROOT / "docs/results/README.md"}
    assert pages
    for page in pages:
        opening, *sections = page.read_text(encoding="utf-8").split("\n\n## ")
        assert opening == common.opening_of(ROOT / "benchmarks" / f"{page.stem}.py")
        origin = rf"- Command: `python benchmarks/{page.stem}\.py.*\n- Commit: .+\n- Processor: "
        for section in sections:
            assert re.search(origin, section), page


@pytest.mark.slow
def test_every_benchmark_imports():
    """They use holdsup's private names, which a refactoring may move."""
    names = {path.stem for path in (ROOT / "benchmarks").glob("*.py")}
    names -= {"jax_peer", "optuna_peer"}  # these need JAX and Optuna
    code = f"import {', '.join(sorted(names))}"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "benchmarks", check=True)
