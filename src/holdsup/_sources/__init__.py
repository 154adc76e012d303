"""Finding, freezing and fingerprinting users' code and files."""
