"""The settings of one route. The config reference and the JSON Schema are made from the keys' docstrings."""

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
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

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
    """For the prompt."""
    output: float = Field(ge=0)
    """For the reply."""


class Endpoint(Section):
    """A model and the way to reach it."""

    model: str = DEFAULT_MODEL
    """`local/<hub id or folder>`, `openai/<name>` or `litellm/<name>`. See providers.md."""
    base_url: str | None = None
    """The server's address, by default `OPENAI_BASE_URL`."""
    api_key_env: str | None = None
    """The name of the variable that holds the key, if not the provider's usual one."""
    price: Price | None = None
    """Dollars for a million tokens."""
    concurrency: Count = 8
    """The most calls in flight to this model."""
    retries: int = Field(default=3, ge=0, le=10)
    """Further tries after a passing failure."""
    call_timeout_s: float | None = Field(default=None, gt=0)
    """Give up on a hosted call after this long, and try again. The provider may still bill it, unseen by
    `usage`."""
    stream: bool = False
    """Read replies as streams, for a gateway that drops idle connections."""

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
    """The most that the share of wrong answers may be, among those emitted."""
    delta: Share = 0.1
    """The chance that a certificate is false."""


class Budget(Section):
    mean_tokens: Count | None = None
    """The mean that a calibrated policy aims at. Until then, a request that has spent this much starts no
    further move."""
    mean_seconds: float | None = Field(default=None, gt=0)
    """The mean time that a calibrated policy aims at."""
    max_tokens: Count = 20_000
    """A hard cap on all the calls of one request."""
    timeout_s: float = Field(default=120, gt=0)
    """A hard cap on its time."""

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
    """Any classifier with an entailment label."""
    multilingual: str | None = None
    """An NLI model for text that is not English, such as `MoritzLaurer/mDeBERTa-v3-base-mnli-xnli`."""
    reader: str | None = "deepset/roberta-base-squad2"
    """An extractive reader, or `null` for none."""
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """For retrieval."""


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
    """A file, a folder, or a list of them. `context=` and `--docs` replace it."""
    beliefs: dict[str, str] = {}
    """Short texts by id, which are sources beside `docs`. See proposals.md."""
    passages: int = Field(default=5, gt=0, le=100)
    """How many passages, of about 600 characters, go into the prompt."""
    samples: tuple[Annotated[int, Field(gt=0, le=128)], ...] = Field(default=(1, 3, 5), min_length=1)
    """The number of samples after each round: any increasing list."""
    temperature: float = Field(default=0.7, gt=0, le=2)
    """Above 0, or samples would agree for no reason."""
    answer_tokens: Count | None = None
    """The cap on one sample, reasoning included: by default 256 for a local model, else 2,048."""
    seed: int | None = None
    """Makes sampling repeatable where the provider allows. Each call still gets its own seed."""
    params: dict[str, JsonValue] = {}
    """More fields of the chat request, such as `stop`, `top_p` or `response_format`, for the answer's
    samples. `temperature: 0` here applies to a lone first sample."""
    system_is_source: Literal["auto", "always", "never"] = "auto"
    """Whether system messages are sources under the wrapper and the server. See drop-in.md#sources."""
    judge: Endpoint | None = None
    """A model name, or a mapping of the keys from `model` to `stream`. By default the route's model."""
    verdict: Literal["auto", "yes_no", "json", "steps"] = "auto"
    """The form of the judge's reply. See signals.md#the-judge."""
    tiny_prm: TinyPrm | None = None
    """A file from `mstack distil`, which scores steps for no tokens. See signals.md#the-tiny-prm."""
    novelty: bool = False
    """Measure how unfamiliar each question is. See signals.md#novelty."""
    paths: tuple[Route, ...] = ()
    """Several models, prompts or temperatures to sample from. See routes.md#paths."""
    min_confidence: Probability = 0.5
    """The threshold policy emits at or above this."""
    sure_confidence: Probability = 0.8
    """It emits at or above this without buying more samples or the judge."""
    risk: Risk | None = None
    """The cap on wrong answers. It promises nothing without a certificate. See calibrate.md."""
    citation_gate: Probability = 0.0
    """The least share of an answer's claims that must have a supporting citation. Calibration may choose a
    higher one."""
    grader: str | Endpoint = "match"
    """What compares an answer with its reference: `match`, `numeric`, `nli`, `nli/<hub id>`, or a model as
    for `judge`. See graders.md."""
    audit_rate: Probability = 0.0
    """The share of requests that are also run through every state, after the reply, for a later
    calibration."""
    probe_rate: Probability = 0.0
    """The share of answers that are also probed for biases, after the reply. See health.md#biases."""
    interventions: Literal["recommend", "act"] = "recommend"
    """Whether the route only recommends them, or starts them. See health.md#interventions."""
    watch_drift: bool = True
    """Whether drift suspends the guarantee. See health.md#drift."""
    store_text: bool = True
    """If false, the log keeps no text of this route's requests, and `mstack review` has none to draw. See
    audit.md#erasing-text."""
    prompt_version: str | int | float | date | None = None
    """Change it when the messages that you send follow a new template. That voids the certificate."""
    budget: Budget = Budget()
    mode: Literal["enforce", "shadow"] = "enforce"
    """In `shadow`, `text` is the model's first reply, and `action` is what would have happened. See
    drop-in.md#shadow-mode."""
    on_checker_failure: Literal["abstain", "pass"] = "abstain"
    """Whether a reply whose checker broke is withheld, or passes as unchecked. See
    how-it-works.md#a-failed-checker."""
    abstain_message: str = "I can't give a reliable answer to that."
    """`text` after an abstention."""
    hedge_message: str | None = None
    """Words to put before an emitted answer whose directive is not `proceed`. See
    conversations.md#directives."""
    ask_back: bool = False
    """Put an abstention as a question back. See conversations.md#asking-back."""
    known_limitations: tuple[Topic, ...] = Field(default=(), max_length=100)
    """Up to 100 topics to stay out of, in plain words. See conversations.md#known-limitations."""
    high_stakes: bool = False
    """Treat every request as having high stakes."""
    full_review: Literal["auto", "triggered", "never"] = "auto"
    """Whether the full review runs on its triggers. With `auto` it does if the judge is not local. See
    review.md."""
    on_discrepancy: Literal["challenge", "ask", "pass"] = "pass"
    """What to say of a user's belief that the documents deny. See conversations.md#beliefs."""
    show_conflicts: bool = False
    """Look for sources that disagree with the answer's own, and list them in `conflicts`."""
    appraise: bool = False
    """In a conversation, have the NLI model read the user's valence and arousal. See
    conversations.md#the-user-model."""
    auto_approve: tuple[Literal["policy", "threshold", "prompt", "belief"], ...] = ("policy",)
    """The kinds of proposal that approve themselves. See proposals.md."""
    checkers: Checkers = Checkers()
    verifiers: tuple[PluginName, ...] = ()
    """Checks that can veto an answer, such as `arithmetic`. See plugins.md."""
    tool_verifiers: tuple[PluginName, ...] = ()
    """Plug-ins that verify a reply's tool calls. See agents.md."""
    signals: dict[str, Signal] = {}
    """Signals of your own, by name. See plugins.md."""
    prompts: dict[str, str] = {}
    """A prompt's name and the file that replaces it. See routes.md#prompts."""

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
