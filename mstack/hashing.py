"""One hash for settings, rows and other JSON data."""

import hashlib
import json

_as_json = json.JSONEncoder(sort_keys=True).encode  # json.dumps would make an encoder for each call


def hashed(data: object) -> str:
    return hashlib.sha256(_as_json(data).encode()).hexdigest()
