"""`mstack serve` under load, with a failing provider and a kill -9 midway: python -m benchmarks.load

It exits with 1 if a reply was another request's, an error was unclear, or the log or its chain is wrong.
"""

import argparse
import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp
import numpy as np
import psutil
import sqlalchemy as sql

import mstack
from benchmarks import faulty
from mstack.store.tables import requests

RIGHT, LOST = "right reply", "connection lost at the kill"


class Outcome(NamedTuple):
    what: str
    seconds: float
    id: str | None = None
    text: str | None = None


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    def __init__(self, folder: Path, store: str | None) -> None:
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self._command = [sys.executable, "-m", "mstack", "serve", "--port", str(port)]
        self._command += ["--config", str(folder / "mstack.yaml"), "--lazy"]  # most runs need no local model
        self._env = os.environ | {"MSTACK_HOME": str(folder / "home"), "MSTACK_STORE": store or ""}
        self._env["OPENAI_API_KEY"] = "none"
        self.lives: list[list[float]] = []  # of each process, its megabytes at each reply
        self.killed_at: float | None = None
        self.start()

    def start(self) -> None:
        self.process = psutil.Popen(self._command, env=self._env, stderr=subprocess.DEVNULL)
        self.lives.append([])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.killed_at = time.monotonic()


async def ask(web: aiohttp.ClientSession, server: Server, number: int, real: bool) -> Outcome:
    """Every other request streams."""
    question = f"What is the code of locker {number}?" if real else f"Describe locker {number}."
    body = {"model": "load", "messages": [{"role": "user", "content": question}], "stream": bool(number % 2)}
    body["mstack"], started = {"context": faulty.source(number)}, time.monotonic()
    try:
        async with web.post(f"{server.url}/v1/chat/completions", json=body) as reply:
            status, text = reply.status, await reply.text()
    except aiohttp.ClientConnectorError:
        raise
    except aiohttp.ClientError as error:
        was_killed = server.killed_at is not None and started < server.killed_at + 1
        return Outcome(LOST if was_killed else f"FAULT: {type(error).__name__}", time.monotonic() - started)
    seconds = time.monotonic() - started
    events = [line[6:] for line in text.splitlines() if line.startswith("data: {")]
    parts = list(map(json.loads, events or [text]))
    if error := parts[-1].get("error"):
        is_clear = error["message"] and error["code"] in ("provider_failed", "timeout", "overloaded")
        return Outcome(f"error: {error['code']}" if is_clear else f"FAULT: status {status}", seconds)
    said = "".join((c.get("message") or c["delta"]).get("content", "") for p in parts for c in p["choices"])
    result = parts[-1]["mstack"]
    what = RIGHT if said == faulty.answer(number, real) and result["checked"] else "FAULT: wrong reply"
    if result["action"] == "abstain" and result["draft"] == faulty.answer(number, real):
        what = "withheld"
    server.lives[-1].append(server.process.memory_info().rss / 1e6)
    return Outcome(what, seconds, result["id"], said)


async def until_answered(
    web: aiohttp.ClientSession, servers: list[Server], number: int, real: bool
) -> Outcome:
    """As a load balancer would, it tries the next server if one takes no connection."""
    for turn in range(number // 2, number // 2 + 1200):
        try:
            return await ask(web, servers[turn % len(servers)], number, real)
        except aiohttp.ClientConnectorError:
            await asyncio.sleep(0.1)
    raise SystemExit("No server takes connections.")


async def drive(servers: list[Server], provider: str, args: argparse.Namespace) -> tuple[list[Outcome], dict]:
    outcomes, numbers = list[Outcome](), iter(range(args.requests))
    real = args.checker == "real"

    async def client() -> None:
        for number in numbers:
            outcomes.append(await until_answered(web, servers, number, real))
            if len(outcomes) == args.requests // 2:
                servers[0].kill()
                servers[0].start()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as web:
        warm = [await until_answered(web, [one], 90_000 + i, real) for i, one in enumerate(servers)]
        started = time.monotonic()
        await asyncio.gather(*(client() for _ in range(args.clients)))
        seconds = time.monotonic() - started
        calls = await (await web.get(f"{provider}/calls")).json()
    answered = [one.seconds for one in outcomes if one.id]
    return [*warm, *outcomes], {
        "outcomes": Counter(one.what for one in outcomes),
        "provider calls, by fault": calls,
        "replies a second": round(len(answered) / seconds, 1),
        "p50, p95, p99 seconds": np.percentile(answered, [50, 95, 99]).round(2).tolist(),
    }


def in_the_log(stack: mstack.Stack, outcomes: list[Outcome]) -> dict:
    rows = stack.log.select(
        sql.select(requests.c.id, requests.c.result["text"], requests.c.request["question"])
    )
    logged, verdict = {id: text for id, text, _ in rows}, stack.audit.verify()
    return {
        "replies missing from the log": sum(logged.get(one.id) != one.text for one in outcomes if one.id),
        "requests logged twice": len(rows) - len({question for _, _, question in rows}),
        "audit problems": len(verdict.problems),
        "records": verdict.records,
    }


def run(args: argparse.Namespace) -> dict:
    with ExitStack() as held:
        folder, store, port = Path(held.enter_context(tempfile.TemporaryDirectory())), None, free_port()
        if args.store == "postgresql":
            from tests.postgres import Postgres

            held.callback((postgres := Postgres(durable=True)).close)
            store = postgres.database()
        provider = subprocess.Popen([sys.executable, "-m", "benchmarks.faulty", str(port), str(args.faults)])
        held.callback(lambda: (provider.kill(), provider.wait()))
        route = {"model": "openai/faulty", "base_url": f"http://127.0.0.1:{port}/v1"}
        route |= {"concurrency": args.clients, "call_timeout_s": args.call_timeout}
        route |= {"judge_when": "never"} if args.checker == "real" else {}
        (folder / "mstack.yaml").write_text(json.dumps({"routes": {"load": route}}))
        servers = [Server(folder, store) for _ in range(2 if store else 1)]
        for server in servers:
            held.callback(server.kill)
        outcomes, found = asyncio.run(drive(servers, f"http://127.0.0.1:{port}", args))
        lives = itertools.chain.from_iterable(server.lives for server in servers)
        found["MB of each process, by quarter of its replies"] = [
            [round(part.mean()) for part in np.array_split(life, 4)] for life in lives if len(life) >= 4
        ]
        return found | in_the_log(
            mstack.Stack(home=folder / "home", store=store or f"sqlite:///{folder}/home/log.db"), outcomes
        )


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--store", choices=["sqlite", "postgresql"], default="sqlite", help="postgresql has two servers"
    )
    parser.add_argument(
        "--checker",
        choices=["copies", "real"],
        default="copies",
        help="with real, the NLI model and no judge",
    )
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--faults", type=float, default=0.2)
    parser.add_argument("--call-timeout", type=float, default=5.0)
    found = run(parser.parse_args(argv))
    for name, value in found.items():
        print(f"{name}: {json.dumps(value)}")
    is_wrong = (
        found["replies missing from the log"] or found["requests logged twice"] or found["audit problems"]
    )
    return int(bool(is_wrong or any(what.startswith("FAULT") for what in found["outcomes"])))


if __name__ == "__main__":
    sys.exit(main())
