"""From a paper to a verdict, through a coding agent that cannot grade itself."""

from holdsup._agent.implementing import implement
from holdsup._agent.prompting import prompt
from holdsup._agent.proposing import propose

__all__ = ["implement", "prompt", "propose"]
