"""Follows the README, the tutorial and the how-tos as a reader would, from the pages' own text.

What a fenced block means:

- After a paragraph that ends in "Save this as `NAME`:", it is a file to save.
- `console` holds commands after `$ `, each followed by some of its output. `...` stands for lines
  that were left out, and `^C` for Ctrl-C. Numbers and hashes may differ; the words may not.
- `python` is a program, and a `text` block right after it is its output.
- `sh` installs or tests holdsup. The tests of installing run those.

tests/commands/test_pull_requests.py runs the workflow of how-to/script.md.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from holdsup._cli import main

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
HOW_TO = {path.stem: path for path in sorted((ROOT / "docs/how-to").glob("*.md"))}
GUIDES = [README, TUTORIAL, *HOW_TO.values()]
PAGES = [*GUIDES, ROOT / "docs/concepts.md", ROOT / "docs/code.md"]
LONG = {"README", "idea", "papers"}
BORROWED = {
    "idea": (TUTORIAL, "smooth.py"),
    "night": (HOW_TO["script"], "train.py"),
    "papers": (TUTORIAL, "smooth.py"),  # which the stand-in agent hands in
    "results": (HOW_TO["script"], "train.py"),
}
VARYING = re.compile(r"\b[0-9a-f]{7,}\b|[-+]?\d(?:[\d,.]*\d)?(?:e[-+]\d+)?")

# Stands in for `claude`: it makes one edit a night, proposes one hypothesis, and writes ideas.
AGENT = """
import json, os, sys
from pathlib import Path

prompt, home = sys.stdin.read(), Path(__file__).parents[1]
REFUTED = '''import holdsup
class Refuted(holdsup.Idea):
    def toy(self):
        yield holdsup.Check("the rate is negative", self.lr, at_most=0)
'''
if "HOLDSUP_EDIT" in os.environ:
    if os.environ["HOLDSUP_EDIT"] != "1":
        sys.exit("No more edits.")
    script = Path("train.py")
    script.write_text(script.read_text().replace("default=1000", "default=1"))
    print("Clip the gradients")
elif "<paper>" in prompt:
    print((home / "proposal.txt").read_text())
else:
    # The paper's idea must not win, or `research` would go on to hours of studies on `text`.
    smooth = "Use a smooth activation" in prompt
    Path("idea.py").write_text((home / "smooth.py").read_text() if smooth else REFUTED)
    claim = {"worked": smooth, "confidence": 5, "verdict": "A guess.", "limitations": "None."}
    Path("answer.json").write_text(json.dumps(claim))
"""


class Block(NamedTuple):
    language: str
    text: str
    file: str | None
    output: str


def blocks(page):
    pattern = r"(?:[Ss]ave \w+ as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    found = re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [Block(language, text, file or None, output) for file, language, text, output in found]


def commands(block):
    """Each command of a `console` block, with the output that the page shows for it."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)


def wording(text):
    return " ".join(VARYING.sub("#", text).split())


def assert_shows(output, shown):
    rest = wording(output)
    for excerpt in re.split(r"^(?:\.\.\.|\^C)\n", shown, flags=re.MULTILINE):
        assert wording(excerpt) in rest, f"The page shows:\n{excerpt}\nThe output is:\n{output}"
        rest = rest[rest.index(wording(excerpt)) + len(wording(excerpt)) :]


class Reader:
    """Someone at a terminal in an empty folder, with the programs of `bin_folder` on the path."""

    def __init__(self, folder, bin_folder):
        self.folder, self.variables = folder, ""
        self.environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(folder / "bin"), str(bin_folder), os.environ["PATH"]]),
            "COLUMNS": "200",  # so that no cell of a table is wrapped
            "GIT_CONFIG_GLOBAL": os.devnull,
        }
        for role in "AUTHOR", "COMMITTER":
            self.environment |= {f"GIT_{role}_NAME": "Test", f"GIT_{role}_EMAIL": "t@example.org"}

    def save(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, command, shown=""):
        if re.fullmatch(r"\w+='[^']*'", command):
            self.variables += f"{command}\n"
        interrupt = shown.startswith("^C")
        with subprocess.Popen(
            ["bash", "-c", self.variables + "exec " * interrupt + command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ) as process:
            if interrupt:
                next(line for line in process.stdout if line.startswith("So far"))
                process.send_signal(signal.SIGINT)
            output = process.stdout.read()
        assert process.returncode == (130 if interrupt else 0), f"{command}\n{output}"
        assert all(Path(card).exists() for card in re.findall(r"^Card: (.+)", output, re.MULTILINE))
        assert_shows(output, shown)
        return output

    def follow(self, page):
        for block in blocks(page):
            if block.file:
                self.save(block.file, block.text)
            elif block.language == "console":
                for command, shown in commands(block):
                    self.run(command, shown)
            elif block.language == "python":
                self.save("example.py", block.text)
                self.run("python example.py", block.output)
            else:
                assert block.language in ("sh", "text"), f"Nothing runs this:\n{block.text}"


def furnish(reader, page, proposal):
    """Supply what a page takes for granted: earlier pages' files, an agent and a paper."""
    if page == README:
        (reader.folder / "examples").symlink_to(ROOT / "examples")
    if page.stem in BORROWED:
        source, name = BORROWED[page.stem]
        reader.save(name, next(block.text for block in blocks(source) if block.file == name))
    agent = shlex.join([sys.executable, str(reader.save("bin/agent.py", AGENT))])
    reader.save("bin/claude", f"#!/bin/sh\nexec {agent}\n").chmod(0o755)
    reader.save("papers/paper.md", "Shrinkage trades variance for bias.")
    reader.save("proposal.txt", proposal)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.stem, marks=[pytest.mark.long] if p.stem in LONG else [])
        for p in GUIDES
    ],
)
def test_a_page_does_what_it_shows(page, tmp_path, proposal):
    reader = Reader(tmp_path, Path(sys.executable).parent)
    furnish(reader, page, proposal)
    reader.follow(page)


def installs():
    """The tutorial's commands for a clone, a wheel and a git address."""
    return re.findall(r"\| `(pip install .*)` \|", TUTORIAL.read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("install", installs(), ids=["clone", "wheel", "git"])
def test_a_fresh_install_takes_the_tutorial_to_its_verdict(install, tmp_path):
    """Installs the last commit, with torch, into a new environment. That needs a package index."""
    clone, work = tmp_path / "clone", tmp_path / "work"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    installer, reader = (
        Reader(clone, Path(sys.executable).parent),
        Reader(work, clone / ".venv/bin"),
    )
    for someone in installer, reader:
        someone.environment.pop("PYTHONPATH", None)
    (activate,) = (block.text.strip() for block in blocks(TUTORIAL) if block.language == "sh")
    installer.run(activate)
    if "WHEEL" in install:
        installer.run(".venv/bin/pip wheel --no-deps --wheel-dir dist .")
        install = install.replace("WHEEL", str(next(clone.glob("dist/*.whl"))))
    # The pip that comes with Python 3.11 refuses an address without a host.
    install = install.replace("git+URL", f"git+file://localhost{clone}")
    installer.run(f".venv/bin/{install} --constraint constraints.txt")

    work.mkdir()
    home = reader.run("python -c 'import holdsup; print(holdsup.__file__)'")
    assert Path(home.strip()).is_relative_to(clone / ".venv")
    reader.follow(TUTORIAL)


def test_the_readme_installs_as_the_tutorial_does_and_tests_as_ci_does():
    install, test = (block.text.strip() for block in blocks(README) if block.language == "sh")
    assert install in installs()
    assert test in (ROOT / ".ci/run").read_text(encoding="utf-8").splitlines()
    assert not [b for page in HOW_TO.values() for b in blocks(page) if b.language == "sh"]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_no_command_of_a_page_is_passed_over(page):
    consoles = [block for block in blocks(page) if block.language == "console" and not block.file]
    prompts = re.findall(r"^\s*\$ ", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert sum(len(commands(block)) for block in consoles) == len(prompts) > 0


def test_other_numbers_pass_and_another_verdict_does_not():
    shown = " HELPS  An idea\n...\nRuns  176 of at most\n      6,000\n"
    assert_shows(" HELPS  An idea\nEffect  -3%\nRuns  98 of at most 300\n", shown)
    with pytest.raises(AssertionError):
        assert_shows(" NO GAIN  An idea\nRuns  176 of at most 6,000\n", shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_options_that_a_page_mentions_exist(page):
    options = [option for command in main.commands.values() for option in command.params]
    flags = {flag for option in options for flag in option.opts + option.secondary_opts}
    assert set(re.findall(r"`(--[\w-]+)", page.read_text(encoding="utf-8"))) <= flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_files_that_a_page_links_to_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_manual_has_at_most_9000_words():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES) <= 9000
