"""What agents are told. The standing texts are files of the package."""

from importlib.resources import files


def prompt() -> str:
    """The prompt that teaches an agent to write an idea. `implement` adds the hypothesis to it."""
    return _text("implement.md")


def _text(name: str) -> str:
    return (files("holdsup._agent") / "prompts" / name).read_text(encoding="utf-8")
