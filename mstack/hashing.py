"""One hash for settings, rows and other JSON data."""

import hashlib
import json


def hashed(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
