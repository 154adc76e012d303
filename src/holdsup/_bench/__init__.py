"""The commands that train ideas: `run` and `check`, with `new` and `list`. No torch here."""
