"""The settings of one route. docs/routes.md describes each key."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mstack.config.prompts import PLACEHOLDERS, default_prompt, read_prompt
from mstack.errors import did_you_mean
from mstack.files import read_text, user_path

DEFAULT_MODEL = "local/google/flan-t5-base"
GRADER = re.compile(r"match|numeric|nli(/\S.*)?")  # the graders that are not a language model

OWN_PARAMS = frozenset(
    (
        "model",
        "messages",
        "n",
        "stream",
        "stream_options",
        "max_tokens",
        "max_completion_tokens",
        "seed",
        "logprobs",
    )
)

# These differ from user to user, and do not shape an answer.
NO_EFFECT = frozenset(
    {"user", "metadata", "store", "service_tier", "safety_identifier"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
)

Count = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Topic = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                hint = _belongs_under(str(key), cls) or did_you_mean(str(key), cls.model_fields)
                raise ValueError(
                    f"unknown key '{key}'.{hint or ' Known keys: ' + ', '.join(cls.model_fields)}"
                )
            if isinstance(value, bool) and cls.model_fields[key].annotation is not bool:
                raise ValueError(f"'{key}' cannot be true or false; put quotes around a word such as no")
        return data


def _belongs_under(key: str, section: type[Section]) -> str:
    for name, field in section.model_fields.items():
        if key in getattr(field.annotation, "model_fields", ()):
            return f" Did you mean '{name}.{key}'?"
    return ""


class Price(Section):
    """Dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Endpoint(Section):
    """A model and the way to reach it."""

    model: str = DEFAULT_MODEL
    base_url: str | None = None
    api_key_env: str | None = None
    price: Price | None = None
    concurrency: Count = 8
    retries: int = Field(default=3, ge=0, le=10)
    call_timeout_s: float | None = Field(default=None, gt=0)
    stream: bool = False

    @field_validator("model")
    @classmethod
    def _has_provider(cls, model: str) -> str:
        if not re.fullmatch(r"(local|openai|litellm)/\S.*", model):
            raise ValueError(f"'{model}' must be local/<hub id or folder>, openai/<name> or litellm/<name>")
        return model

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        return url if url is None else checked_url(url)

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        # The message leaves the value out, as it may be the key itself.
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}", name):
            raise ValueError("give the name of the environment variable that holds the key, not the key")
        return name

    def endpoint(self) -> Endpoint:
        return Endpoint(**self.model_dump(include=set(Endpoint.model_fields)))


def overlay(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """`own` settings over `base`. A price, URL or key for another model or server stays behind."""
    kept, model = dict(base), str(base.get("model", DEFAULT_MODEL))
    if not model.startswith("local/") and (other := str(own.get("model", model))) != model:
        kept.pop("price", None)
        if _vendor(other) != _vendor(model):
            kept.pop("base_url", None)
            kept.pop("api_key_env", None)
    names_a_server = base.get("base_url") or not model.startswith("local/")
    if names_a_server and own.get("base_url", base.get("base_url")) != base.get("base_url"):
        kept.pop("api_key_env", None)
    return {**kept, **own}


def _vendor(model: str) -> list[str]:
    return model.split("/")[: 2 if model.startswith("litellm/") else 1]


def checked_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or re.search(r"[\0- ]", url)
    ):
        raise ValueError("must be a URL that starts with http:// or https://")
    if parts.username or parts.password:
        raise ValueError("must not hold a password; name the key's variable in api_key_env")
    return url


class Risk(Section):
    alpha: Share
    delta: Share = 0.1


class Budget(Section):
    mean_tokens: Count | None = None
    mean_seconds: float | None = Field(default=None, gt=0)
    max_tokens: Count = 20_000
    timeout_s: float = Field(default=120, gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> Budget:
        if self.mean_tokens and self.mean_tokens > self.max_tokens:
            raise ValueError(f"mean_tokens cannot be above max_tokens ({self.max_tokens})")
        if self.mean_seconds and self.mean_seconds > self.timeout_s:
            raise ValueError(f"mean_seconds cannot be above timeout_s ({self.timeout_s:g})")
        return self


class Checkers(Section):
    """The local models that check answers: each is a hub id or a folder."""

    nli: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    multilingual: str | None = None  # an NLI model for text that is not English
    reader: str | None = "deepset/roberta-base-squad2"
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"


def _file_beside_the_config(name: str, info: ValidationInfo) -> str:
    place, _, function = name.rpartition(":")
    return f"{_resolve(place, info)}:{function}" if place.endswith(".py") else name


PluginName = Annotated[str, AfterValidator(_file_beside_the_config)]


class Signal(Section):
    """A signal of the user's own. It adds weight * (value - centre) to the log-odds of being right."""

    use: PluginName
    weight: float = 0.0
    centre: float = 0.5


class TinyPrm(Section):
    """The file that `mstack distil` writes."""

    version: Literal[1] = 1
    embedder: str
    steps: int  # how many it was fitted on
    explained: float  # the share of the variance of the judge's scores that it predicts on unseen questions
    bias: float
    weights: tuple[float, ...]


PATH_KEYS = (*Endpoint.model_fields, "temperature", "answer_tokens", "prompts")


class Route(Endpoint):
    docs: tuple[Path, ...] = ()
    beliefs: dict[str, str] = {}  # short sources by id, beside the documents
    passages: int = Field(default=5, gt=0, le=100)
    samples: tuple[Annotated[int, Field(gt=0, le=128)], ...] = Field(default=(1, 3, 5), min_length=1)
    temperature: float = Field(default=0.7, gt=0, le=2)
    answer_tokens: Count | None = None
    seed: int | None = None
    params: dict[str, JsonValue] = {}  # more of the chat request, for the answer's samples alone
    system_is_source: Literal["auto", "always", "never"] = "auto"
    judge: Endpoint | None = None
    verdict: Literal["auto", "yes_no", "json", "steps"] = "auto"
    tiny_prm: TinyPrm | None = None  # a path in the file, and its content once loaded
    novelty: bool = False
    paths: tuple[Route, ...] = ()  # each is this route with its own PATH_KEYS
    min_confidence: Probability = 0.5
    sure_confidence: Probability = 0.8
    risk: Risk | None = None
    citation_gate: Probability = 0.0  # the least gate that a calibration may choose
    grader: str | Endpoint = "match"  # see GRADER; a model's name becomes an Endpoint
    audit_rate: Probability = 0.0
    probe_rate: Probability = 0.0
    interventions: Literal["recommend", "act"] = "recommend"
    watch_drift: bool = True
    store_text: bool = True
    prompt_version: str | int | float | date | None = None
    budget: Budget = Budget()
    mode: Literal["enforce", "shadow"] = "enforce"
    on_checker_failure: Literal["abstain", "pass"] = "abstain"
    abstain_message: str = "I can't give a reliable answer to that."
    hedge_message: str | None = None
    ask_back: bool = False
    known_limitations: tuple[Topic, ...] = Field(default=(), max_length=100)
    high_stakes: bool = False
    full_review: Literal["auto", "triggered", "never"] = "auto"
    on_discrepancy: Literal["challenge", "ask", "pass"] = "pass"
    show_conflicts: bool = False
    appraise: bool = False
    auto_approve: tuple[Literal["policy", "threshold", "prompt", "belief"], ...] = ("policy",)
    checkers: Checkers = Checkers()
    verifiers: tuple[PluginName, ...] = ()
    tool_verifiers: tuple[PluginName, ...] = ()
    signals: dict[str, Signal] = {}
    prompts: dict[str, str] = {}  # paths in the file, and their text once loaded

    @field_validator("docs", mode="before")
    @classmethod
    def _beside_the_config(cls, docs: Any, info: ValidationInfo) -> Any:
        paths = [] if docs is None else docs if isinstance(docs, list | tuple) else [docs]
        if not all(isinstance(path, str | Path) and str(path).strip() for path in paths):
            raise ValueError("must be a path or a list of paths")
        return [_resolve(path, info) for path in paths]

    @field_validator("samples")
    @classmethod
    def _increasing(cls, samples: tuple[int, ...]) -> tuple[int, ...]:
        if any(a >= b for a, b in itertools.pairwise(samples)):
            raise ValueError("must be an increasing list, such as [1, 3, 5]")
        return samples

    @field_validator("params")
    @classmethod
    def _not_set_elsewhere(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in params.keys() & OWN_PARAMS:
            raise ValueError(f"M-Stack sets '{name}' itself")
        if params.get("temperature"):
            raise ValueError("temperature can only be 0 here, for the first sample. It has a key of its own")
        return params

    @field_validator("tiny_prm", mode="before")
    @classmethod
    def _read_tiny_prm(cls, name: Any, info: ValidationInfo) -> Any:
        if not isinstance(name, str | Path):
            return name
        path = _resolve(name, info)
        text = read_text(path, 2**20)
        try:
            return TinyPrm.model_validate_json(text)
        except ValidationError:
            raise ValueError(f"{path} is not a version 1 file from mstack distil") from None

    @field_validator("prompts")
    @classmethod
    def _read_prompts(cls, paths: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        for name in paths.keys() - PLACEHOLDERS.keys():
            hint = did_you_mean(name, PLACEHOLDERS) or f" Known prompts: {', '.join(PLACEHOLDERS)}"
            raise ValueError(f"unknown prompt '{name}'.{hint}")
        return {name: read_prompt(name, _resolve(path, info)) for name, path in paths.items()}

    @property
    def shaping_params(self) -> dict[str, JsonValue]:
        return {name: value for name, value in self.params.items() if name not in NO_EFFECT}

    def prompt(self, name: str) -> str:
        return self.prompts.get(name) or default_prompt(name)

    def path_name(self) -> str:
        """What votes are logged under. A path with another model, prompt or temperature starts afresh."""
        settings = [self.base_url, self.temperature, self.prompt("answer"), self.prompt("answer_no_sources")]
        return f"{self.model}@{hashed(settings)[:8]}"

    def digest(self) -> str:
        """A hash of all that shapes an answer or a decision. Documents are traffic, not settings."""
        settings = self.model_dump(
            mode="json", exclude={"docs", "beliefs", "concurrency", "price", "abstain_message", "paths"}
        )
        settings["params"] = self.shaping_params
        prompts = {name: self.prompt(name) for name in PLACEHOLDERS}
        return hashed([settings, prompts, [path.digest() for path in self.paths]])


def hashed(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _resolve(path: str | Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / user_path(path)
