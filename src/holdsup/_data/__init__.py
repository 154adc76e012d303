"""Users' tables and logs, as runs or as a track's rows."""
