"""A scripted help desk with a known truth, and its console on loopback."""

import re
import socket
import threading
from pathlib import Path

import httpx2
import openai
import uvicorn

import mstack
from mstack.console.access import Access
from mstack.console.process import alone
from mstack.integrations import shadow
from tests.server import prompt_of

GOODS = ("Lamps", "Chairs", "Desks", "Rugs", "Mirrors", "Kettles", "Clocks", "Vases")
SYSTEM = "You are the friendly assistant of a furniture shop."
RETURNS = "# Returns\n\n" + "\n\n".join(
    f"{goods} can be returned within {10 + i} days. Items that were made to order cannot."
    for i, goods in enumerate(GOODS)
)
DELIVERY = (
    "# Delivery\n\nDelivery is free in Leeds. Elsewhere it costs 9 pounds.\n\nThe van comes on weekdays."
)


def question(n):
    return f"Order {n} has arrived. How long do I have to return {GOODS[n % len(GOODS)].lower()}?"


def is_right(n):
    return n % 7 != 3


def order_in(text):
    return int(re.search(r"Order (\d+) has", text)[1])


def reply(request):
    n = order_in(prompt_of(request))
    days = 10 + n % len(GOODS) if is_right(n) else 90
    return (
        f"{GOODS[n % len(GOODS)]} can be returned within {days} days. Items that were made to order cannot."
    )


def settings(**changes):
    """A route in shadow mode. Its cap is loose, so that a few dozen labels certify it."""
    Path("docs").mkdir(exist_ok=True)
    for name, text in (("returns.md", RETURNS), ("delivery.md", DELIVERY)):
        if not Path("docs", name).exists():
            Path("docs", name).write_text(text)
    route = {"docs": "docs", "mode": "shadow", "local_checks": False, "revise": "never", "samples": [1]}
    return route | {"risk": {"alpha": 0.3, "labels": 30}} | changes


def help_desk(store=None, **changes):
    return mstack.Stack({"routes": {"help": settings(**changes)}}, store=store)


def send(stack, server, orders, route="help"):
    """Ask about these orders through `mstack.wrap`, and wait for the decisions."""
    server.reply, client = reply, stack.wrap(openai.OpenAI(), route=route)
    for n in orders:
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question(n)}]
        client.chat.completions.create(model="scripted", messages=messages)
    shadow.finish(60)


class Running:
    """`mstack console` on a thread. Its keys come from the environment."""

    def __init__(self, stack, port=0):
        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stack, self.port = stack, listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/console/"
        app = alone(stack, Access.from_environment())
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def web(self, key=None, route="help"):
        return api_client(self.url, key, route)

    def close(self):
        self._server.should_exit = True
        self._thread.join()


def api_client(url, key=None, route="help"):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return httpx2.Client(base_url=f"{url}api/", params={"route": route}, headers=headers, timeout=30)
