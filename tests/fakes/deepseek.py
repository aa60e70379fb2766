"""DeepSeek, which thinks aloud in `reasoning_content` and wants it back during a tool loop."""

from tests.fakes.base import Refusal
from tests.fakes.chat import ChatFake


class FakeDeepSeek(ChatFake):
    """Like the service, it ignores fields that it does not know."""

    model = "deepseek-v4-pro"
    id_header = "x-ds-trace-id"
    window = 1_000_000
    reply_limit = 393_216

    def serve(self, seen):
        if seen.path.removeprefix("/v1").removeprefix("/beta") != "/chat/completions":
            raise Refusal("Not found", 404)
        return self.chat(seen.body)

    def thinks(self, body):
        return (body.get("thinking") or {}).get("type") != "disabled"

    def validate(self, body):
        if not body["model"].startswith("deepseek-"):
            raise Refusal("Model Not Exist")
        if (body.get("n") or 1) != 1:
            raise Refusal("Invalid n value (currently only n = 1 is supported)")
        if (body.get("response_format") or {}).get("type") == "json_schema":
            raise Refusal("This response_format type is unavailable now")
        if (body.get("max_tokens") or 0) > self.reply_limit:
            raise Refusal(
                f"Invalid max_tokens value, the valid range of max_tokens is [1, {self.reply_limit}]"
            )
        if self.thinks(body) and body.get("logprobs"):
            raise Refusal(f"{body['model']} does not support the parameter `logprobs`")
        for at, message in enumerate(body["messages"]):
            if message["role"] not in ("system", "user", "assistant", "tool"):
                raise Refusal(
                    f"Failed to deserialize the JSON body into the target type: messages[{at}].role: unknown "
                    f"variant `{message['role']}`, expected one of `system`, `user`, `assistant`, `tool`"
                )
            if self.thinks(body) and message.get("tool_calls") and message.get("reasoning_content") is None:
                raise Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")

    def choice(self, body, reply):
        choice = super().choice(body, reply)
        choice["message"] |= {"content": reply.text}
        choice["message"] |= {"reasoning_content": reply.thinking} if self.thinks(body) else {}
        return choice

    def usage(self, prompt, written, thought):
        return super().usage(prompt, written, thought) | {
            "prompt_tokens_details": {"cached_tokens": prompt // 2},
            "completion_tokens_details": {"reasoning_tokens": thought},
            "prompt_cache_hit_tokens": prompt // 2,
            "prompt_cache_miss_tokens": prompt - prompt // 2,
        }
