"""M-Stack under LlamaIndex. It needs `pip install llama-index-llms-openai`, OPENAI_API_KEY and MODEL."""

import os

from llama_index.core.llms import ChatMessage
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.llms.openai import OpenAI
from openai import AsyncOpenAI
from openai import OpenAI as Client

import mstack

llm = OpenAI(
    model=os.environ["MODEL"],
    openai_client=mstack.wrap(Client()),
    async_openai_client=mstack.wrap(AsyncOpenAI()),
)

# What your retriever's `retrieve` returns. Given as the context, M-Stack puts them in the prompt.
nodes = [NodeWithScore(node=TextNode(text="Refunds are paid within 14 days."), score=0.9)]
reply = llm.chat([ChatMessage(content="Describe refunds.")], extra_body={"mstack": {"context": nodes}})
print(reply.message.content)
