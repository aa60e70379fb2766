"""The parts of a route that have keys of their own: a model, a risk cap, a budget, checkers and signals."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mstack.errors import did_you_mean
from mstack.files import user_path

DEFAULT_MODEL = "local/google/flan-t5-base"

Count = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Topic = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Section(BaseModel):
    """The base of the config's models, which are frozen and refuse an unknown key with a hint."""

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
    """A hint that names the subsection that has this key, or "" if none has."""
    for name, field in section.model_fields.items():
        if key in getattr(field.annotation, "model_fields", ()):
            return f" Did you mean '{name}.{key}'?"
    return ""


class Price(Section):
    """A model's prices, in dollars for a million tokens."""

    input: float = Field(ge=0)
    """The price of a million prompt tokens, in dollars."""
    output: float = Field(ge=0)
    """The price of a million reply tokens, in dollars."""


class Endpoint(Section):
    """A model and the way to reach it."""

    model: str = DEFAULT_MODEL
    """The model to call: `local/<hub id or folder>`, `openai/<name>` or `litellm/<name>`. See
    providers.md."""
    base_url: str | None = None
    """The address of the model's server. The default is `OPENAI_BASE_URL`."""
    api_key_env: str | None = None
    """The environment variable that holds the API key, if it is not the provider's usual one."""
    price: Price | None = None
    """The model's prices, from which the cost of a request is worked out."""
    concurrency: Count = 8
    """The most calls to this model that may be in progress at once."""
    retries: int = Field(default=3, ge=0, le=10)
    """How many more times a call is tried after a temporary failure."""
    call_timeout_s: float | None = Field(default=None, gt=0)
    """The seconds after which a hosted call is abandoned and tried again. The provider may still bill that
    call, and `usage` does not count it."""
    stream: bool = False
    """Whether replies are read as streams, which helps behind a gateway that drops idle connections."""

    @field_validator("model")
    @classmethod
    def _has_provider(cls, model: str) -> str:
        if not re.fullmatch(r"(local|openai|litellm)/\S.*", model):
            raise ValueError(f"'{model}' must be local/<hub id or folder>, openai/<name> or litellm/<name>")
        return model

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        return url if url is None else validated_url(url)

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        # The message leaves the value out, as it may be the key itself.
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}", name):
            raise ValueError("give the name of the environment variable that holds the key, not the key")
        return name

    def endpoint(self) -> Endpoint:
        """A plain `Endpoint` with these settings, without the other keys of a route."""
        return Endpoint(**self.model_dump(include=set(Endpoint.model_fields)))


def overlay(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Lay the settings `own` over `base`.

    A price, URL or API key that belongs to another model or server is not inherited.
    """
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


def validated_url(url: str) -> str:
    """Return a URL, stripped, or raise ValueError if it is not a usable HTTP(S) URL or holds credentials."""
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
    """The cap on wrong answers that a calibration certifies."""

    alpha: Share
    """The largest share of emitted answers that may be wrong."""
    delta: Share = 0.1
    """The largest allowed chance that a certificate is false."""
    cap: Literal["answers", "claims"] = "answers"
    """What `alpha` is a share of: emitted `answers`, or their `claims`. Replies go out whole either way."""
    labels: int | None = Field(default=None, ge=10, le=10_000)
    """About how many labels you plan for the ladder. Set it before the first. The default is 30 / alpha."""


class Budget(Section):
    """What a request should spend on average, and the most that it may spend."""

    mean_tokens: Count | None = None
    """The mean tokens of a request that a calibrated policy aims at. Before calibration, a request that has
    spent this many starts no further move. A policy that is fitted to it may spare the claims judge."""
    mean_seconds: float | None = Field(default=None, gt=0)
    """The mean time of a request that a calibrated policy aims at, in seconds."""
    max_tokens: Count = 10_000_000
    """A hard cap on the tokens of all the calls of one request. Judging and mending read the prompt again, so
    it counts more than once. The default leaves room for any prompt that a model accepts."""
    timeout_s: float = Field(default=120, gt=0)
    """A hard cap on the time of one request, in seconds."""

    @model_validator(mode="after")
    def _ordered(self) -> Budget:
        if self.mean_tokens and self.mean_tokens > self.max_tokens:
            raise ValueError(f"mean_tokens cannot be above max_tokens ({self.max_tokens})")
        if self.mean_seconds and self.mean_seconds > self.timeout_s:
            raise ValueError(f"mean_seconds cannot be above timeout_s ({self.timeout_s:g})")
        return self


def _file_beside_the_config(name: str, info: ValidationInfo) -> str:
    """Resolve the file in a plug-in's name, such as `checks.py:run`, from the config's folder."""
    place, _, function = name.rpartition(":")
    return f"{resolved(place, info)}:{function}" if place.endswith(".py") else name


PluginName = Annotated[str, AfterValidator(_file_beside_the_config)]


class Checkers(Section):
    """What checks answers beside the judge. Each local model is a hub id or a folder."""

    nli: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
    """The NLI model that checks claims. It may be any classifier with an entailment label. Naming another
    turns the word checker off, so that it reads long replies too."""
    multilingual: str | None = None
    """The NLI model for text that is not English, such as `MoritzLaurer/mDeBERTa-v3-base-mnli-xnli`."""
    reader: str | None = "deepset/roberta-base-squad2"
    """The extractive model that looks for the answer in the sources, or `null` for none."""
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The model that embeds text for retrieval."""
    grounding: PluginName | None = None
    """A checker of your own, which takes the place of `nli` and `reader`. See plugins.md#a-checker."""

    @property
    def local_models(self) -> dict[str, str]:
        """The name of each local model that is set, by its key."""
        return self.model_dump(exclude={"grounding"}, exclude_none=True)


class Signal(Section):
    """A signal of the user's own. It adds weight * (value - centre) to the log-odds of being right."""

    use: PluginName
    weight: float = 0.0
    centre: float = 0.5


class TinyPrm(Section):
    """The file that `mstack distil` writes."""

    version: Literal[1, 2] = 1  # version 1 does not read the sources, and never skips the judge
    embedder: str | None
    steps: int  # how many it was fitted on
    explained: float  # the share of the variance of the judge's scores that it predicts on unseen questions
    skips: float = 0.0  # the share of those questions' answers that it clears
    # The least chance that all steps hold at which it clears an answer, with sources and without.
    clears_sourced: Probability | None = None
    clears_unsourced: Probability | None = None
    bias: float
    weights: tuple[float, ...]


def resolved(path: str | Path, info: ValidationInfo) -> Path:
    """A path of the config, with a relative one taken from the config's folder."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / user_path(path)
