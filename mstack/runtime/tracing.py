"""OpenTelemetry spans. They go nowhere unless the program has set a tracer provider, and hold no text."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from mstack.version import __version__

# Each fact of a model's call, under its name in OpenTelemetry's GenAI conventions, which still change.
_GEN_AI = {
    "operation": "gen_ai.operation.name",
    "vendor": "gen_ai.provider.name",
    "model": "gen_ai.request.model",
    "max_tokens": "gen_ai.request.max_tokens",
    "max_completion_tokens": "gen_ai.request.max_tokens",
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "seed": "gen_ai.request.seed",
    "n": "gen_ai.request.choice.count",
    "response_id": "gen_ai.response.id",
    "response_model": "gen_ai.response.model",
    "finish_reasons": "gen_ai.response.finish_reasons",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
}
# The vendors that the conventions name otherwise than LiteLLM does.
_VENDORS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}


@contextmanager
def span(name: str) -> Iterator[Callable[..., None]]:
    """Open a span named `mstack.<name>`, and yield a function that sets its attributes from keywords."""

    def describe(**facts: str | float | None) -> None:
        current.set_attributes({f"mstack.{key}": fact for key, fact in facts.items() if fact is not None})

    with _opened(f"mstack.{name}", "INTERNAL", is_parent=True) as current:
        yield describe


@contextmanager
def model_span(
    vendor: str, model: str, is_parent: bool = True
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Open the span of a call to a model, and yield a function that sets the `gen_ai` attributes among facts.

    A generator must pass `is_parent=False`, or its consumer's spans would become this one's children.
    """

    def describe(facts: Mapping[str, Any]) -> None:
        current.set_attributes({_GEN_AI[key]: facts[key] for key in _GEN_AI if facts.get(key) is not None})

    with _opened(f"chat {model}", "INTERNAL" if vendor == "local" else "CLIENT", is_parent) as current:
        describe({"operation": "chat", "vendor": _VENDORS.get(vendor, vendor), "model": model})
        yield describe


@functools.lru_cache(maxsize=1)
def _tracer(provider: Any) -> Any:
    return provider.get_tracer("mstack", __version__)


@contextmanager
def _opened(name: str, kind: str, is_parent: bool) -> Iterator[Any]:
    from opentelemetry import trace

    if isinstance(provider := trace.get_tracer_provider(), trace.ProxyTracerProvider):  # none is set
        yield trace.INVALID_SPAN
        return
    current = _tracer(provider).start_span(name, kind=trace.SpanKind[kind])
    as_parent = trace.use_span(current, record_exception=False, set_status_on_exception=False)
    try:
        with as_parent if is_parent else nullcontext():
            yield current
    except GeneratorExit:  # a reader that stops early is no error
        raise
    except BaseException as error:  # its message may quote a user, so only its type is kept
        current.set_attribute("error.type", type(error).__name__)
        current.set_status(trace.StatusCode.ERROR)
        raise
    finally:
        current.end()
