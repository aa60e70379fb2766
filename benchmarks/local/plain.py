"""The two other servers of the throughput benchmark: a provider, and a plain proxy in front of it.

    python -m benchmarks.local.plain provider CASES PORT
    python -m benchmarks.local.plain proxy|raw_proxy CASES PORT PROVIDER_URL

CASES is the file that `throughput` writes. Each request has a word of its own, which names its case.
"""

import functools
import json
import re
import sys
from pathlib import Path

_DIGITS, _LETTERS = "0123456789", "bdfgklmnpr"
_WORD = re.compile(rf"\bzq([{_LETTERS}]+)\b")


def marked(text: str, number: int) -> str:
    """The text with the request's own word at the end of each sentence, so that no cache has seen it."""
    word = "zq" + str(number).translate(str.maketrans(_DIGITS, _LETTERS))
    return re.sub(r"(?<=[a-z])(?=[.!?](?:\s|$))", f" {word}", text) if text else word


def number_in(body: dict) -> int:
    word = _WORD.search(body["messages"][-1]["content"])[1]
    return int(word.translate(str.maketrans(_LETTERS, _DIGITS)))


def provide(cases: list[dict], port: int) -> None:
    """Give each case's reply and its recorded verdict at once."""
    from aiohttp import web

    from benchmarks.local.latency import completion

    async def complete(request: web.Request) -> web.Response:
        asked = await request.json()
        case = cases[(number := number_in(asked)) % len(cases)]
        text = case["verdict"] if asked["model"] == "judge" else marked(case["reply"], number)
        return web.json_response(completion(text, asked))

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete)])
    web.run_app(app, host="127.0.0.1", port=port, print=None, backlog=2048, access_log=None)


def proxy(cases: list[dict], port: int, url: str, is_raw: bool = False) -> None:
    """Make M-Stack's two calls with its framework and SDK, and check and log nothing.

    The judge's prompt is ready-made. With `is_raw` it uses only the SDK's HTTP client, as M-Stack does.
    """
    import openai
    import uvicorn
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    app, client = FastAPI(), openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, timeout=None)
    http = openai.DefaultAsyncHttpxClient(timeout=None)

    async def call(body: dict) -> dict:
        if is_raw:
            return (await http.post(f"{url}/chat/completions", json=body)).json()
        return (await client.chat.completions.create(**body)).to_dict()

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> JSONResponse:
        body = await request.json()
        reply = await call(body)
        asked = cases[(number := number_in(body)) % len(cases)]["judged"]
        told, brief = asked["messages"]
        brief = brief | {"content": f"{marked('', number)}\n{brief['content']}"}
        verdict = (await call(asked | {"messages": [told, brief]}))["choices"][0]["message"]["content"]
        action = "emit" if json.loads(verdict)["p_right"] >= 0.5 else "abstain"
        return JSONResponse(reply | {"mstack": {"action": action}})

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", backlog=2048)


if __name__ == "__main__":
    role, path, port, *rest = sys.argv[1:]
    roles = {"provider": provide, "proxy": proxy, "raw_proxy": functools.partial(proxy, is_raw=True)}
    roles[role](json.loads(Path(path).read_text()), int(port), *rest)
