"""Strict fakes of hosted providers, on loopback. They refuse what the services refuse, and say what a test scripts.

Their rules come from each provider's SDK, documentation and reported errors, and not from calls to the service.
"""

from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.base import KEY, Reply, Stream
from tests.fakes.deepseek import FakeDeepSeek
from tests.fakes.gemini import FakeGemini
from tests.fakes.openai import FakeAzure, FakeOpenAI

__all__ = ["KEY", "FakeAnthropic", "FakeAzure", "FakeDeepSeek", "FakeGemini", "FakeOpenAI", "Reply", "Stream"]
