"""Recomputing someone's report from its per-seed scores, to list what is wrong with it."""
