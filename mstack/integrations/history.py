"""The turns behind a Responses request's `previous_response_id`, as the user saw them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass
from urllib.parse import quote

from mstack.episode import Message
from mstack.errors import InputError, ProviderError
from mstack.integrations import journal
from mstack.integrations.dialects import responses_request
from mstack.integrations.upstream import Upstream
from mstack.providers.replies import Json
from mstack.store.log import Log

_MOST_RESPONSES = 50  # that are fetched from the provider for one request


@dataclass(frozen=True)
class Link:
    """Ties a response's id to its row in the log. It holds no text, so erasure has nothing to do with it."""

    request: str
    owner: str | None
    has_instructions: bool  # which are the row's first message, and hold for that response alone
    is_at_provider: bool  # false if M-Stack made the response from a chat completion
    is_replaced: bool  # whether the provider has stored other words than the user saw
    version: int = 1


def remember(log: Log, id: str, link: Link) -> None:
    log.keep({f"response/{id}": asdict(link)})


def link_of(log: Log, id: str) -> Link | None:
    found = log.kept([f"response/{id}"])
    return Link(**found[f"response/{id}"]) if found else None


def logged_turns(log: Log, link: Link) -> list[Message] | None:
    """The conversation up to and with a response, or None if the log does not keep its text."""
    with suppress(InputError):  # a shadow decision is in the journal until it is in the log
        row = journal.read(log, link.request) or log.get(link.request)
        if messages := row["request"].get("messages"):
            calls = row["result"].get("tool_calls")
            reply = {"role": "assistant", "content": row["result"].get("text") or (None if calls else "")}
            return [*messages[link.has_instructions :], reply | ({"tool_calls": calls} if calls else {})]
    return None


async def stored_turns(upstream: Upstream, id: str | None) -> list[Message]:
    """The conversation up to and with a response, as the provider has stored it."""
    import openai

    items, seen, found = list[Json](), set[str](), {"include": ["file_search_call.results"]}
    try:
        for _ in range(_MOST_RESPONSES):
            if not id:
                break
            path = f"/responses/{quote(id, safe='')}"
            response, own, page = await upstream.get(path, **found), list[Json](), Json(has_more=True)
            while page.get("has_more"):
                after = {"after": own[-1]["id"]} if own else {}
                page = await upstream.get(f"{path}/input_items", order="asc", limit=100, **found, **after)
                own += page["data"]
            own += response["output"]
            if seen & (ids := {item["id"] for item in own}):  # a later response listed the whole chain
                break
            items, seen, id = own + items, seen | ids, response.get("previous_response_id")
    except openai.OpenAIError as error:
        status = getattr(error, "status_code", None)
        raise ProviderError(
            f"{upstream.route.model} did not give the earlier response.", status=status
        ) from None
    return responses_request.to_messages(items)


def corrected(body: Json, turns: list[Message] | None) -> Json:
    """The request, which begins by telling the model that the user did not see its last reply."""
    note = "The user did not see your last reply, which failed a check. Do not rely on it."
    shown = [{"role": "assistant", "content": turns[-1]["content"]}] if turns and turns[-1]["content"] else []
    told = {"role": "developer", "content": note + " They saw the next message instead." * bool(shown)}
    return body | {"input": [told, *shown, *responses_request.items_of(body)]}
