"""The time that M-Stack adds beyond a slow judge's: python -m benchmarks.local.latency

The route has the default settings, so the local checks are on. The assistant set's replies go through `wrap`
and `answer`, one at a time. A provider on loopback gives the reply at once, and the judge's recorded verdict
after a wait. This file imports nothing else from the checkout, so it also runs as a script on older code.
"""

import argparse
import gzip
import hashlib
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai

import mstack

BENCHMARKS = Path(__file__).parent.parent
WAYS = ("wrap", "answer")


def assistant_rows() -> list[dict]:
    return list(map(json.loads, (BENCHMARKS / "replies" / "assistant.jsonl").read_text("utf-8").splitlines()))


def turns_of(row: dict) -> list[dict]:
    return [{"role": "user", "content": row["query"]}] if isinstance(row["query"], str) else row["query"]


def messages_of(row: dict) -> list[dict]:
    """A chat program's messages, with the documents in its system prompt."""
    system = "You are a friendly help desk. Answer from these documents.\n\n" + "\n\n".join(row["context"])
    return [{"role": "system", "content": system}, *turns_of(row)]


def completion(text: str, asked: dict) -> dict:
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    choices = [choice | {"index": i} for i in range(asked.get("n", 1))]
    read = sum(len(message["content"]) for message in asked["messages"]) // 4
    usage = {"prompt_tokens": read, "completion_tokens": len(choices) * len(text) // 4}
    return {
        "id": "1",
        "object": "chat.completion",
        "model": asked["model"],
        "choices": choices,
        "usage": usage,
    }


class Provider(ThreadingHTTPServer):
    """Writes the reply of `row`, and judges it from the recording after `judge_s` seconds.

    Older code asks the judge in words that the recording lacks. It gets the row's label as a yes or no.
    """

    def __init__(self, way: str, judge_s: float) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        lines = gzip.decompress((BENCHMARKS / "recordings" / "replies" / f"{way}.jsonl.gz").read_bytes())
        self._recorded = {one["key"]: one["text"] for one in map(json.loads, lines.splitlines())}
        self._judge_s, self.url = judge_s, f"http://127.0.0.1:{self.server_port}/v1"
        self.row: dict = {}
        self.calls: list[tuple[dict, str]] = []  # each request's body, with the text of its reply
        self.waited = 0.0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def route(self) -> dict:
        writer, judge = ({"model": f"openai/{name}", "base_url": self.url} for name in ("writer", "judge"))
        return writer | {"judge": judge}

    def text_for(self, asked: dict) -> str:
        prompt = json.dumps([asked["messages"], asked.get("response_format")], sort_keys=True)
        text = self.row["response"]
        if asked["model"] == "judge":
            began, text = time.perf_counter(), "Yes" if self.row["ok"] else "No"
            time.sleep(self._judge_s)
            self.waited += time.perf_counter() - began
        text = self._recorded.get(hashlib.sha256(prompt.encode()).hexdigest()[:16], text)
        self.calls.append((asked, text))
        return text

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Provider

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(completion(self.server.text_for(asked), asked)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def asking(stack: mstack.Stack, url: str, way: str) -> Callable[[dict], mstack.Result]:
    """A function that puts a row's question through `wrap` or `answer`."""
    if way == "answer":
        return lambda row: stack.answer(turns_of(row), context=row["context"])
    client = stack.wrap(openai.OpenAI(base_url=url, api_key="none", max_retries=0))
    return lambda row: client.chat.completions.create(model="writer", messages=messages_of(row)).mstack


def added(way: str, count: int = 40, judge_s: float = 2.0) -> dict[str, float]:
    """The seconds that `count` requests took beyond the judge's, and the judge's calls for each.

    The rows are the set's first, in order. About ten in a row share their documents, and the first of those
    pays for reading them. One more goes first and is not counted, as it opens the log.
    """
    first, *rows = assistant_rows()
    seconds, judged = [], 0
    with Provider(way, judge_s) as provider, tempfile.TemporaryDirectory() as home:
        ask = asking(mstack.Stack({"defaults": provider.route()}, home=home), provider.url, way)
        provider.row = first
        ask(first)
        chosen = rows[:count]
        for row in chosen:
            provider.row, provider.calls, provider.waited, began = row, [], 0.0, time.perf_counter()
            ask(row)
            seconds.append(time.perf_counter() - began - provider.waited)
            judged += sum(asked["model"] == "judge" for asked, _ in provider.calls)
    return {
        "median_s": statistics.median(seconds),
        "p90_s": statistics.quantiles(seconds, n=10, method="inclusive")[-1],
        "most_s": max(seconds),
        "judge_calls": judged / len(chosen),
    }


def measure(count: int = 40, judge_s: float = 2.0) -> dict[str, dict[str, float]]:
    """The figures of `added` for each way."""
    return {way: added(way, count, judge_s) for way in WAYS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=40, help="requests for each way, from 2 to 159")
    parser.add_argument("--judge-s", type=float, default=2.0, help="the seconds that the judge takes")
    args = parser.parse_args()
    print(json.dumps(measure(args.count, args.judge_s)))


if __name__ == "__main__":
    main()
