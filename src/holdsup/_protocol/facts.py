"""Facts about a report that both the rules and the views need: its track and its baseline."""

from holdsup._protocol.trial import BASELINE
from holdsup._report import Design, Report, by_role, main_of


def versioned(design: Design) -> str:
    """The track's name, as "tabular" or "vision v2"."""
    return design.track + (f" v{design.track_version}" if design.track_version > 1 else "")


def track_label(design: Design) -> str:
    """As "tabular at size 4", or "vision v2 in 500 steps". Only studies of one label compete."""
    label = versioned(design)
    if design.size and design.size > 1:
        label += f" at size {design.size}"
    if design.steps:
        label += f" in {design.steps:,} steps"
    return label


def is_program(report: Report) -> bool:
    """Whether a report is about a user's program. That is true of an audit of such a report too."""
    return report.kind == "script" or any(arm.source for arm in report.arms)


def baseline_of(report: Report) -> str | None:
    """Which baseline a study met: an idea's name, or a program's command and commit."""
    arm, main = by_role(report.arms).get("baseline"), main_of(report.comparisons)
    if arm and (source := arm.source):
        return source.command + (f" at {source.commit.hash[:7]}" if source.commit else "")
    return main.baseline if main else None


def other_baseline(report: Report) -> str | None:
    """The baseline that an idea met, if that was chosen in place of holdsup's own."""
    name = baseline_of(report) if report.design and not is_program(report) else None
    return None if name == BASELINE else name
