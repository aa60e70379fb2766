"""The chat completions API, as the services that speak it share it."""

import json

from tests.fakes.base import Fake, Refusal, Stream, text_in
from tests.server import token

_FINISH = {"stop": "stop", "length": "length", "filtered": "content_filter", "refused": "stop"}


class ChatFake(Fake):
    """A subclass says what it refuses in `validate`, and adds its own fields to messages and usage."""

    def chat(self, body):
        if not body.get("model") or not body.get("messages"):
            raise Refusal(
                "Missing required parameter: 'model' or 'messages'.", code="missing_required_parameter"
            )
        self.validate(body)
        _validate_tool_turns(body["messages"])
        if body.get("stream_options") and not body.get("stream"):
            raise Refusal(
                "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
                param="stream_options",
            )
        cap, prompt = body.get("max_completion_tokens") or body.get("max_tokens"), self.read(body["messages"])
        messages = [m | {"content": text_in(m.get("content"))} for m in body["messages"]]
        replies = [self.write(body, messages, cap, self.thinks(body)) for _ in range(body.get("n") or 1)]
        choices = [self.choice(body, reply) | {"index": i} for i, reply in enumerate(replies)]
        usage = self.usage(prompt, sum(r.tokens for r in replies), sum(r.thinking_tokens for r in replies))
        head = {"id": self.new_id("chatcmpl-"), "created": 1_790_000_000} | self.head(body)
        if not body.get("stream"):
            return head | {"object": "chat.completion", "choices": choices, "usage": usage}
        return Stream(self.chunks(body, head | {"object": "chat.completion.chunk"}, replies, choices, usage))

    def head(self, body):
        return {"model": body["model"], "system_fingerprint": "fp_fake"}

    def choice(self, body, reply):
        message = {"role": "assistant", "content": reply.text if reply.text or not reply.calls else None}
        if reply.calls:
            message["tool_calls"] = [
                {
                    "id": self.new_id("call_"),
                    "type": "function",
                    "function": {"name": n, "arguments": json.dumps(a)},
                }
                for n, a in reply.calls
            ]
        logprobs = {"content": [token(p, -0.01) for p in reply.deltas()]} if body.get("logprobs") else None
        finish = "tool_calls" if reply.calls else _FINISH[reply.ending]
        return {"message": message, "logprobs": logprobs, "finish_reason": finish}

    def usage(self, prompt, written, thought):
        return {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}

    def chunks(self, body, head, replies, choices, usage):
        for reply, choice in zip(replies, choices, strict=True):
            for part in self._parts(reply, choice):
                blank = {"index": choice["index"], "logprobs": None, "finish_reason": None}
                yield part if isinstance(part, float) else head | {"choices": [blank | part]}
        if (body.get("stream_options") or {}).get("include_usage"):
            yield head | {"choices": [], "usage": usage}
        yield "[DONE]"

    def _parts(self, reply, choice):
        message = choice["message"]
        yield {"delta": {"role": "assistant", "content": ""}}
        for word in (message.get("reasoning_content") or "").partition(" "):
            if word:
                yield {"delta": {"content": None, "reasoning_content": word}}
        for at, piece in enumerate(reply.deltas()):
            logprobs = choice["logprobs"] and {"content": choice["logprobs"]["content"][at : at + 1]}
            yield {"delta": {"refusal" if message.get("refusal") else "content": piece}, "logprobs": logprobs}
            yield float(self.word_delay)
        if message.get("annotations"):
            yield {"delta": {"annotations": message["annotations"]}}
        for at, call in enumerate(message.get("tool_calls", ())):
            name, given = call["function"]["name"], call["function"]["arguments"]
            yield {
                "delta": {"tool_calls": [call | {"index": at, "function": {"name": name, "arguments": ""}}]}
            }
            for half in given[:5], given[5:]:
                yield {"delta": {"tool_calls": [{"index": at, "function": {"arguments": half}}]}}
        yield {key: value for key, value in choice.items() if key not in ("message", "logprobs")} | {
            "delta": {}
        }

    def error_body(self, refusal, seen):
        kind = "requests" if refusal.status == 429 else "invalid_request_error"
        return {
            "error": {"message": refusal.message, "type": kind, "param": refusal.param, "code": refusal.code}
        }

    def too_long(self, tokens):
        return Refusal(
            f"This model's maximum context length is {self.window} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages.",
            param="messages",
            code="context_length_exceeded",
        )

    def too_fast(self, wait):
        return Refusal(
            f"Rate limit reached on requests per min (RPM). Please try again in {wait:.3f}s.",
            429,
            code="rate_limit_exceeded",
            headers={"retry-after-ms": int(wait * 1000) + 1, "retry-after": int(wait) + 1},
        )


def _validate_tool_turns(messages):
    waiting = set()
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                raise Refusal(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
                    "with 'tool_calls'.",
                    param="messages",
                )
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise Refusal(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                "'tool_call_id'.",
                param="messages",
            )
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
