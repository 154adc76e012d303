"""The digest behind every key and fingerprint."""

import json
from hashlib import sha256


def digest(value: object) -> str:
    """Of plain data and dataclasses, whatever the order of their keys."""
    return sha256(json.dumps(value, sort_keys=True, default=vars).encode()).hexdigest()
