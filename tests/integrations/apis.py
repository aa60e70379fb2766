"""One question asked through each API's own SDK, and the ways in that a test can put in front of a fake."""

import anthropic
import openai

from mstack.integrations import shadow
from tests.conftest import stack
from tests.doors import Served
from tests.fakes import KEY, FakeAnthropic, FakeAzure, FakeOpenAI

FACTS = "Refunds are paid within 14 days. Opened software cannot be returned. The shop is in Leeds."
QUESTION = "Tell me about the shop."
RIGHT = "Refunds are paid within 14 days. The shop is in Leeds."
WRONG = "Refunds are paid within 14 days. The shop is in Paris. Opened software cannot be returned."
MESSAGE = "I can't give a reliable answer to that."


class Chat:
    fake = FakeOpenAI

    def body(self, model):
        turns = [{"role": "system", "content": FACTS}, {"role": "user", "content": QUESTION}]
        return {"model": model, "messages": turns}

    def resource(self, client):
        return client.chat.completions

    def text(self, reply):
        return reply.choices[0].message.content

    def piece(self, event):
        return "".join(choice.delta.content or "" for choice in event.choices)

    def mark(self, last):
        return last.mstack

    def final(self, client, body):
        with client.chat.completions.stream(**body) as stream:
            return stream.get_final_completion()


class Responses:
    fake = FakeOpenAI

    def body(self, model):
        return {"model": model, "instructions": FACTS, "input": QUESTION}

    def resource(self, client):
        return client.responses

    def text(self, reply):
        return reply.output_text

    def piece(self, event):
        return event.delta if event.type == "response.output_text.delta" else ""

    def mark(self, last):
        return last.response.mstack

    def final(self, client, body):
        with client.responses.stream(**body) as stream:
            return stream.get_final_response()


class Messages:
    fake = FakeAnthropic

    def body(self, model):
        turns = [{"role": "user", "content": QUESTION}]
        return {"model": model, "max_tokens": 2000, "system": FACTS, "messages": turns}

    def resource(self, client):
        return client.messages

    def text(self, reply):
        return "".join(block.text for block in reply.content if block.type == "text")

    def piece(self, event):
        return getattr(event.delta, "text", "") if event.type == "content_block_delta" else ""

    def mark(self, last):
        return last.mstack

    def final(self, client, body):
        with client.messages.stream(**body) as stream:
            return stream.get_final_message()


APIS = {"chat": Chat(), "responses": Responses(), "messages": Messages()}


def bare(fake, is_async=False):
    if isinstance(fake, FakeAzure):
        return openai.AzureOpenAI(
            azure_endpoint=fake.root, api_version=fake.api_version, api_key=KEY, max_retries=0
        )
    sdk, name = (anthropic, "Anthropic") if isinstance(fake, FakeAnthropic) else (openai, "OpenAI")
    return getattr(sdk, "Async" * is_async + name)(base_url=fake.url, api_key=KEY, max_retries=0)


class Doors:
    """Opens clients that reach a fake through M-Stack. No local model is loaded."""

    def __init__(self, way):
        self.way, self._served = way, []

    def open(self, fake, api=None, keys=(), **route):
        """`api` is what the server's client speaks, if that is not the fake's own."""
        prefix = "litellm/anthropic/" if isinstance(fake, FakeAnthropic) else "openai/"
        own = {"model": prefix + fake.model, "base_url": fake.url, "api_key_env": "FAKE_KEY"}
        self.stack = stack(**own | {"local_checks": False} | route)
        if self.way == "wrapper":
            return self.stack.wrap(bare(fake))
        self._served.append(Served(self.stack, keys))
        return self.client(api or (APIS["messages"] if isinstance(fake, FakeAnthropic) else None), *keys[:1])

    def client(self, api, key="none"):
        if isinstance(api, Messages):
            return anthropic.Anthropic(base_url=self._served[-1].url, api_key=key, max_retries=0)
        return self._served[-1].client(key)

    def close(self):
        shadow.finish()
        for one in self._served:
            one.close()


def as_json(mark):
    return mark if isinstance(mark, dict) else mark.to_dict()
