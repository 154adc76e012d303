"""The bundled ideas, one a module. Each is written as a user's idea file would be."""
