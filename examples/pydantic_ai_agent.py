"""M-Stack under pydantic-ai. It needs `pip install 'pydantic-ai-slim[openai]'`, OPENAI_API_KEY and MODEL."""

import asyncio
import os

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

import mstack

provider = OpenAIProvider(openai_client=mstack.wrap(AsyncOpenAI()))
agent = Agent(
    OpenAIResponsesModel(os.environ["MODEL"], provider=provider), instructions="Answer from the policy."
)


@agent.tool_plain
def look_up(topic: str) -> str:
    """Find the shop's policy on a topic."""
    return "Refunds are paid within 14 days."  # what a tool returns is a source


print(asyncio.run(agent.run("Describe refunds.")).output)
