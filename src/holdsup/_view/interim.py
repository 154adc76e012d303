"""A study that has no verdict yet, in words."""

import shlex
from pathlib import Path

from holdsup._api.knob import setting_text
from holdsup._history.unfinished import Unfinished
from holdsup._protocol.facts import track_label
from holdsup._protocol.interim import BestSetting, Gap, Interim
from holdsup._text import number, plural


def so_far(interim: Interim) -> list[str]:
    """A heading, and indented lines on the settings, the gap and the open question."""
    lines = [_setting(best) for best in (interim.rival, interim.idea) if best.knobs]
    if interim.gap:
        lines.append(f"Gap: {_gap(interim)}")
    lines.append(f"Waiting to learn: {_question(interim)}")
    heading = f"So far, after {interim.runs:,} of at most {interim.budget:,} runs (not a verdict):"
    return [heading, *(f"  {line}" for line in lines)]


def _setting(best: BestSetting) -> str:
    if not best.tuning_runs:
        return f"Best setting of {best.arm}: not tuned yet"
    runs = plural(best.tuning_runs, "tuning run")
    return f"Best setting of {best.arm}, after {runs}: {setting_text(best.knobs)}"


def _gap(interim: Interim) -> str:
    gap, idea, rival = interim.gap, interim.idea.arm, interim.rival.arm
    assert gap
    if gap.gain is None:
        return "unknown, as most runs of one arm diverged"
    evidence = f"in {interim.metric}, over {plural(gap.pairs, 'seed')}"
    if not gap.pairs:
        evidence = f"in tuning, give or take {_amount(gap.sd or 0, gap)}"
    if gap.at_earlier_settings:
        evidence += " at earlier settings"
    if not gap.gain:
        return f"{idea} is level with {rival} {evidence}"
    way = "better" if gap.gain > 0 else "worse"
    return f"{idea} is {_amount(gap.gain, gap)} {way} than {rival} {evidence}"


def _amount(size: float, gap: Gap) -> str:
    """As a share of the rival's score, where that has one."""
    if not gap.rival_score:
        return number(abs(size), 2)
    return f"{number(100 * abs(size / gap.rival_score), 2)}%"


def _question(interim: Interim) -> str:
    idea, margin = interim.idea.arm, interim.margin
    by = "" if margin in (None, "0", "0%") else f" by more than {margin}"
    claim = f"is worse{by}" if interim.asks_no_worse else f"is better{by}"
    return {
        "tuning": f"whether {interim.being_tuned} has a better setting",
        "seeds": f"whether {idea} {claim}, on further seeds",
        "size": "how large the gap is, on further seeds",
        "stability": f"whether {idea} diverges on some seeds",
        "checks": "what the idea costs and, if it has won, whether the win stands",
    }[interim.waiting_for]


def about_unfinished(study: Unfinished) -> list[str]:
    state = "Stopped" if study.is_stopped else "Running or killed"
    where = f"on {track_label(study.design)}, seed {study.design.seed}"
    return [
        f"{state}: {study.idea} {where}, as of {study.updated.astimezone():%Y-%m-%d %H:%M}",
        *(so_far(study.interim) if study.interim else ()),
        how_to_go_on(study),
    ]


def how_to_go_on(study: Unfinished) -> str:
    if study.command is None:
        return "To go on, repeat the call in Python. Finished runs are kept."
    move = "" if Path(study.folder) == Path.cwd() else f"cd {shlex.quote(study.folder)} && "
    return f"To go on: {move}{study.command}"
