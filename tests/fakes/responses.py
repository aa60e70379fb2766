"""OpenAI's Responses API: stored responses, function tools, file search and streams."""
# ruff: noqa: SIM905

import json

from tests.fakes.base import Refusal, Stream, text_in

_ECHOED = (
    "instructions max_output_tokens previous_response_id reasoning safety_identifier prompt_cache_key user"
).split()
_DEFAULTS = {
    "metadata": {},
    "parallel_tool_calls": True,
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
    "truncation": "disabled",
}
_INCOMPLETE = {"length": "max_output_tokens", "filtered": "content_filter"}


def unsupported(name, hint=""):
    message = f"Unsupported parameter: '{name}' is not supported with this model.{hint}"
    return Refusal(message, param=name, code="unsupported_parameter")


def validate_schema(schema, param):
    """In strict mode, every object is closed and requires all of its properties."""
    if isinstance(schema, dict) and schema.get("type") == "object":
        is_whole = set(schema.get("required", ())) == set(schema.get("properties", ()))
        if schema.get("additionalProperties") is not False or not is_whole:
            raise Refusal(
                f"Invalid schema for {param}: it must be closed, and require every key.", param=param
            )
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        validate_schema(part, param)


class Responses:
    """`files` holds what the file_search tool finds, as {a file's name: its text}."""

    def __init__(self):
        super().__init__()
        self.files = {}
        self.stored = {}  # by id: the response, and all the items that led to it

    def responses(self, seen, path):
        if not path:
            return self._create(seen.body)
        if path[0] not in self.stored:
            raise Refusal(f"Response with id '{path[0]}' not found.", 404)
        response, items = self.stored[path[0]]
        include = seen.query.get("include[]", []) + seen.query.get("include", [])
        if seen.method == "DELETE":
            del self.stored[path[0]]
            return {"id": path[0], "object": "response.deleted", "deleted": True}
        if path[1:] != ["input_items"]:
            return response | {"output": _shown(response["output"], include)}
        query = {name: values[0] for name, values in seen.query.items()}
        items = _shown(items if query.get("order") == "asc" else items[::-1], include)
        start = [item["id"] for item in items].index(query["after"]) + 1 if "after" in query else 0
        page = items[start : start + int(query.get("limit", 20))]
        ends = {"first_id": page[0]["id"], "last_id": page[-1]["id"]} if page else {}
        return {"object": "list", "data": page, "has_more": start + len(page) < len(items)} | ends

    def _validate_response(self, body):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        for name in body.keys() - ResponseCreateParamsStreaming.__annotations__.keys():
            raise Refusal(f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
        if not body.get("input") and not body.get("previous_response_id"):
            raise Refusal("Missing required parameter: 'input'.", param="input")
        if self.thinks(body):
            for name in ("temperature", "top_p", "top_logprobs"):
                if body.get(name) not in (None, 1):
                    raise unsupported(name)
            if "message.output_text.logprobs" in (body.get("include") or ()):
                raise Refusal("logprobs are not supported with reasoning models.", param="include")
        elif (body.get("reasoning") or {}).get("effort"):
            raise unsupported("reasoning.effort")
        if body.get("max_output_tokens") is not None and body["max_output_tokens"] < 16:
            raise Refusal(
                "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.",
                param="max_output_tokens",
            )
        for name in (body.get("stream_options") or {}).keys() - {"include_obfuscation"}:
            raise Refusal(f"Unknown parameter: 'stream_options.{name}'.", param=f"stream_options.{name}")
        for at, tool in enumerate(body.get("tools") or ()):
            needs = {"function": "name", "file_search": "vector_store_ids"}.get(tool["type"])
            if needs and needs not in tool:
                raise Refusal(
                    f"Missing required parameter: 'tools[{at}].{needs}'.", param=f"tools[{at}].{needs}"
                )
        form = (body.get("text") or {}).get("format") or {}
        if form.get("type") == "json_schema" and "name" not in form:
            raise Refusal("Missing required parameter: 'text.format.name'.", param="text.format.name")
        if form.get("strict"):
            validate_schema(form["schema"], "text.format.schema")

    def _items(self, body):
        """The earlier responses' items and this request's. Earlier instructions are not carried over."""
        items, given = [], body.get("input") or []
        if previous := body.get("previous_response_id"):
            if previous not in self.stored:
                message = f"Previous response with id '{previous}' not found."
                raise Refusal(message, param="previous_response_id", code="previous_response_not_found")
            items = self.stored[previous][1] + self.stored[previous][0]["output"]
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            item = {"type": "message", "id": self.new_id("item_")} | item
            if item["type"] == "message":
                if item.get("role") not in ("user", "assistant", "system", "developer"):
                    raise Refusal(f"Invalid value: '{item.get('role')}'.", param="input")
                for name in item.keys() - {"type", "id", "role", "content", "status", "phase"}:
                    raise Refusal(f"Unknown parameter: 'input[0].{name}'.", param="input")
                side = "output" if item["role"] == "assistant" else "input"
                if isinstance(item["content"], str):
                    item["content"] = [{"type": f"{side}_text", "text": item["content"]}]
                for part in item["content"]:
                    if not part["type"].startswith((side, "refusal")):
                        raise Refusal(f"Invalid value: '{part['type']}'.", param="input")
            items.append(item)
        called = {item["call_id"] for item in items if item["type"] == "function_call"}
        answered = {item["call_id"] for item in items if item["type"] == "function_call_output"}
        for id in answered - called:
            raise Refusal(f"No tool call found for function call output with call_id {id}.", param="input")
        for id in called - answered:
            raise Refusal(f"No tool output found for function call {id}.", param="input")
        return items

    def _create(self, body):
        self._validate_response(body)
        items = self._items(body)
        messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        for item in items:
            if item["type"] == "message":
                messages.append({"role": item["role"], "content": text_in(item["content"])})
            elif item["type"] == "function_call_output":
                messages.append({"role": "tool", "content": text_in(item["output"])})
        prompt = self.read(messages)
        reply = self.write(body, messages, body.get("max_output_tokens"), self.thinks(body))
        reason = _INCOMPLETE.get(reply.ending)
        response = {
            "id": self.new_id("resp_"),
            "object": "response",
            "created_at": 1_790_000_000,
            "model": f"{body['model']}-2026-04-23",
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "service_tier": "default",
            **{name: body.get(name) for name in _ECHOED},
            **{
                name: default if body.get(name) is None else body[name] for name, default in _DEFAULTS.items()
            },
            "output": list(self._output(body, reply)),
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": prompt // 2, "cache_write_tokens": 0},
                "output_tokens": reply.tokens,
                "output_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
                "total_tokens": prompt + reply.tokens,
            },
        }
        if response["store"]:
            self.stored[response["id"]] = response, items
        response = response | {"output": _shown(response["output"], body.get("include") or ())}
        return (
            Stream(_numbered(self._events(response, reply)), named=True) if body.get("stream") else response
        )

    def _output(self, body, reply):
        if self.thinks(body):
            summary = [{"type": "summary_text", "text": reply.thinking}]
            wanted = (body.get("reasoning") or {}).get("summary")
            item = {"type": "reasoning", "id": self.new_id("rs_"), "summary": summary if wanted else []}
            yield item | {"encrypted_content": "gAAAA-sealed"}
        notes = []
        if any(tool["type"] == "file_search" for tool in body.get("tools") or ()) and not reply.calls:
            files = [{"file_id": f"file-{at}", "filename": name} for at, name in enumerate(self.files)]
            results = [f | {"text": self.files[f["filename"]], "score": 0.9, "attributes": {}} for f in files]
            item = {"type": "file_search_call", "id": self.new_id("fs_"), "status": "completed"}
            yield item | {"queries": ["the question"], "results": results}
            notes = [f | {"type": "file_citation", "index": len(reply.text)} for f in files[:1]]
        if reply.text:
            notes = notes if reply.annotations is None else reply.annotations
            part = {"type": "output_text", "text": reply.text, "annotations": notes, "logprobs": []}
            part = {"type": "refusal", "refusal": reply.text} if reply.ending == "refused" else part
            status = "incomplete" if reply.ending in _INCOMPLETE else "completed"
            item = {"type": "message", "id": self.new_id("msg_"), "role": "assistant"}
            yield item | {"status": status, "content": [part]}
        for name, arguments in reply.calls:
            item = {"type": "function_call", "id": self.new_id("fc_"), "call_id": self.new_id("call_")}
            yield item | {"name": name, "arguments": json.dumps(arguments), "status": "completed"}

    def _events(self, response, reply):
        begun = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield "created", {"response": begun}
        yield "in_progress", {"response": begun}
        for index, item in enumerate(response["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            blank = {"content": [], "arguments": "", "results": None, "status": "in_progress"}
            opened = item | {name: value for name, value in blank.items() if name in item}
            yield "output_item.added", {"output_index": index, "item": opened}
            if item["type"] == "file_search_call":
                yield from (
                    (f"file_search_call.{step}", at) for step in ("in_progress", "searching", "completed")
                )
            elif item["type"] == "function_call":
                for half in item["arguments"][:5], item["arguments"][5:]:
                    yield "function_call_arguments.delta", at | {"delta": half}
                yield "function_call_arguments.done", at | {"arguments": item["arguments"]}
            elif item["type"] == "message":
                yield from self._text_events(at | {"content_index": 0}, item["content"][0], reply)
            yield "output_item.done", {"output_index": index, "item": item}
        yield response["status"], {"response": response}

    def _text_events(self, at, part, reply):
        kind, field = part["type"], "text" if "text" in part else "refusal"
        more = {"logprobs": []} if field == "text" else {}
        yield "content_part.added", at | {"part": part | {field: ""} | (more and {"annotations": []})}
        for piece in reply.deltas():
            yield f"{kind}.delta", at | {"delta": piece} | more
            yield float(self.word_delay)
        for number, note in enumerate(part.get("annotations", ())):
            yield "output_text.annotation.added", at | {"annotation_index": number, "annotation": note}
        yield f"{kind}.done", at | {field: part[field]} | more
        yield "content_part.done", at | {"part": part}


def _numbered(events):
    number = 0
    for event in events:
        if not isinstance(event, float):
            event, number = (
                {"type": f"response.{event[0]}", "sequence_number": number, **event[1]},
                number + 1,
            )
        yield event


def _shown(items, include):
    """The items without what a caller gets only by naming it in `include`."""
    hidden = {"file_search_call": "results", "reasoning": "encrypted_content"}
    return [
        item | {field: None}
        if (field := hidden.get(item["type"])) and f"{item['type']}.{field}" not in include
        else item
        for item in items
    ]
