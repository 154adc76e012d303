"""From a paper to a verdict, through a coding agent that cannot grade itself."""

from holdsup._agent.prompting import prompt

__all__ = ["prompt"]
