"""M-Stack under a LangChain chain. It needs `pip install langchain-openai`, and OPENAI_API_KEY."""

from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from openai import OpenAI

import mstack

client = mstack.wrap(OpenAI())
model = ChatOpenAI(model="YOUR_MODEL", root_client=client, client=client.chat.completions)

# The system message states facts, so the answer is checked against it.
prompt = ChatPromptTemplate([("system", "Answer from this policy.\n\n{policy}"), ("user", "{question}")])
reply = (prompt | model).invoke(
    {"policy": "Refunds are paid within 14 days.", "question": "Describe refunds."}
)

# LangChain drops the fields that it does not know, but keeps the id, which finds the result in the log.
result = mstack.Stack.from_config().log.get(reply.response_metadata["id"].removeprefix("chatcmpl-"))["result"]
print(reply.content, result["action"], [claim["verdict"] for claim in result["claims"]])
