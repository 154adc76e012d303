"""From a paper to hypothesis files."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count as counting
from pathlib import Path
from tempfile import TemporaryDirectory

from holdsup._agent import prompting
from holdsup._agent.calling import Agent, last_words
from holdsup._agent.hypothesis import (
    BENCHMARK,
    SECTIONS,
    Hypothesis,
    name_of,
    parse_hypothesis,
    read_hypothesis,
)
from holdsup._agent.ledger import AgentLedger, Proposal
from holdsup._agent.paper import Paper
from holdsup._api.about import About
from holdsup._digest import digest
from holdsup._errors import HoldsupError, unknown
from holdsup._files import write_new
from holdsup._sources.references import bundled_baselines
from holdsup._store import Store
from holdsup._text import plural, printable
from holdsup._tracks import TRACKS

NOTICE = (
    "Notice: the agent runs with your rights, and a paper's text can steer it. "
    "docs/reference/agents.md shows how to use a container."
)
_REQUIRED = ("source", "tags", "usefulness", "difficulty", "novelty", "track", *SECTIONS)
_QUOTED = 50_000  # characters of a rejected answer that go back to the agent
_ALIKE = 0.5  # the share of their words that two texts must have in common to be a repeat


class _NothingToTest(Exception):
    pass


def check_count(count: int) -> None:
    if count < 1:
        raise HoldsupError(f"--count must be at least 1, not {count}.")


def question_of(paper: Paper | str, agent: Agent, count: int) -> str:
    """The ledger's key for a proposal. An arXiv paper is keyed by name, to avoid a download."""
    known_by = paper if isinstance(paper, str) else paper.name if paper.url else paper.text
    return digest([known_by, agent.words, count])


def draw_hypotheses(
    agent: Agent, paper: Paper, count: int, store: Store, files: Iterable[Path] = ()
) -> Proposal:
    """The agent's answer, as kept in the ledger. `files` are further hypotheses that exist."""
    ledger = AgentLedger(store.folder)
    known = list(_stored(store, [*ledger.hypotheses(), *files]))
    proposal = Proposal(folder=ledger.new_proposal(), question=question_of(paper, agent, count))
    hypotheses = []
    try:
        hypotheses = _ask(agent, paper, count, proposal.folder)
    except _NothingToTest as reason:
        proposal.refusal = str(reason)
    taken = {name_of(k.title or "") for k in known if k.paper not in (None, paper.name)}
    for hypothesis in hypotheses:
        hypothesis.repeats = next((k.title for k in known if _alike(hypothesis, k)), None)
        if hypothesis.repeats:
            _say(f"Warning: {hypothesis.title!r} repeats the stored {hypothesis.repeats!r}.")
        _retitle(hypothesis, taken)
        taken.add(hypothesis.name)
        known.append(hypothesis)
    proposal.hypotheses = [hypothesis.markdown() for hypothesis in hypotheses]
    # Save before writing the copies. After an interruption, a rerun would otherwise find the copies
    # and flag its own hypotheses as repeats.
    proposal.save()
    write_hypotheses(proposal, proposal.folder)
    return proposal


def _retitle(hypothesis: Hypothesis, taken: set[str]) -> None:
    """Number a title that is taken, or two ideas' studies would be filed as one idea's."""
    title, numbers = hypothesis.title, counting(2)
    while hypothesis.name in taken:
        hypothesis.title = f"{title[:54]} ({next(numbers)})"


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _ask(agent: Agent, paper: Paper, count: int, log: Path) -> list[Hypothesis]:
    """The first answer without an error, or else the valid part of the best one."""
    best: list[Hypothesis] = []
    rejected = None
    for number in range(1, agent.repairs + 2):
        _say(
            "The answer was invalid. Asking again"
            if rejected
            else f"The agent is reading {paper.name}"
        )
        folder = log / f"round-{number}"
        try:
            with TemporaryDirectory(prefix="holdsup-", ignore_cleanup_errors=True) as work:
                prompt = prompting.proposing(paper.text, count, rejected)
                answer = agent.call(prompt, Path(work), folder)
        except HoldsupError as error:
            if not best:
                raise
            problem = str(error)
            break
        valid, problem = _read_answer(answer, paper, count)
        if not problem:
            return valid
        (folder / "error.txt").write_text(problem, encoding="utf-8")
        best, rejected = max(valid, best, key=len), (answer[-_QUOTED:], problem)
    if not best:
        raise HoldsupError(
            f"The agent gave no valid hypothesis in {plural(number, 'call')}. "
            f"{printable(problem)}\n{last_words(folder)}"
        )
    _say(f"Warning: only the valid part of the agent's answer is kept. {problem}")
    return best


def _read_answer(answer: str, paper: Paper, count: int) -> tuple[list[Hypothesis], str]:
    """The valid hypotheses, and what is wrong with the others."""
    blocks = [*dict.fromkeys(_tagged("hypothesis", answer))]
    if not blocks:
        if reasons := _tagged("nothing", answer):
            raise _NothingToTest(printable(reasons[-1][:1000]))
        return [], "Standard output has no block of the form <hypothesis>…</hypothesis>."
    valid, problems = [], []
    for number, block in enumerate(blocks[:count], 1):
        try:
            hypothesis = _complete(parse_hypothesis(block))
        except HoldsupError as error:
            problems.append(f"Hypothesis {number}: {error}")
        else:
            update = {"source_url": paper.url, "paper": paper.name, "proposed_by_model": True}
            valid.append(hypothesis.model_copy(update=update))
    return valid, "\n".join(problems)


def _tagged(tag: str, answer: str) -> list[str]:
    closed = answer.split(f"</{tag}>")[:-1]
    return [part.rpartition(f"<{tag}>")[2].strip() for part in closed if f"<{tag}>" in part]


def _complete(hypothesis: Hypothesis) -> Hypothesis:
    """Check a proposed hypothesis: it needs every field, and may not set a margin or a file."""
    problems = [
        f"`{SECTIONS.get(field, field)}` is missing."
        + (" It takes only blocks between $$ and $$." if field == "formulas" else "")
        for field in _REQUIRED
        if getattr(hypothesis, field) in (None, [])
    ]
    problems += [
        f"`{field}` is not yours to set; remove it."
        for field in BENCHMARK
        if field not in ("track", "baseline") and getattr(hypothesis, field)
    ]
    if hypothesis.track and hypothesis.track.lower() not in TRACKS:
        problems.append(str(unknown("track", hypothesis.track, TRACKS)))
    if hypothesis.baseline and hypothesis.baseline not in (baselines := bundled_baselines()):
        problems.append(str(unknown("bundled baseline", hypothesis.baseline, baselines)))
    if hypothesis.prediction and not re.search(r"\d", hypothesis.prediction):
        problems.append("The prediction holds no number, so it could not fail.")
    if problems:
        raise HoldsupError(" ".join(problems))
    return hypothesis


def _stored(store: Store, files: list[Path]) -> Iterator[About]:
    yield from (report.idea.about for report in store.reports() if report.idea)
    for file in files:
        with suppress(HoldsupError):  # the folder may hold other notes too
            yield read_hypothesis(file)


def _alike(one: About, other: About) -> bool:
    if _words(one.title, 1) == _words(other.title, 1):
        return True
    first, second = (_words(f"{x.title} {x.description or ''}", 4) for x in (one, other))
    return len(first & second) > _ALIKE * len(first | second)


def _words(text: str | None, shortest: int) -> set[str]:
    """The words of a text, cut to six letters so that penalise and penalizing match."""
    words = re.findall(r"[^\W_]+", (text or "").casefold())
    return {word[:6] for word in words if len(word) >= shortest}


def write_hypotheses(proposal: Proposal, folder: Path) -> list[Path]:
    return [_write(text, folder) for text in proposal.hypotheses]


def _write(text: str, folder: Path) -> Path:
    name = parse_hypothesis(text).name
    paths = (folder / (f"{name}-{n}.md" if n > 1 else f"{name}.md") for n in counting(1))
    return write_new(next(path for path in paths if not path.exists()), text)
