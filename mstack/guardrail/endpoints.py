"""Which of the LiteLLM proxy's endpoints the guardrail checks, lets by, or refuses."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

from mstack.errors import ConfigError
from mstack.integrations.dialects import CHAT, MESSAGES, RESPONSES, Dialect

# Call types are listed without the "a" that LiteLLM puts before an async one.
_CHECKED = {"completion": CHAT, "responses": RESPONSES, "anthropic_messages": MESSAGES}
# No model writes an answer in these. Any other is refused, so one that LiteLLM adds later is too.
_NO_ANSWER = re.compile(
    r"embedding|moderation|rerank|search|ingest|ocr|speech|transcription|apply_guardrail"
    r"|image_(generation|edit)"
    r"|video_(generation|list|status|content|remix|edit|extension|(create|get)_character)"
    r"|vector_store_(file_)?(create|list|retrieve|update|delete|search|content)"
    r"|create_file|file_(content|retrieve|delete|list)"
    r"|(create|cancel|retrieve)_fine_tuning_job|list_fine_tuning_jobs"
    r"|(create|retrieve|delete)_container|(upload|retrieve|delete)_container_file"
    r"|list_container(s|_files)|retrieve_container_file_content"
    r"|(create|get|delete)_skill|list_skills|call_mcp_tool|list_mcp_tools"
    r"|(retrieve|cancel)_batch|list_batches|(delete|cancel)_(responses|interaction)|list_input_items"
)
# These make a model write, and LiteLLM calls no guardrail before them.
_UNHOOKED = ("/queue/chat/completions", "/rag/query", "/threads/{thread}/runs", "/live/sessions")
_UNHOOKED_SOCKETS = ("/responses", "/live/sessions", "/live/sessions/{session}/attach")

REFUSAL = (
    "This guardrail cannot check what this endpoint writes. POST to /chat/completions, /responses or "
    "/v1/messages, or have the proxy's operator list the endpoint in mstack_unchecked."
)


def dialect_of(call_type: object) -> Dialect | None:
    """Return the dialect of a call that the guardrail checks, or None for any other call."""
    name = str(getattr(call_type, "value", call_type))
    return _CHECKED.get(name) or _CHECKED.get(name.removeprefix("a"))


def writes_no_answer(call_type: object) -> bool:
    """Whether this kind of call is known to generate no answer."""
    name = str(getattr(call_type, "value", call_type))
    return bool(_NO_ANSWER.fullmatch(name) or _NO_ANSWER.fullmatch(name.removeprefix("a")))


class Unchecked:
    """The paths that the operator lets by unchecked. Each covers those under it, with or without `/v1`."""

    def __init__(self, paths: Sequence[str] | None) -> None:
        if not (isinstance(paths or [], list | tuple) and all(str(p).startswith("/") for p in paths or ())):
            raise ConfigError("mstack_unchecked must be a list of paths, such as [/milvus, /batches].")
        self._starts = tuple(map(_plain, paths or ()))

    def __contains__(self, path: str | None) -> bool:
        return bool(path) and _plain(str(path)).startswith(self._starts)


def _plain(path: str) -> str:
    return (path.rstrip("/") + "/").replace("/v1/", "/", path.startswith("/v1/"))


def close_unhooked(unchecked: Unchecked) -> None:
    """Put a refusal before each endpoint of the running proxy that would go round every guardrail."""
    if not (proxy := sys.modules.get("litellm.proxy.proxy_server")):
        return
    from starlette.responses import JSONResponse
    from starlette.routing import Route, WebSocketRoute

    async def refuse(_: Any) -> JSONResponse:
        return JSONResponse(CHAT.error(400, REFUSAL, None), 400)

    async def hang_up(socket: Any) -> None:
        await socket.close(1008)

    def spellings(*paths: str) -> list[str]:  # LiteLLM also serves each under /v1 or /openai/v1
        return [start + path for path in paths if path not in unchecked for start in ("", "/{version:path}")]

    proxy.app.router.routes[:0] = [
        *(Route(path, refuse, methods=["POST"], include_in_schema=False) for path in spellings(*_UNHOOKED)),
        *(WebSocketRoute(path, hang_up) for path in spellings(*_UNHOOKED_SOCKETS)),
    ]
