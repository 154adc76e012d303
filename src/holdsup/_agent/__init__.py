"""Calls of a coding agent, which cannot grade itself, and their record."""
