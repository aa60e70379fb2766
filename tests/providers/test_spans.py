"""Each call to a model has a span in OpenTelemetry's GenAI conventions."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names

import mstack
from tests.conftest import POLICY, stack
from tests.providers.hosted import QUESTION
from tests.providers.test_replies import relayed
from tests.server import error


@pytest.fixture
def spans(monkeypatch):
    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works once in a process
    return lambda prefix="chat ": [span for span in kept.get_finished_spans() if span.name.startswith(prefix)]


@pytest.mark.parametrize(("way", "vendor"), [("openai", "openai"), ("litellm-gemini", "gcp.gemini")])
def test_a_call_has_a_client_span_under_its_move_with_no_text(hosted, spans, way, vendor):
    fake = hosted(way)
    result = stack(**fake.route, answer_tokens=900).answer(QUESTION, context=POLICY)
    answer, verdict = spans()
    assert (answer.name, answer.kind) == (f"chat {fake.model}", trace.SpanKind.CLIENT)
    assert verdict.parent.span_id == spans("mstack.verify")[0].context.span_id
    expected = {
        names.GEN_AI_OPERATION_NAME: "chat",
        names.GEN_AI_PROVIDER_NAME: vendor,
        names.GEN_AI_REQUEST_MODEL: fake.model,
        names.GEN_AI_REQUEST_MAX_TOKENS: 900,
        names.GEN_AI_RESPONSE_FINISH_REASONS: ("stop",),
    }
    assert {name: answer.attributes[name] for name in expected} == expected
    assert answer.attributes[names.GEN_AI_RESPONSE_MODEL].startswith(fake.model)
    assert answer.attributes[names.GEN_AI_RESPONSE_ID] != verdict.attributes[names.GEN_AI_RESPONSE_ID]
    counted = (names.GEN_AI_USAGE_INPUT_TOKENS, names.GEN_AI_USAGE_OUTPUT_TOKENS)
    assert sum(span.attributes[name] for span in spans() for name in counted) == result.usage.total_tokens
    assert not any("efunds" in span.to_json() for span in spans(""))


def test_a_relayed_stream_and_a_failure_have_spans(hosted, spans):
    fake = hosted()
    relayed(fake, stream=True, stream_options={"include_usage": True})
    assert spans()[0].attributes[names.GEN_AI_USAGE_OUTPUT_TOKENS] == 26
    fake.fault = lambda _: error(503, "overloaded")
    with pytest.raises(mstack.ProviderError):
        stack(**fake.route).answer(QUESTION)
    assert spans()[1].attributes["error.type"] == "ProviderError"
