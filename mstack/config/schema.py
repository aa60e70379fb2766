"""The config file's JSON Schema: that of a route, with the short forms that a file may use."""

from __future__ import annotations

from typing import Any

from mstack.config.file import VERSION
from mstack.config.route import PATH_KEYS, Route

_TEXT = {"type": "string"}
_NOTHING = {"type": "null"}


def file_schema() -> dict[str, Any]:
    """The JSON Schema of a whole config file."""
    parts = Route.model_json_schema()["$defs"]
    keys = parts["Route"]["properties"]
    judges = {"type": "array", "items": {"anyOf": [_TEXT, _ref("Endpoint")]}}
    forms = {
        "docs": [_TEXT, {"type": "array", "items": _TEXT}, _NOTHING],
        "judge": [_TEXT, _ref("Endpoint"), judges, _NOTHING],
        "fallback_judges": [judges, _NOTHING],
        "tiny_prm": [_TEXT, _ref("TinyPrm"), _NOTHING],
        "paths": [{"type": "array", "items": {"anyOf": [_TEXT, _ref("Path")]}}, _NOTHING],
    }
    for key, allowed in forms.items():
        keys[key] = {"description": keys[key]["description"], "anyOf": allowed}
    parts["Path"] = _closed_object({key: keys[key] for key in PATH_KEYS})
    del parts["Risk"]["required"]  # a route may inherit alpha
    route = {"anyOf": [_ref("Route"), _NOTHING]}
    top = {
        "version": {"enum": [VERSION, str(VERSION)], "description": "The format of this file."},
        "store": {"type": ["string", "null"], "description": "The log's URL."},
        "defaults": route | {"description": "What every route inherits."},
        "routes": {"type": ["object", "null"], "additionalProperties": route, "description": "By name."},
    }
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "M-Stack config"}
    return head | _closed_object(top) | {"$defs": parts}


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def _closed_object(keys: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, "properties": keys}
