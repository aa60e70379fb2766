"""M-Stack under a LangChain chain. It needs `pip install langchain-openai`, OPENAI_API_KEY and MODEL."""

import asyncio
import os

from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

import mstack

# Wrap the model itself, as it holds two clients: one for `invoke`, and one for `ainvoke`.
model = mstack.wrap(ChatOpenAI(model=os.environ["MODEL"], include_response_headers=True))

# The system message states facts, so the answer is checked against it.
prompt = ChatPromptTemplate([("system", "Answer from this policy.\n\n{policy}"), ("user", "{question}")])
asked = {"policy": "Refunds are paid within 14 days.", "question": "Describe refunds."}

for reply in ((prompt | model).invoke(asked), asyncio.run((prompt | model).ainvoke(asked))):
    # LangChain drops the fields that it does not know, but this header finds the result in the log.
    result = mstack.Stack.from_config().log.get(reply.response_metadata["headers"]["x-mstack-id"])["result"]
    print(reply.text, result["action"], [claim["verdict"] for claim in result["claims"]])
