"""The track, the baseline and the margin, for a reader who has never heard of holdsup."""

from collections.abc import Iterator

from holdsup._protocol.facts import baseline_of, is_program
from holdsup._protocol.rules import PROTOCOLS
from holdsup._protocol.trial import BASELINE
from holdsup._report import Design, Report, by_role, main_of, mains
from holdsup._sources.references import bundled_baselines, bundled_ideas
from holdsup._text import clip, listed
from holdsup._tracks import TRACKS
from holdsup._view import wording as words
from holdsup._view.comparison import ComparisonView

_MOST = 8  # a series explains at most this many tracks, and as many baselines


def explained(report: Report) -> list[tuple[str, str]]:
    studies = report.studies or [report]
    tracks: dict[str, str] = {}  # each track is explained once, at the first of its sizes
    for study in studies:
        if study.design:
            tracks.setdefault(study.design.track, _track(study, study.design))
    baselines = dict.fromkeys(sentence for study in studies for sentence in _baseline(study))
    told = {"The track": list(tracks.values()), "The baseline": list(baselines)}
    if len(main := mains(report.comparisons)) == 1 and report.design and main[0].margin:
        told["The margin"] = [_margin(ComparisonView(main[0]))]
    return [(label, sentence) for label, each in told.items() for sentence in each[:_MOST]]


def _track(report: Report, design: Design) -> str:
    name, model = clip(design.track, 80), clip(design.model or "a model", 40)
    if is_program(report):
        task = f"{name} is the author's own program"
    elif design.track in TRACKS:
        task = f"{name} is a small task built into holdsup, in which {model} learns to "
        task += TRACKS[design.track].explained
    else:
        task = f"{name} is the author's own task"
    if (design.size or 1) > 1:
        task += f", here at about {design.size} times the usual FLOPs"
    if c := main_of(report.comparisons):
        task += f"; the score is {clip(c.metric, 40)}, and {words.direction(c.higher_is_better)}"
    return f"{task}."


def _margin(view: ComparisonView) -> str:
    if view.c.asks_no_worse:
        return f"The idea counts as no worse if a loss above {view.margin} is ruled out."
    return f"A change counts only if its whole confidence interval lies beyond {view.margin}."


def _baseline(report: Report) -> Iterator[str]:
    if not (names := list(dict.fromkeys(c.baseline for c in mains(report.comparisons)))):
        return
    name, arm = clip(listed(names, 3), 120), by_role(report.arms).get("baseline")
    if not (design := report.design):
        yield f"The runs that the author calls “{name}”; holdsup neither made nor tuned them."
    elif is_program(report):
        program = f", {clip(baseline_of(report) or '', 200)}" if arm and arm.source else ""
        yield f"The author's program without the idea{program}, {_effort(design)}."
    elif name != BASELINE:
        origin = _origin(name, report.command or "")
        yield f"{name}, {origin}, in place of the standard recipe and {_effort(design)}."
    elif PROTOCOLS[design.protocol].constant_rate:
        yield "The same model trained by AdamW, at the best of three constant learning rates."
    elif design.recipe == "standard":
        yield (
            "The standard recipe: the same model trained by AdamW with warm-up, cosine decay and "
            f"gradient clipping, {_effort(design)}."
        )
    else:
        yield "The same model trained by AdamW, with only its learning rate and weight decay tuned."


def _origin(name: str, command: str) -> str:
    """Whether a baseline comes with holdsup or is the author's own, in words.

    A report has only a class's bare name, which may be either, so the command decides.
    """
    for reference, what in (bundled_ideas() | bundled_baselines()).items():
        idea, _, attribute = reference.partition(":")
        if name == reference or (name == attribute and idea in command):
            return f"an idea that comes with holdsup ({what.removesuffix('.')})"
    return "a method of the author's choice"


def _effort(design: Design) -> str:
    return "tuned by the same rules as the idea" if design.tuned_on else "with nothing tuned"
