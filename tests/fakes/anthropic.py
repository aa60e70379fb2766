"""Anthropic's Messages API. The fields that it accepts are those of the installed SDK."""
# ruff: noqa: SIM905

import json

from tests.fakes.base import Fake, Refusal, Stream, text_in

_SAMPLING = {"temperature", "top_p", "top_k"}  # which only older models take
_BLOCKS = "text image document search_result thinking redacted_thinking tool_use tool_result".split()
_STOP = {"stop": "end_turn", "length": "max_tokens", "filtered": "refusal", "refused": "refusal"}
_KINDS = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}
_SIGNATURE = "c2lnbmVk"


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _no_extras(data, names, where=""):
    for name in data.keys() - set(names):
        raise Refusal(f"{where}{name}: Extra inputs are not permitted")


def _shown(block):
    """The text that the model reads in a block."""
    if block["type"] == "document":
        source = block["source"]
        return (source["data"] if source["type"] == "text" else text_in(source.get("content"))) + "\n"
    if block["type"] in ("tool_result", "search_result"):
        return "".join(map(_shown, _blocks(block.get("content"))))
    return block.get("text", "")


class FakeAnthropic(Fake):
    """`url` is the SDK's `base_url`. It thinks if the request has `thinking`, and cites documents that allow it."""

    model = "claude-sonnet-5-5"
    older_model = "claude-haiku-4-5"  # takes a temperature
    prefix = ""
    id_header = "request-id"
    window = 1_000_000

    def is_signed(self, seen):
        return seen.headers.get("x-api-key") == self.key or super().is_signed(seen)

    def reply_headers(self):
        return super().reply_headers() | {"anthropic-ratelimit-requests-remaining": 49}

    def serve(self, seen):
        if seen.path not in ("/v1/messages", "/v1/messages/count_tokens"):
            raise Refusal("Not found", 404)
        if "anthropic-version" not in seen.headers:
            raise Refusal("anthropic-version: header is required")
        body = seen.body
        messages = [{"role": "system", "content": text_in(body["system"])}] if body.get("system") else []
        for turn in body.get("messages", ()):
            blocks = _blocks(turn.get("content"))
            role = "tool" if any(block["type"] == "tool_result" for block in blocks) else turn["role"]
            messages.append({"role": role, "content": "".join(map(_shown, blocks))})
        if seen.path.endswith("count_tokens"):
            return {"input_tokens": self.read(messages)}
        self._validate(body)
        self._validate_turns(body)
        prompt = self.read(messages)
        reply = self.write(body, messages, body["max_tokens"], _thinks(body))
        message = {
            "id": self.new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": list(self._content(body, reply)),
            "stop_reason": "tool_use" if reply.calls else _STOP[reply.ending],
            "stop_sequence": None,
            "usage": {  # cached tokens are not among the input tokens
                "input_tokens": prompt - prompt // 2,
                "cache_read_input_tokens": prompt // 2,
                "cache_creation_input_tokens": 0,
                "output_tokens": reply.tokens,
                "service_tier": "standard",
            },
        }
        return Stream(self._events(message, reply), named=True) if body.get("stream") else message

    def _validate(self, body):
        from anthropic.types import OutputConfigParam, ToolParam
        from anthropic.types.message_create_params import MessageCreateParamsStreaming

        _no_extras(body, {*MessageCreateParamsStreaming.__annotations__, *_SAMPLING, "output_format"})
        _no_extras(body.get("metadata") or {}, ["user_id"], "metadata.")
        _no_extras(body.get("output_config") or {}, OutputConfigParam.__annotations__, "output_config.")
        for name in {"model", "max_tokens", "messages"} - body.keys():
            raise Refusal(f"{name}: Field required")
        if not body["model"].startswith("claude-"):
            raise Refusal(f"model: {body['model']}", 404)
        for name in _SAMPLING & body.keys():
            if body["model"] != self.older_model and body[name] != 1:
                raise Refusal(f"`{name}` is deprecated for this model.")
        if _thinks(body) and body.get("temperature", 1) != 1:
            raise Refusal("`temperature` may only be set to 1 when thinking is enabled.")
        if body["max_tokens"] > self.reply_limit:
            raise Refusal(
                f"max_tokens: {body['max_tokens']} > {self.reply_limit}, which is the maximum allowed number of "
                f"output tokens for {body['model']}"
            )
        if body["max_tokens"] <= (body.get("thinking") or {}).get("budget_tokens", 0):
            raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`.")
        for at, tool in enumerate(body.get("tools") or ()):
            if tool.get("type") in (None, "custom", "function"):
                _no_extras(tool, ToolParam.__annotations__, f"tools.{at}.custom.")

    def _validate_turns(self, body):
        waiting = set()
        for at, turn in enumerate(body["messages"]):
            _no_extras(turn, ["role", "content"], f"messages.{at}.")
            if turn["role"] not in ("user", "assistant"):
                raise Refusal(f'messages: Unexpected role "{turn["role"]}".')
            blocks = _blocks(turn["content"])
            for block in blocks:
                if block["type"] not in _BLOCKS:
                    raise Refusal(
                        f"messages.{at}.content: Input tag '{block['type']}' does not match any tag"
                    )
                if block["type"] == "text" and not block["text"]:
                    raise Refusal("messages: text content blocks must be non-empty")
                if block["type"] == "thinking" and block.get("signature") != _SIGNATURE:
                    raise Refusal(f"messages.{at}.content.0: Invalid `signature` in `thinking` block")
            if waiting != {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}:
                raise Refusal(
                    f"messages.{at}: each `tool_use` block needs a `tool_result` block just after it"
                )
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            is_open = waiting and at == len(body["messages"]) - 2
            if (
                is_open
                and (body.get("thinking") or {}).get("type") == "enabled"
                and "thinking" not in blocks[0]["type"]
            ):
                raise Refusal(f"messages.{at}.content.0.type: Expected `thinking` or `redacted_thinking`")

    def _content(self, body, reply):
        if _thinks(body):
            yield {"type": "thinking", "thinking": reply.thinking, "signature": _SIGNATURE}
        if reply.text:
            citations = reply.annotations or list(_citations(body))[:1]
            yield {"type": "text", "text": reply.text} | ({"citations": citations} if citations else {})
        for name, arguments in reply.calls:
            yield {"type": "tool_use", "id": self.new_id("toolu_"), "name": name, "input": arguments}

    def _events(self, message, reply):
        begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | begun}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            blank = {"text": "", "citations": [], "thinking": "", "signature": "", "input": {}}
            opened = block | {name: value for name, value in blank.items() if name in block}
            yield {"type": "content_block_start", "index": index, "content_block": opened}
            deltas = [("citations", "citation", one) for one in block.get("citations", ())]
            deltas += [(name, name, block[name]) for name in ("thinking", "signature") if name in block]
            deltas += [("text", "text", piece) for piece in reply.deltas() if "text" in block]
            if "input" in block:
                given = json.dumps(block["input"])
                deltas += [("input_json", "partial_json", half) for half in (given[:5], given[5:])]
            for kind, name, value in deltas:
                yield {
                    "type": "content_block_delta",
                    "index": index,
                    "delta": {"type": f"{kind}_delta", name: value},
                }
                yield float(self.word_delay * (kind == "text"))
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.tokens}}
        yield {"type": "message_stop"}

    def error_body(self, refusal, seen):
        kind = _KINDS.get(refusal.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": refusal.message}}

    def too_long(self, tokens):
        return Refusal(f"prompt is too long: {tokens} tokens > {self.window} maximum")

    def too_fast(self, wait):
        message = "This request would exceed your organization's rate limit of requests per minute."
        return Refusal(message, 429, headers={"retry-after": int(wait) + 1})


def _thinks(body):
    return (body.get("thinking") or {}).get("type", "disabled") != "disabled"


def _citations(body):
    """The first sentence of each text document that has citations turned on."""
    blocks = (block for turn in body["messages"] for block in _blocks(turn["content"]))
    for index, document in enumerate(block for block in blocks if block["type"] == "document"):
        if (document.get("citations") or {}).get("enabled") and document["source"]["type"] == "text":
            cited = "".join(document["source"]["data"].partition(".")[:2])
            place = {"document_index": index, "start_char_index": 0, "end_char_index": len(cited)}
            yield {
                "type": "char_location",
                "cited_text": cited,
                "document_title": document.get("title"),
            } | place
