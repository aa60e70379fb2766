"""M-Stack under the OpenAI Agents SDK. It needs `pip install openai-agents`, OPENAI_API_KEY and MODEL."""

import asyncio
import os

from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

import mstack


@function_tool
def look_up(topic: str) -> str:
    """Find the shop's policy on a topic."""
    return "Refunds are paid within 14 days."  # what a tool returns is a source


model = OpenAIResponsesModel(os.environ["MODEL"], mstack.wrap(AsyncOpenAI()))
agent = Agent(name="Clerk", instructions="Answer from the policy.", model=model, tools=[look_up])
run = asyncio.run(Runner.run(agent, "Describe refunds.", run_config=RunConfig(tracing_disabled=True)))
print(run.final_output)
