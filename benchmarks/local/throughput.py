"""`mstack serve` with `local_checks: false` beside a plain proxy: python -m benchmarks.local.throughput

Both make an answer's call and a judge's call to a provider on loopback that replies at once. The requests
are the assistant set's right replies, with the recorded verdicts. The servers take turns, in rounds.
"""

import argparse
import asyncio
import itertools
import json
import os
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import psutil

import mstack
from benchmarks.local.latency import Provider, asking, assistant_rows, messages_of
from benchmarks.local.plain import marked

# The proxies make any number of calls at once, and M-Stack by default 8 to each model.
SETTINGS = {"defaults": {}, "raised": {"concurrency": 64}}
PROXIES = ("proxy", "raw_proxy")  # see plain.py


def recorded_cases(home: Path) -> list[dict]:
    """Each reply that goes out after one call to the judge, with its messages, that call and its verdict."""
    found = []
    with Provider("wrap", 0) as provider:
        stack = mstack.Stack({"defaults": provider.route() | {"local_checks": False}}, home=home)
        ask = asking(stack, provider.url, "wrap")
        for row in filter(lambda row: row["ok"], assistant_rows()):
            provider.row, provider.calls = row, []
            if ask(row).action == "emit" and len(provider.calls) == 2:
                judged, verdict = provider.calls[1]
                case = {"messages": messages_of(row), "reply": row["response"]}
                found.append(case | {"judged": judged, "verdict": verdict})
    return found


@contextmanager
def running(port: int, *arguments: object, **variables: str) -> Iterator[psutil.Process]:
    """Run a Python module, and yield its process once it listens on the port."""
    process = psutil.Popen([sys.executable, "-m", *map(str, arguments)], env=os.environ | variables)
    try:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None:
                raise SystemExit(f"{arguments[0]} did not start.")
            time.sleep(0.2)
        yield process
    finally:
        process.kill()
        process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


async def drive(port: int, cases: list[dict], numbers: Iterator[int], clients: int) -> None:
    """Send a request for each number. Any reply but the right one, sent out, ends the benchmark."""

    async def client() -> None:
        for number in numbers:
            case = cases[number % len(cases)]
            *earlier, last = case["messages"]
            last = last | {"content": f"{marked('', number)}, {last['content']}"}
            body = {"model": "writer", "messages": [*earlier, last]}
            async with web.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body) as response:
                reply = await response.json()
            is_out = response.status == 200 and reply["mstack"]["action"] == "emit"
            if not (is_out and reply["choices"][0]["message"]["content"] == marked(case["reply"], number)):
                raise RuntimeError(f"Request {number} got: {str(reply)[:600]}")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as web:
        await asyncio.gather(*(client() for _ in range(clients)))


def measure(requests: int = 1000, clients: int = 200, rounds: int = 6) -> dict[str, dict[str, float]]:
    """Each server's requests a second, and processor milliseconds a request. `requests` is for one round.

    It exits unless each of M-Stack's logs verifies, and holds a record for each reply.
    """
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        (file := folder / "cases.json").write_text(json.dumps(cases := recorded_cases(folder / "cases")))
        provider, ports = free_port(), {name: free_port() for name in (*SETTINGS, *PROXIES)}
        url, plain, servers = f"http://127.0.0.1:{provider}/v1", "benchmarks.local.plain", {}
        held.enter_context(running(provider, plain, "provider", file, provider))
        for name, own in SETTINGS.items():
            writer, judge = ({"model": f"openai/{one}", "base_url": url} | own for one in ("writer", "judge"))
            route = writer | {"judge": judge, "local_checks": False}
            (config := folder / f"{name}.yaml").write_text(json.dumps({"routes": {"help": route}}))
            serve = "mstack", "serve", "--port", ports[name], "--config", config
            servers[name] = held.enter_context(running(ports[name], *serve, MSTACK_HOME=str(folder / name)))
        for name in PROXIES:
            servers[name] = held.enter_context(running(ports[name], plain, name, file, ports[name], url))
        numbers, wall, cpu = itertools.count(), Counter[str](), Counter[str]()
        for port in ports.values():  # to open the connections and the log
            asyncio.run(drive(port, cases, itertools.islice(numbers, clients), clients))
        for _, (name, process) in itertools.product(range(rounds), servers.items()):
            began, used = time.perf_counter(), sum(process.cpu_times()[:2])
            asyncio.run(drive(ports[name], cases, itertools.islice(numbers, requests), clients))
            wall[name] += time.perf_counter() - began
            cpu[name] += sum(process.cpu_times()[:2]) - used
        total = rounds * requests
        for name in SETTINGS:
            servers[name].kill()  # so that it can log nothing after its last reply
            verdict = mstack.Stack(home=folder / name).audit.verify()
            if verdict.problems or verdict.records != total + clients:
                raise SystemExit("A server's log lacks a record, or does not verify.")
    return {name: {"per_s": total / wall[name], "cpu_ms": 1000 * cpu[name] / total} for name in servers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=1000, help="for each server in each round")
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=6)
    args = parser.parse_args()
    print(json.dumps(measure(args.requests, args.clients, args.rounds)))


if __name__ == "__main__":
    main()
