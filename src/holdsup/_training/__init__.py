"""Everything that needs torch. It runs in worker processes; `jobs` is the way in."""
