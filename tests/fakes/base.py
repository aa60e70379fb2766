"""What the fakes share: the HTTP server, the record of requests, the script and the rate limit."""

import itertools
import json
import re
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests import judges
from tests.server import Raw, is_judge

KEY = "sk-fake-0123456789abcdefghij"


@dataclass
class Reply:
    """What the model writes, in no provider's shape. A script may give a plain string instead."""

    text: str = ""
    calls: list = field(default_factory=list)  # of (a function's name, its arguments as a dict)
    thinking: str = "Let me think."  # shown only where the provider shows it
    thinking_tokens: int | None = None  # by default, the fake's own
    annotations: list | None = None  # in the provider's shape; at Anthropic, the citations
    ending: str = "stop"  # or "length", "filtered" or "refused"
    pieces: list | None = None  # the text's deltas in a stream; by default, its words

    def deltas(self):
        return self.pieces or re.findall(r"\s*\S+|\s+", self.text)

    @property
    def tokens(self):
        return len(self.text.split()) + 8 * len(self.calls) + self.thinking_tokens


@dataclass
class Stream:
    """Server-sent events. Each is a dict or a string, and a float is a pause in seconds."""

    events: Iterable
    named: bool = False  # whether each has an `event:` line with its type
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    """One HTTP request, and the status of its reply."""

    method: str
    path: str
    query: dict
    headers: dict
    body: dict
    time: float
    status: int | None = None
    sent: list = field(default_factory=list)  # the reply's body, or each event that has been sent so far
    hung_up: bool = False  # whether the client left before the stream's end


class Refusal(Exception):
    """An error that the service gives, before it is put in that service's shape."""

    def __init__(self, message, status=400, param=None, code=None, headers=None):
        self.message, self.status, self.param, self.code = message, status, param, code
        self.headers = headers or {}


def text_in(content):
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return content or ""


class Fake:
    """A provider's server. `reply`, `claims` and `judge` are scripts, as in tests/server.py.

    A script gets the request's body, with `messages` in the chat API's shape whichever API was called.
    """

    model = ""  # one that it serves
    prefix = "/v1"
    id_header = "x-request-id"
    window = 400_000
    reply_limit = 128_000

    def __init__(self):
        self.reply = lambda request: "Paris"
        self.judge = lambda request: "Yes"
        self.claims = judges.by_words
        self.fault = lambda body: None  # may give a Raw or a Stream, in place of the reply
        self.key = KEY
        self.delay = self.word_delay = 0.0
        self.thinking_tokens = 20  # what a reasoning model spends before each reply
        self.limit = None  # (calls, seconds): past it, the service's own 429
        self.seen = []
        self.billed = 0
        self.closing = threading.Event()
        self._admitted, self._ids, self._lock = [], itertools.count(1), threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        self.url = self.root + self.prefix
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def requests(self):
        """The body of each POST, refused or not."""
        return [one.body for one in self.seen if one.method == "POST"]

    @property
    def accepted(self):
        """The body of each POST that was answered with a 200."""
        return [one.body for one in self.seen if one.method == "POST" and one.status == 200]

    def says(self, *replies):
        """Give these replies in turn, and then the last for ever."""
        queue = list(replies)
        self.reply = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]

    def fails(self, *faults):
        queue = list(faults)
        self.fault = lambda body: queue.pop(0) if queue else None

    def new_id(self, prefix):
        return f"{prefix}{next(self._ids):06d}"

    def write(self, body, messages, cap, thinks):
        """The script's reply, cut at the cap. A reasoning model's thinking counts against the cap first."""
        request = body | {"messages": messages}
        judge = self.claims if judges.asks(request, "claims") else self.judge
        made = (judge if is_judge(request) else self.reply)(request)
        made = Reply(made) if isinstance(made, str) else made
        spent = self.thinking_tokens if made.thinking_tokens is None else made.thinking_tokens
        made = replace(made, thinking_tokens=spent * thinks)
        if cap and made.tokens > cap:
            spent = min(made.thinking_tokens, cap)
            text = " ".join(made.text.split()[: cap - spent])
            made = replace(made, text=text, calls=[], thinking_tokens=spent, ending="length", pieces=None)
        with self._lock:
            self.billed += made.tokens
        return made

    def read(self, messages):
        """Bill a prompt, at a token for 4 bytes, or refuse one that does not fit the window."""
        tokens = sum(len(text_in(message.get("content")).encode()) // 4 + 4 for message in messages)
        if tokens > self.window:
            raise self.too_long(tokens)
        with self._lock:
            self.billed += tokens
        return tokens

    def handle(self, seen):
        self.seen.append(seen)
        try:
            if not self.is_signed(seen):
                raise Refusal("Incorrect API key provided.", 401, code="invalid_api_key")
            if not (made := self.fault(seen.body)):
                self._admit()
                self.closing.wait(self.delay)
                made = self.serve(seen)
        except Refusal as refusal:
            made = Raw(refusal.status, self.error_body(refusal, seen), refusal.headers)
        made = Raw(200, made) if isinstance(made, dict) else made
        seen.status = getattr(made, "status", 200)
        return replace(made, headers=self.reply_headers() | made.headers)

    def _admit(self):
        if self.limit:
            calls, seconds = self.limit
            with self._lock:
                now = time.monotonic()
                self._admitted = [at for at in self._admitted if at > now - seconds]
                if len(self._admitted) >= calls:
                    raise self.too_fast(self._admitted[0] + seconds - now)
                self._admitted.append(now)

    def is_signed(self, seen):
        return seen.headers.get("authorization") == f"Bearer {self.key}"

    def reply_headers(self):
        return {self.id_header: self.new_id("req_")}


class _Http(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client that gave up is expected
            super().handle_error(request, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length") or 0)
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(self.rfile.read(size) or "{}")
        seen = Seen(self.command, url.path, parse_qs(url.query), headers, body, time.monotonic())
        made = self.server.owner.handle(seen)
        if isinstance(made, Stream):
            return self._stream(made, seen)
        seen.sent.append(made.body)
        text = (made.body if isinstance(made.body, str) else json.dumps(made.body)).encode()
        self._head(
            made.status, {"Content-Type": "application/json", "Content-Length": len(text)} | made.headers
        )
        self.wfile.write(text)

    do_GET = do_DELETE = do_POST

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, stream, seen):
        self._head(
            200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"} | stream.headers
        )
        try:
            for event in stream.events:
                if isinstance(event, float):
                    self.server.owner.closing.wait(event)
                    continue
                name = f"event: {event['type']}\n" if stream.named else ""
                data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
                seen.sent.append(event)
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            seen.hung_up = True

    def log_message(self, *args):
        pass
