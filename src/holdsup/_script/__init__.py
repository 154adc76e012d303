"""The fair protocol on the user's own training program, in any framework."""
