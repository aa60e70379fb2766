"""The config file: `defaults` that every route inherits, and `routes` by name."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml
from pydantic import ValidationError

from mstack.config.route import GRADER, PATH_KEYS, Route
from mstack.config.sections import DEFAULT_MODEL, Endpoint, overlay
from mstack.errors import ConfigError, InputError, did_you_mean
from mstack.files import read_text, sqlite_url, user_path

VERSION = 1
_TOP_KEYS = ("version", "store", "defaults", "routes")


@dataclass(frozen=True)
class Config:
    """A loaded config: the default settings, the routes by name, and the log's URL."""

    defaults: Route
    routes: Mapping[str, Route]
    store: str | None = field(default=None, repr=False)  # a URL, which may hold a password

    def route(self, name: str | None = None, model: str | None = None) -> tuple[str, Route]:
        """Return a route's name and the route, with `model` in place of its own if one is given.

        With no name, it is the only route if there is just one, else the route `default`, else the defaults.
        """
        known = {"default": self.defaults, **self.routes}
        if name is None:
            name = next(iter(self.routes)) if len(self.routes) == 1 else "default"
        if not isinstance(name, str) or name not in known:
            hint = did_you_mean(str(name), known)
            raise ConfigError(f"Unknown route '{name}'.{hint} Known routes: {', '.join(sorted(known))}.")
        return name, known[name] if model is None else _with_model(known[name], model, "model")


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> str:
        """Read a scalar, and join its surrogate pairs.

        JSON writes an emoji as two escapes, which PyYAML leaves as halves that cannot be printed.
        """
        return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")


def find_config() -> Path | None:
    """The file that MSTACK_CONFIG names, else ./mstack.yaml if it is there."""
    if named := os.environ.get("MSTACK_CONFIG"):
        return user_path(named).absolute()
    local = Path("mstack.yaml").absolute()
    return local if local.exists() else None


def load_config(path: Path) -> Config:
    """Read and validate a config file. Any fault in it raises ConfigError."""
    try:
        text = read_text(path, 2**20)
    except InputError as error:
        raise ConfigError(f"Config: {error}") from None
    return parse_config(parse_yaml(text, path), path.absolute().parent, str(path))


def parse_yaml(text: str, path: Path) -> object:
    """Parse YAML, or raise a ConfigError that names `path` and does not quote the faulty line."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold an API key.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise ConfigError(f"{path}{line}: not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, RecursionError):
        # PyYAML lets built-in errors escape for some input, such as `!!bool x`.
        raise ConfigError(f"{path} is not valid YAML.") from None


def parse_config(data: object, folder: Path, origin: str = "config") -> Config:
    """Validate a config's data, and build its routes.

    Its relative paths start from `folder`, and error messages call it `origin`.
    """
    top = _mapping(data, origin)
    for key in top.keys() - set(_TOP_KEYS):
        inside = " It belongs under 'defaults' or in a route." if key in Route.model_fields else ""
        hint = inside or did_you_mean(str(key), _TOP_KEYS) or f" Known keys: {', '.join(_TOP_KEYS)}."
        raise ConfigError(f"{origin}: unknown key '{key}'.{hint}")
    if top.get("version", VERSION) not in (VERSION, str(VERSION)):
        raise ConfigError(f"{origin} has version {top['version']}, and this M-Stack reads version {VERSION}.")
    defaults = _mapping(top.get("defaults"), f"{origin}: defaults")

    def build(own: dict[str, Any], where: str) -> Route:
        settings = _inherit(defaults, own)
        listed = settings.pop("paths", None) or []
        if listed and ("paths" in own or "model" not in own):
            return _with_paths(settings, listed, folder, where)
        route = _build_route(settings, folder, where)
        named = os.environ.get("MSTACK_MODEL")
        return _with_model(route, named, "MSTACK_MODEL") if named and "model" not in own else route

    base = build({}, f"{origin}: defaults")
    routes = {}
    for name, own in _mapping(top.get("routes"), f"{origin}: routes").items():
        where = f"{origin}: routes.{name}"
        routes[str(name)] = build(_mapping(own, where), where)
    return Config(base, routes, _store_url(top.get("store"), folder, origin))


def _store_url(url: object, folder: Path, origin: str) -> str | None:
    """The log's URL, with a relative SQLite path taken from `folder`."""
    if not isinstance(url, str | None):
        raise ConfigError(f"{origin}: store must be a URL, not a {type(url).__name__}.")
    path = url.removeprefix("sqlite:///") if url else None
    if not path or path in (url, ":memory:"):
        return url
    return sqlite_url(folder / user_path(unquote(path.partition("?")[0])))


def _mapping(value: object, where: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ConfigError(f"{where} must hold keys and values, not a {type(value).__name__}.")
    return dict(value or {})


def _inherit(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Lay a route's own settings over the defaults. Sections such as `budget` are merged key by key."""
    merged = overlay(defaults | ({"fallback_judges": ()} if "judge" in own else {}), own)
    for key in ("budget", "risk", "checkers", "signals", "prompts"):
        if isinstance(defaults.get(key), dict) and isinstance(own.get(key), dict):
            merged[key] = {**defaults[key], **own[key]}
    return merged


def _build_route(settings: dict[str, Any], folder: Path, where: str) -> Route:
    """Validate one route's settings, with its judge and grader. `where` is its place, for error messages."""
    grader = settings.get("grader") or "match"
    is_plain = isinstance(grader, str) and not grader.startswith(("local/", "openai/", "litellm/"))
    if is_plain and not GRADER.fullmatch(grader):
        raise ConfigError(
            f"{where}.grader: must be match, numeric, nli, nli/<hub id> or a model such as openai/<name>."
        )
    try:
        route = Route.model_validate(
            {**settings, "judge": None, "fallback_judges": (), "grader": "match"}, context={"folder": folder}
        )
    except ValidationError as error:
        raise _config_error(error, where) from None
    route = route.model_copy(
        update={
            "model": _with_local_folder(route, folder).model,
            **_judges(route, settings, folder, where),
            "grader": grader if is_plain else _other_model(route, grader, folder, f"{where}.grader"),
        }
    )
    if not route.local_checks:
        grader = route.grader if isinstance(route.grader, str) else route.grader.model
        # The built-in model may never be used, as a wrapped client brings its own.
        models = {
            "model": settings.get("model"),
            "judge": route.judge and route.judge.model,
            "grader": grader,
        }
        for key in (key for key, model in models.items() if str(model).startswith(("local/", "nli"))):
            raise ConfigError(f"{where}.{key}: this needs a local model, and local_checks is false.")
    return route


def _judges(route: Route, settings: dict[str, Any], folder: Path, where: str) -> dict[str, Any]:
    """A route's `judge` and `fallback_judges`. A list in `judge` gives both."""
    key, first, rest = "fallback_judges", settings.get("judge"), settings.get("fallback_judges") or []
    if isinstance(first, list | tuple):
        if not first:
            raise ConfigError(f"{where}.judge: a list must name at least one model.")
        key, (first, *rest) = "judge", first
    if not isinstance(rest, list | tuple):
        raise ConfigError(f"{where}.{key}: must be a list.")
    judge = None if first is None else _other_model(route, first, folder, f"{where}.judge")
    others = [
        _other_model(route, one, folder, f"{where}.{key}.{i}") for i, one in enumerate(rest, key == "judge")
    ]
    if others and any(one.model.startswith("local/") for one in (judge or route, *others)):
        raise ConfigError(
            f"{where}.{key}: a local model gives another form of verdict, and cannot be in a list."
        )
    return {"judge": judge, "fallback_judges": tuple(others)}


def _other_model(route: Route, named: object, folder: Path, where: str) -> Endpoint:
    """The endpoint of a judge or grader, which inherits what it does not set from the route's."""
    own = {"model": named} if isinstance(named, str) else _mapping(named, where)
    try:
        return _with_local_folder(
            Endpoint.model_validate(overlay(route.endpoint().model_dump(), own)), folder
        )
    except ValidationError as error:
        raise _config_error(error, where) from None


def _with_paths(settings: dict[str, Any], listed: object, folder: Path, where: str) -> Route:
    """Build a route that has paths, each of which inherits the route's settings."""
    if not isinstance(listed, list):
        raise ConfigError(f"{where}.paths: must be a list.")
    if settings.get("local_checks") is False:
        raise ConfigError(f"{where}.paths: a vote needs a local model, and local_checks is false.")
    path_settings = {}
    for i, path in enumerate(listed):
        place = f"{where}.paths.{i}"
        path_settings[place] = {"model": path} if isinstance(path, str) else _mapping(path, place)
        for key in path_settings[place].keys() - set(PATH_KEYS):
            hint = did_you_mean(str(key), PATH_KEYS) or f" A path may set: {', '.join(PATH_KEYS)}."
            raise ConfigError(f"{place}: unknown key '{key}'.{hint}")
    lead = settings
    if "model" not in settings:
        # The route then takes the first path's model, with that path's URL and key.
        first = {
            key: value
            for key, value in path_settings[f"{where}.paths.0"].items()
            if key in Endpoint.model_fields
        }
        lead = overlay(settings, first)
        settings = {**settings, "model": first.get("model", DEFAULT_MODEL)}
    paths = tuple(
        _build_route(_inherit(settings, own), folder, place) for place, own in path_settings.items()
    )
    return _build_route(lead, folder, where).model_copy(update={"paths": paths})


def _with_local_folder(endpoint: Endpoint, folder: Path) -> Endpoint:
    """Point a local model at its folder if that lies beside the config, wherever the program was started."""
    name = endpoint.model.removeprefix("local/")
    if name != endpoint.model and os.path.isdir(folder / name):
        return endpoint.model_copy(update={"model": f"local/{folder / name}"})
    return endpoint


def _with_model(route: Route, model: str, where: str) -> Route:
    """The route with another model and no paths."""
    try:
        endpoint = Endpoint(**overlay(route.endpoint().model_dump(), {"model": model}))
        return route.model_copy(update={**dict(endpoint), "paths": ()})
    except ValidationError as error:
        raise _config_error(error, where, path=False) from None


def _config_error(error: ValidationError, where: str, path: bool = True) -> ConfigError:
    """Word a validation's first error as a ConfigError. With `path`, it also names the key at fault."""
    first = error.errors(include_input=False)[0]
    place = ".".join([where, *map(str, first["loc"] if path else ())])
    message = {"tuple_type": "must be a list", "model_type": "must hold keys and values"}.get(
        first["type"], first["msg"].removeprefix("Value error, ")
    )
    return ConfigError(f"{place}: {message}{'' if message.endswith(('.', '?')) else '.'}")
