"""Trials by key: from the store if they are there, or else from a worker or a cluster."""
