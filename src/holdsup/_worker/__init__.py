"""All that runs beside users' code. The coordinator imports only what needs no torch."""
