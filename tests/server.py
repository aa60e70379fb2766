"""An OpenAI-compatible server on loopback, whose replies and faults a test scripts."""

import json
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests import judges


@dataclass
class Raw:
    """A reply sent just as it is."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def prompt_of(request):
    return "\n".join(str(message.get("content")) for message in request["messages"])


def is_judge(request):
    return "Proposed answer:" in prompt_of(request) or judges.asks(request, "claims")


def is_revision(request):
    return "Part to replace:" in prompt_of(request)


def choice(text, finish="stop", logprob=None, **message):
    made = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    if logprob is not None:
        made["logprobs"] = {"content": [token(piece, logprob) for piece in re.findall(r"\s*\S+", text)]}
    return made


def token(text, logprob, top=None):
    others = [{"token": other, "logprob": p, "bytes": None} for other, p in (top or {text: logprob}).items()]
    return {"token": text, "logprob": logprob, "bytes": list(text.encode()), "top_logprobs": others}


class Server:
    """`reply(request)` gives one choice, as text or a dict. `fault(request)` may give a Raw in place of all."""

    def __init__(self):
        self.reply = lambda request: "Paris"
        self.judge = lambda request: "Yes"
        self.claims = judges.by_words  # the judge, where it is asked claim by claim
        self.fault = lambda request: None
        self.usage = lambda usage: usage
        self.most_choices = 1000
        self.delay = 0.0
        self.always_streams = False
        self.keeps_alive = False  # whether a connection stays open after a good reply, which is quicker
        self.connections = set()
        self.requests, self.headers, self.times = [], [], []
        self.billed = self.running = self.peak = 0
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)

    def says(self, *texts):
        """Give these samples in turn, and then the last for ever."""
        queue = list(texts)
        self.reply = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]

    def fails(self, *faults):
        queue = list(faults)
        self.fault = lambda request: queue.pop(0) if queue else None

    def hang(self, request=None):
        self.closing.wait(60)

    def samples_asked(self):
        return [request.get("n", 1) for request in self.requests if not is_judge(request)]

    def handle(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            self.times.append(time.monotonic())
            self.running += 1
            self.peak = max(self.peak, self.running)
        try:
            if fault := self.fault(request):
                return fault
            self.closing.wait(self.delay)
            return self._complete(request)
        finally:
            with self._lock:
                self.running -= 1

    def _complete(self, request):
        cap = request.get("max_tokens") or request.get("max_completion_tokens", 10**6)
        choices, words = [], 0
        for index in range(min(request.get("n", 1), self.most_choices)):
            judge = self.claims if judges.asks(request, "claims") else self.judge
            made = (judge if is_judge(request) else self.reply)(request)
            if isinstance(made, str):
                made = (
                    choice(made)
                    if len(made.split()) <= cap
                    else choice(" ".join(made.split()[:cap]), "length")
                )
            choices.append({**made, "index": index})
            words += len(str(made["message"]["content"]).split())
        prompt = len(prompt_of(request)) // 4 + 1
        usage = self.usage(
            {"prompt_tokens": prompt, "completion_tokens": words, "total_tokens": prompt + words}
        )
        with self._lock:
            self.billed += prompt + words
        head = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}
        if not (request.get("stream") or self.always_streams):
            return Raw(200, {**head, "object": "chat.completion", "choices": choices, "usage": usage})
        chunks = []
        for made in choices:
            pieces = re.findall(r"\s*\S+", made["message"]["content"] or "")
            deltas = [{"delta": {"content": piece}} for piece in pieces]
            for at, call in enumerate(made["message"].get("tool_calls", ())):
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                parts = [
                    call | {"function": {"name": name}},
                    *({"function": {"arguments": c}} for c in arguments),
                ]
                deltas += [{"delta": {"tool_calls": [part | {"index": at}]}} for part in parts]
            deltas.append({"delta": {}, "finish_reason": made["finish_reason"]})
            chunks += [{"choices": [{"index": made["index"], **delta}]} for delta in deltas]
        if request.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
        body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
        return Raw(200, body, {"Content-Type": "text/event-stream"})


class _Http(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client that gave up is expected
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        owner = self.server.owner
        if owner.keeps_alive:
            self.protocol_version = "HTTP/1.1"
            owner.connections.add(self.connection)
        try:
            super().handle()
        finally:
            owner.connections.discard(self.connection)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.owner.handle(request, {key.lower(): value for key, value in self.headers.items()})
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        if self.protocol_version == "HTTP/1.1" and (reply.status != 200 or reply.headers):
            self.send_header("Connection", "close")  # a scripted fault may leave the body unfinished
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
