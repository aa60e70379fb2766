"""OpenAI and Azure OpenAI. The fields that they accept are those of the installed SDK."""

import re

from tests.fakes.base import Refusal, text_in
from tests.fakes.chat import ChatFake
from tests.fakes.responses import Responses, unsupported, validate_schema

_PARTS = ("text", "image_url", "input_audio", "refusal", "file")
_SAFE = {
    kind: {"filtered": False, "severity": "safe"} for kind in ("hate", "self_harm", "sexual", "violence")
}


class FakeOpenAI(Responses, ChatFake):
    """Chat completions and the Responses API. Models other than `gpt-4…` reason."""

    model = "gpt-5.5"
    plain_model = "gpt-4o"

    def serve(self, seen):
        return self.dispatch(seen, seen.path.removeprefix("/v1"))

    def dispatch(self, seen, path):
        if seen.method == "POST" and not re.match(r"gpt-|o\d", str(seen.body.get("model"))):
            message = f"The model `{seen.body.get('model')}` does not exist or you do not have access to it."
            raise Refusal(message, 404, code="model_not_found")
        if path == "/chat/completions":
            return self.chat(seen.body)
        if path.startswith("/responses"):
            return self.responses(seen, path.split("/")[2:])
        if path == "/models":
            return {
                "object": "list",
                "data": [{"id": self.model, "object": "model", "created": 1, "owned_by": "x"}],
            }
        raise Refusal(f"Invalid URL ({seen.method} {seen.path})", 404)

    def thinks(self, body):
        return not body["model"].startswith("gpt-4")

    def validate(self, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        for name in body.keys() - CompletionCreateParamsStreaming.__annotations__.keys():
            raise Refusal(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
        if "max_tokens" in body and "max_completion_tokens" in body:
            raise Refusal(
                "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
            )
        if self.thinks(body):
            if "max_tokens" in body:
                raise unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
            if body.get("temperature") not in (None, 1):
                raise Refusal(
                    f"Unsupported value: 'temperature' does not support {body['temperature']} with this model. "
                    "Only the default (1) value is supported.",
                    param="temperature",
                    code="unsupported_value",
                )
            for name in (
                "logprobs",
                "top_logprobs",
                "top_p",
                "presence_penalty",
                "frequency_penalty",
                "stop",
            ):
                if body.get(name):
                    raise unsupported(name)
        elif "reasoning_effort" in body:
            raise Refusal("Unrecognized request argument supplied: reasoning_effort")
        for name in ("max_tokens", "max_completion_tokens"):
            if (body.get(name) or 0) > self.reply_limit:
                raise Refusal(
                    f"max_tokens is too large: {body[name]}. This model supports at most {self.reply_limit} "
                    f"completion tokens, whereas you provided {body[name]}.",
                    param="max_tokens",
                    code="invalid_value",
                )
        for name, needs in [
            ("top_logprobs", "logprobs"),
            ("tool_choice", "tools"),
            ("parallel_tool_calls", "tools"),
            ("metadata", "store"),
        ]:
            if body.get(name) is not None and not body.get(needs):
                raise Refusal(
                    f"The '{name}' parameter is only allowed when '{needs}' is enabled.", param=name
                )
        for at, message in enumerate(body["messages"]):
            for part in message["content"] if isinstance(message.get("content"), list) else ():
                if part["type"] not in _PARTS:
                    raise Refusal(f"Invalid value: '{part['type']}'.", param=f"messages[{at}].content")
        form = body.get("response_format") or {}
        if form.get("json_schema", {}).get("strict"):
            validate_schema(form["json_schema"]["schema"], "response_format")
        said = "".join(text_in(message.get("content")) for message in body["messages"])
        if form.get("type") == "json_object" and "json" not in said.lower():
            raise Refusal(
                "'messages' must contain the word 'json' in some form, to use 'response_format' of type "
                "'json_object'.",
                param="messages",
            )

    def head(self, body):
        return super().head(body) | {"model": f"{body['model']}-2026-04-23", "service_tier": "default"}

    def choice(self, body, reply):
        choice = super().choice(body, reply)
        choice["message"] |= {"refusal": None, "annotations": reply.annotations or []}
        if reply.ending == "refused":
            choice["message"] |= {"content": None, "refusal": reply.text}
        return choice

    def usage(self, prompt, written, thought):
        return super().usage(prompt, written, thought) | {
            "prompt_tokens_details": {"cached_tokens": prompt // 2, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": thought, "audio_tokens": 0},
        }

    def reply_headers(self):
        return super().reply_headers() | {"openai-processing-ms": 12, "x-ratelimit-remaining-requests": 499}


class FakeAzure(FakeOpenAI):
    """`root` is the endpoint of `AzureOpenAI`, and `url` the v1 API. A deployment is named after its model."""

    prefix = "/openai/v1"
    api_version = "2025-04-01-preview"

    def is_signed(self, seen):
        return seen.headers.get("api-key") == self.key or super().is_signed(seen)

    def serve(self, seen):
        found = re.fullmatch(r"/openai(/v1|/deployments/([^/]+))?(/.*)", seen.path)
        if not found or (found[1] != "/v1" and "api-version" not in seen.query):
            raise Refusal("Resource not found", 404, code="404")
        if found[2]:
            seen.body.setdefault("model", found[2])
        return self.dispatch(seen, found[3])

    def head(self, body):
        checked = [{"prompt_index": 0, "content_filter_results": _SAFE}]
        return super().head(body) | ({} if body.get("stream") else {"prompt_filter_results": checked})

    def choice(self, body, reply):
        if reply.ending == "length" and not reply.text:
            raise Refusal(
                "Could not finish the message because max_tokens or model output limit was reached. "
                "Please try again with higher max_tokens."
            )
        return super().choice(body, reply) | {"content_filter_results": _SAFE}

    def chunks(self, *args):
        checked = [{"prompt_index": 0, "content_filter_results": _SAFE}]
        yield {
            "id": "",
            "model": "",
            "object": "",
            "created": 0,
            "choices": [],
            "prompt_filter_results": checked,
        }
        yield from super().chunks(*args)

    def reply_headers(self):
        return super().reply_headers() | {
            "apim-request-id": self.new_id("apim-"),
            "x-ms-region": "Sweden Central",
        }
