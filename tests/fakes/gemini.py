"""Gemini: its OpenAI-compatible endpoint, and `generateContent` as LiteLLM calls it."""
# ruff: noqa: SIM905

import json
import re

from tests.fakes.base import Refusal, Stream, text_in
from tests.fakes.chat import ChatFake

_CHAT = set(
    "model messages n temperature top_p max_tokens max_completion_tokens stop stream stream_options tools "
    "tool_choice parallel_tool_calls response_format reasoning_effort presence_penalty user service_tier "
    "modalities extra_body".split()
)
_NATIVE = set(
    "contents systemInstruction generationConfig tools toolConfig safetySettings cachedContent".split()
)
_CONFIG = set(
    "temperature topP topK candidateCount maxOutputTokens stopSequences seed responseMimeType responseSchema "
    "responseJsonSchema responseLogprobs logprobs thinkingConfig responseModalities presencePenalty "
    "frequencyPenalty".split()
)
_STATUS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_FINISH = {"stop": "STOP", "length": "MAX_TOKENS", "filtered": "SAFETY", "refused": "STOP"}
_SIGNATURE = "c2lnbmVk"


def _known(data, names):
    """The fields in camel case, as Google reads either spelling."""
    camel = {name: re.sub(r"_(\w)", lambda m: m[1].upper(), name) for name in data}
    if unknown := [name for name in data if name not in names and camel[name] not in names]:
        lines = (
            f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown
        )
        raise Refusal("\n".join(lines))
    return {camel[name]: value for name, value in data.items()}


class FakeGemini(ChatFake):
    """`url` is the compatible endpoint, and `native_url` is LiteLLM's `api_base`.

    `limit` counts as a quota per minute, unless `quota` names another.
    """

    model = "gemini-3.5-flash"
    prefix = "/v1beta/openai"
    window = 1_048_576
    reply_limit = 65_536
    quota = "GenerateRequestsPerMinutePerProjectPerModel"

    @property
    def native_url(self):
        return f"{self.root}/v1beta"

    def is_signed(self, seen):
        return self.key in (
            seen.headers.get("x-goog-api-key"),
            *seen.query.get("key", ()),
        ) or super().is_signed(seen)

    def reply_headers(self):
        return {"server-timing": "gfet4t7; dur=12"}

    def serve(self, seen):
        if seen.path == f"{self.prefix}/chat/completions":
            return self.chat(seen.body)
        if found := re.fullmatch(
            r"/v1beta/models/(gemini[^:]+):(generateContent|streamGenerateContent)", seen.path
        ):
            return self._generate(seen.body, found[1], found[2].startswith("stream"))
        raise Refusal(f"{seen.path} is not found for API version v1beta.", 404)

    def thinks(self, body):
        return True

    def validate(self, body):
        _known(body, _CHAT)
        if (body.get("n") or 1) > 1:
            raise Refusal("Multiple candidates is not enabled for this model")
        for message in body["messages"]:
            if message.get("tool_calls") and "extra_content" not in message["tool_calls"][0]:
                raise Refusal("Function call is missing a thought_signature in functionCall parts.")

    def choice(self, body, reply):
        choice = super().choice(body, reply)
        for call in choice["message"].get("tool_calls", ())[:1]:
            call["extra_content"] = {"google": {"thought_signature": _SIGNATURE}}
        return choice

    def usage(self, prompt, written, thought):  # thinking shows only in the total
        return super().usage(prompt, written, thought) | {"completion_tokens": written - thought}

    def _generate(self, body, model, streams):
        fields = _known(body, _NATIVE)
        config = _known(fields.get("generationConfig") or {}, _CONFIG)
        if config.get("candidateCount", 1) > 1:
            raise Refusal("Multiple candidates is not enabled for this model")
        if config.get("responseLogprobs") or config.get("logprobs"):
            raise Refusal("Logprobs is not enabled for this model")
        system = fields.get("systemInstruction")
        messages = [{"role": "system", "content": text_in(system["parts"])}] if system else []
        for turn in fields["contents"]:
            results = [p.get("functionResponse") or p.get("function_response") for p in turn["parts"]]
            messages += [{"role": "tool", "content": json.dumps(r["response"])} for r in results if r]
            if text := text_in(turn["parts"]):
                messages.append(
                    {"role": "assistant" if turn.get("role") == "model" else "user", "content": text}
                )
        prompt = self.read(messages)
        reply = self.write(body, messages, config.get("maxOutputTokens"), True)
        calls = [
            {"functionCall": {"name": n, "args": a}, "thoughtSignature": _SIGNATURE} for n, a in reply.calls
        ]
        head = {"modelVersion": model, "responseId": self.new_id("gem-")}
        usage = {
            "promptTokenCount": prompt,
            "candidatesTokenCount": reply.tokens - reply.thinking_tokens,
            "thoughtsTokenCount": reply.thinking_tokens,
            "totalTokenCount": prompt + reply.tokens,
        }

        def made(parts, is_last):
            candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
            candidate |= {"finishReason": _FINISH[reply.ending]} if is_last else {}
            return head | {"candidates": [candidate]} | ({"usageMetadata": usage} if is_last else {})

        if not streams:
            return made([{"text": reply.text}] * bool(reply.text) + calls, True)
        words = [(made([{"text": piece}], False), float(self.word_delay)) for piece in reply.deltas()]
        return Stream([*(event for pair in words for event in pair), made(calls or [{"text": ""}], True)])

    def error_body(self, refusal, seen):
        error = {"code": refusal.status, "message": refusal.message, "status": _STATUS[refusal.status]}
        if refusal.status == 429:
            kind = "type.googleapis.com/google.rpc."
            error["details"] = [
                {"@type": f"{kind}QuotaFailure", "violations": [{"quotaId": self.quota}]},
                {"@type": f"{kind}RetryInfo", "retryDelay": f"{int(refusal.code)}s"},
            ]
        return [{"error": error}] if seen.path.startswith(self.prefix) else {"error": error}

    def too_long(self, tokens):
        return Refusal(
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({self.window})."
        )

    def too_fast(self, wait):  # the wait is in the body, and in no header
        return Refusal(
            "You exceeded your current quota, please check your plan and billing details. For more information "
            "on this error, head to: https://ai.google.dev/gemini-api/docs/rate-limits.\n* Quota exceeded for "
            f"metric: generativelanguage.googleapis.com/generate_content_requests, limit: {self.limit[0]}\n"
            f"Please retry in {wait:.6f}s.",
            429,
            code=wait,
        )
