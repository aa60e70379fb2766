"""The settings of one route. The config reference and the JSON Schema are made from the keys' docstrings."""

from __future__ import annotations

import itertools
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mstack.config.prompts import PLACEHOLDERS, default_prompt, read_prompt
from mstack.config.sections import (
    Budget,
    Checkers,
    Count,
    Endpoint,
    PluginName,
    Probability,
    Risk,
    Signal,
    TinyPrm,
    Topic,
    resolved,
)
from mstack.errors import ConfigError, did_you_mean
from mstack.files import read_text
from mstack.hashing import hashed

GRADER = re.compile(r"match|numeric|nli(/\S.*)?")  # the graders that are not a language model

# The fields of a chat request that M-Stack sets itself, and that `params` therefore may not.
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

# The fields of a chat request that differ from user to user, and do not shape an answer.
NO_EFFECT = frozenset(
    {"user", "metadata", "store", "service_tier", "safety_identifier"}
    | {"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"}
)


# The prompts of the forms of verdict other than `claims`.
_OTHER_VERDICT_PROMPTS = {"judge", "judge_no_sources", "steps", "step"}

PATH_KEYS = (*Endpoint.model_fields, "temperature", "answer_tokens", "prompts")  # what a path may set


class Route(Endpoint):
    """The settings for one kind of request: its model, sources, checks, budget and cap on risk."""

    docs: tuple[Path, ...] = ()
    """The documents to answer from: a file, a folder, or a list of them. `context=` and `--docs` replace
    them."""
    retriever: PluginName | None = None
    """A function of your own that finds the passages for a question, such as one that searches a vector
    database. See retrieval.md."""
    beliefs: dict[str, str] = Field(default={})
    """Short texts, each under an id, that serve as sources beside `docs`. See proposals.md."""
    passages: int = Field(default=5, gt=0, le=100)
    """How many retrieved passages, of about 600 characters each, go into the prompt."""
    samples: tuple[Annotated[int, Field(gt=0, le=128)], ...] = Field(default=(1, 3, 5), min_length=1)
    """How many samples have been drawn after each round of sampling. It may be any increasing list."""
    temperature: float = Field(default=0.7, gt=0, le=2)
    """The sampling temperature. It must be above 0, or samples would agree whether or not they are right."""
    answer_tokens: Count | None = None
    """The most tokens that one sample may have, reasoning included. The default is 256 for a local model. A
    hosted one has no cap but its own."""
    seed: int | None = None
    """A seed that makes sampling repeatable where the provider allows it. Each call still gets a seed of its
    own."""
    params: dict[str, JsonValue] = Field(default={})
    """Further fields of the chat request that draws the samples, such as `stop`, `top_p` or
    `response_format`. `temperature: 0` here applies only to a first sample that is drawn alone."""
    system_is_source: Literal["auto", "always", "never"] = "auto"
    """Whether system messages are sources for the wrapper, the server and `bench`. See drop-in.md#sources."""
    judge: Endpoint | None = None
    """The model that judges answers, as a name or as a mapping of the keys from `model` to `stream`, or a
    list of them to try in order. The default is the route's model. See providers.md#a-list-of-judges."""
    fallback_judges: tuple[Endpoint, ...] = ()
    """The judges to try in order when `judge` is down. A list in `judge` sets them too."""
    judge_is_private: bool = False
    """Whether you vouch that the judges' servers keep no text, so that a request's privacy settings need not
    go to them. See providers.md#privacy-settings."""
    verdict: Literal["auto", "claims", "yes_no", "json", "steps"] = "auto"
    """The form of the judge's reply. `auto` means `claims` for a hosted judge. See judge.md#other-forms."""
    judge_when: Literal["auto", "always", "never"] = "auto"
    """When the judge is asked. With `auto`, it reads every reply that the local checks cannot clear with near
    certainty. See judge.md#when-it-is-asked."""
    local_checks: bool = True
    """Whether local models check replies. If false, none is loaded, and the judge does all the checking. See
    judge.md#without-local-models."""
    revise: Literal["auto", "never"] = "auto"
    """Whether a reply with a failing claim may be mended. With `never` it is withheld."""
    on_decline: Literal["replace", "pass"] = "replace"
    """Whether the model's own "I don't see that" is replaced by `abstain_message`, or passed on as `text`.
    Either way it is an abstention."""
    tiny_prm: TinyPrm | None = None
    """The path of a small model from `mstack distil`, which scores an answer's steps for no tokens, and
    spares the judge the answers that it is sure of. See signals.md#the-tiny-prm."""
    novelty: bool = False
    """Whether to measure how unlike the route's recent questions each question is. See signals.md#novelty."""
    paths: tuple[Route, ...] = ()
    """A list of models, prompts or temperatures to draw the samples from. See routes.md#paths."""
    min_confidence: Probability = 0.5
    """The least confidence at which the threshold policy, which an uncalibrated route uses, emits an
    answer."""
    sure_confidence: Probability = 0.8
    """The confidence at which the threshold policy emits an answer without paying for more samples or the
    judge."""
    risk: Risk | None = None
    """The cap on wrong answers that a calibration certifies. It promises nothing without a certificate. See
    calibrate.md."""
    citation_gate: Probability = 0.0
    """The least share of an answer's claims that must have a supporting citation. Calibration may choose a
    higher one."""
    grader: str | Endpoint = "match"
    """What decides whether an answer agrees with its reference: `match`, `numeric`, `nli`, `nli/<hub id>`, or
    a model given as for `judge`. See graders.md."""
    audit_rate: Probability = 0.0
    """The share of requests that get a background recording: after the reply, they are run through every
    state for a later calibration."""
    probe_rate: Probability = 0.0
    """The share of answers that are also probed for biases, after the reply. See health.md#biases."""
    interventions: Literal["recommend", "act"] = "recommend"
    """Whether the route only recommends interventions against biases and poor health, or starts them. See
    health.md#interventions."""
    watch_drift: bool = True
    """Whether drift in the route's traffic suspends the guarantee. See health.md#drift."""
    store_text: bool = True
    """Whether the log keeps the text of this route's requests. If false, `mstack review` has none to draw for
    labelling. See audit.md#erasing-text."""
    prompt_version: str | int | float | date | None = None
    """Your own name for the template of the messages that you send. Change it when the template changes,
    which voids the certificate."""
    budget: Budget = Budget()
    mode: Literal["enforce", "shadow"] = "enforce"
    """Whether decisions take effect. In `shadow`, `text` is the model's first reply, and `action` is what
    would have happened. See drop-in.md#shadow-mode."""
    release: Literal["checked", "sentences", "at_once"] = "checked"
    """When the text of a streamed reply goes out: after the decision, as each sentence passes, or as the
    model writes it. Only `checked` can carry a guarantee. See streaming.md."""
    on_unchecked: Literal["warn", "raise"] = "warn"
    """What a wrapped client does with a call that generates text and that M-Stack cannot check: warn once and
    send it, or raise. See drop-in.md#calls-that-are-not-checked."""
    on_abstain: PluginName | None = None
    """A function of your own that is called after each withheld answer, off the request's clock. See
    withheld.md."""
    on_checker_failure: Literal["abstain", "pass"] = "abstain"
    """Whether a reply whose checker broke is withheld, or passes as unchecked. See
    architecture.md#a-failed-checker."""
    abstain_message: str = "I can't give a reliable answer to that."
    """The `text` that a result has after an abstention."""
    hedge_message: str | None = None
    """The words to put before an emitted answer whose directive is not `proceed`. See
    conversations.md#directives."""
    ask_back: bool = False
    """Whether an abstention is worded as a question to the user. See conversations.md#asking-back."""
    known_limitations: tuple[Topic, ...] = Field(default=(), max_length=100)
    """Up to 100 topics, in plain words, that the route stays out of. See
    conversations.md#known-limitations."""
    high_stakes: bool = False
    """Whether every request is treated as having high stakes."""
    full_review: Literal["auto", "triggered", "never"] = "auto"
    """Whether the full review runs on its triggers. With `auto` it does if the judge is not local, and
    after the claims judge only for high stakes. See review.md."""
    on_discrepancy: Literal["challenge", "ask", "pass"] = "pass"
    """What users are told when they state a belief that the documents contradict. See
    conversations.md#beliefs."""
    show_conflicts: bool = False
    """Whether to look for sources that disagree with those that support the answer, and list them in
    `conflicts`."""
    appraise: bool = False
    """Whether the NLI model reads the valence and arousal of the user's messages in a conversation. See
    conversations.md#the-user-model."""
    auto_approve: tuple[Literal["policy", "threshold", "prompt", "belief"], ...] = ("policy",)
    """The kinds of proposal that are approved without a person. See proposals.md."""
    checkers: Checkers = Checkers()
    verifiers: tuple[PluginName, ...] = ()
    """The checks that can veto an answer, such as `arithmetic`. See plugins.md."""
    tool_verifiers: tuple[PluginName, ...] = ()
    """The plug-ins that verify a reply's tool calls. See agents.md."""
    signals: dict[str, Signal] = Field(default={})
    """Signals of your own that add to the confidence, each under its name. See plugins.md."""
    prompts: dict[str, str] = Field(default={})
    """Files that replace the shipped prompts, each under the prompt's name. See routes.md#prompts."""

    @field_validator("docs", mode="before")
    @classmethod
    def _beside_the_config(cls, docs: Any, info: ValidationInfo) -> Any:
        paths = [] if docs is None else docs if isinstance(docs, list | tuple) else [docs]
        if not all(isinstance(path, str | Path) and str(path).strip() for path in paths):
            raise ValueError("must be a path or a list of paths")
        return [resolved(path, info) for path in paths]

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
        path = resolved(name, info)
        text = read_text(path, 2**20)
        try:
            return TinyPrm.model_validate_json(text)
        except ValidationError:
            raise ValueError(f"{path} is not a version 1 or 2 file from mstack distil") from None

    @field_validator("prompts")
    @classmethod
    def _read_prompts(cls, paths: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        for name in paths.keys() - PLACEHOLDERS.keys():
            hint = did_you_mean(name, PLACEHOLDERS) or f" Known prompts: {', '.join(PLACEHOLDERS)}"
            raise ValueError(f"unknown prompt '{name}'.{hint}")
        return {name: read_prompt(name, resolved(path, info)) for name, path in paths.items()}

    @model_validator(mode="after")
    def _needs_no_local_model(self) -> Route:
        if not self.local_checks and (key := self._needing_a_local_model()):
            raise ValueError(f"{key} needs a local model, and local_checks is false")
        return self

    def _needing_a_local_model(self) -> str | None:
        """The first setting in use that needs a local model, worded for an error message, or None."""
        needs = {
            "samples, unless it starts at 1,": self.samples[0] > 1,
            "novelty": self.novelty,
            "tiny_prm, as it was distilled with an embedder,": self.tiny_prm and self.tiny_prm.embedder,
            "appraise": self.appraise,
            "show_conflicts": self.show_conflicts,
            "probe_rate": self.probe_rate,
            "checkers.multilingual": self.checkers.multilingual,
            f"on_discrepancy: {self.on_discrepancy}": self.on_discrepancy != "pass",
            "full_review: triggered": self.full_review == "triggered",
            "interventions: act": self.interventions == "act",
        }
        if not self.checkers.grounding:
            needs["judge_when: never"] = self.judge_when == "never"
            needs["a verdict other than claims"] = self.verdict != "claims" and not self._may_judge_claims
        return next((key for key, is_set in needs.items() if is_set), None)

    def require_local_checks(self, what: str) -> None:
        """Raise a ConfigError that names `what`, if `local_checks` is false."""
        if not self.local_checks:
            raise ConfigError(f"{what} needs a local model, and local_checks is false.")

    @property
    def judges(self) -> tuple[Endpoint, ...]:
        """The judges that the route names, in the order in which they are tried."""
        return (
            (self.judge or self.endpoint(), *self.fallback_judges)
            if self.judge or self.fallback_judges
            else ()
        )

    @property
    def has_capable_judge(self) -> bool:
        """Whether the judge is hosted. A local model is taken to be too small to write a verdict in JSON."""
        return not (self.judge or self).model.startswith("local/")

    def has_judge(self, generates: bool) -> bool:
        """Whether a request may call a judge. `check` calls only one that the route names."""
        return self.judge_when != "never" and (generates or self.judge is not None)

    @property
    def judges_claims(self) -> bool:
        """Whether `verdict` is `claims`, or is `auto` and means that."""
        return self.verdict == "claims" or (self._may_judge_claims and self.has_capable_judge)

    @property
    def _may_judge_claims(self) -> bool:
        return self.verdict == "auto" and not self.prompts.keys() & _OTHER_VERDICT_PROMPTS

    @property
    def sample_sizes(self) -> tuple[int, ...]:
        """The number of samples after each round.

        Without local checks there is one round, as only a local model can compare several samples.
        """
        return self.samples if self.local_checks else self.samples[:1]

    @property
    def embedder(self) -> str | None:
        """The model for retrieval by meaning, or None where it is by words alone."""
        return self.checkers.embedder if self.local_checks else None

    @property
    def aim(self) -> Risk:
        """The cap on risk to certify or to suggest a threshold for: `risk`, or else an alpha of 0.1."""
        return self.risk or Risk(alpha=0.1)

    @property
    def shaping_params(self) -> dict[str, JsonValue]:
        """The fields of `params` that can change an answer."""
        return {name: value for name, value in self.params.items() if name not in NO_EFFECT}

    def prompt(self, name: str) -> str:
        """The template of the named prompt: the route's own, or else the shipped one."""
        return self.prompts.get(name) or default_prompt(name)

    def path_name(self) -> str:
        """The name under which this path's votes are logged.

        It holds a hash of the URL, prompts and temperature, so a path whose settings change starts afresh.
        """
        settings = [self.base_url, self.temperature, self.prompt("answer"), self.prompt("answer_no_sources")]
        return f"{self.model}@{hashed(settings)[:8]}"

    def digest(self) -> str:
        """A hash of the settings that shape an answer or a decision.

        Documents are left out, as they count as traffic and not as settings.
        """
        settings = self.model_dump(
            mode="json", exclude={"docs", "beliefs", "concurrency", "price", "abstain_message", "paths"}
        )
        settings["params"] = self.shaping_params
        prompts = {name: self.prompt(name) for name in PLACEHOLDERS}
        return hashed([settings, prompts, [path.digest() for path in self.paths]])
