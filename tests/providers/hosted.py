"""Each fake service, with the route settings that reach it directly or through LiteLLM."""

import pytest

from tests.fakes import KEY, FakeAnthropic, FakeAzure, FakeDeepSeek, FakeGemini, FakeOpenAI

WAYS = {
    "openai": (FakeOpenAI, "openai/", "url"),
    "azure": (FakeAzure, "openai/", "url"),
    "gemini": (FakeGemini, "openai/", "url"),
    "deepseek": (FakeDeepSeek, "openai/", "url"),
    "litellm-openai": (FakeOpenAI, "litellm/openai/", "url"),
    "litellm-azure": (FakeAzure, "litellm/azure/", "root"),
    "litellm-anthropic": (FakeAnthropic, "litellm/anthropic/", "url"),
    "litellm-gemini": (FakeGemini, "litellm/gemini/", "native_url"),
    "litellm-deepseek": (FakeDeepSeek, "litellm/deepseek/", "url"),
}
QUESTION = "How soon are refunds paid?"
ANSWER = "Refunds are paid within 14 days."


@pytest.fixture
def hosted(monkeypatch):
    """Start a fake. Its `endpoint` reaches it, and its `route` also has the judge do all the checking."""
    monkeypatch.setenv("FAKE_API_KEY", KEY)
    started = []

    def start(way="openai"):
        kind, prefix, address = WAYS[way]
        started.append(fake := kind())
        fake.says(ANSWER)
        fake.endpoint = {
            "model": prefix + fake.model,
            "base_url": getattr(fake, address),
            "api_key_env": "FAKE_API_KEY",
        }
        fake.route = fake.endpoint | {"local_checks": False}
        return fake

    yield start
    for fake in started:
        fake.close()
