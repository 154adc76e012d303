"""A study's identity, under which it is stored and its card is published.

The fields are listed, so that a new one in the report changes the identity of no stored study.
"""

from hashlib import sha256
from typing import Any

from holdsup._report import Report


def _fields(names: str, **nested: object) -> dict[str, Any]:
    return {**dict.fromkeys(names.split(), True), **nested}


_ABOUT = _fields(
    "title description source source_url tags usefulness difficulty novelty formulas statement "
    "notes prediction limitations proposed_by_model"
)
_DESIGN = _fields(
    "track model protocol seed margin looks tuning_seeds tuned_on tuning_higher_is_better "
    "test_rows device"
)
_COMPARISON = _fields(
    "role task metric higher_is_better baseline idea paired n_baseline n_idea level looks margin "
    "baseline_mean idea_mean delta interval p_value p_adjusted p_permutation mde test wins effect "
    "limited_by seeds_needed rows_interval seeds baseline_scores idea_scores runoff_diverged",
    neighbours={"__all__": _fields("knobs scores")},
)
_STUDY = _fields(
    "kind verdict",
    idea=_fields("name fingerprint code", about=_ABOUT),
    design=_DESIGN,
    comparisons={"__all__": _COMPARISON},
)


def identity(report: Report) -> str:
    """Sixteen hex digits, the same for every repeat of a study and different for any other."""
    return sha256(report.model_dump_json(include=_STUDY).encode()).hexdigest()[:16]
