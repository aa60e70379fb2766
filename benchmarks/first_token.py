"""How much later a stream's first text comes through M-Stack: python -m benchmarks.first_token

A fake provider in another process writes a word every 10 ms. Bare and checked calls take turns.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np

import mstack
from benchmarks.load import Server
from tests.doors import eventually
from tests.fakes import KEY
from tests.integrations.apis import APIS, FACTS, Messages, bare


def provide(name, addresses):
    fake = APIS[name].fake()
    fake.says(FACTS)
    fake.word_delay = 0.01
    addresses.put(fake.url)
    fake.closing.wait()


@contextlib.contextmanager
def provider(name):
    addresses = multiprocessing.Queue()
    process = multiprocessing.Process(target=provide, args=(name, addresses), daemon=True)
    process.start()
    try:
        yield addresses.get()
    finally:
        process.kill()


def is_up(url):
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(f"{url}/health").status == 200


def first_text_ms(api, client, body):
    began, first = time.perf_counter(), None
    for event in api.resource(client).create(**body, stream=True):
        first = first or (time.perf_counter() if api.piece(event) else None)
    return 1000 * (first - began)


def measure(name, url, folder, calls, repeats):
    """The added milliseconds of each call, for the wrapper and for the server."""
    api = APIS[name]
    model = ("litellm/anthropic/" if isinstance(api, Messages) else "openai/") + api.fake.model
    route = {"model": model, "base_url": url, "api_key_env": "FAKE_KEY", "release": "at_once"}
    config = {"routes": {"test": route | {"local_checks": False}}}
    (folder / "mstack.yaml").write_text(json.dumps(config))
    with api.fake() as like:
        plain = bare(like).with_options(base_url=url)
    server = Server(folder, None)
    try:
        eventually(lambda: is_up(server.url))
        ways = {
            "wrapper": mstack.Stack(config, home=folder / "wrapped").wrap(plain),
            "server": plain.with_options(base_url=server.url + ("" if isinstance(api, Messages) else "/v1")),
        }
        body = json.loads(json.dumps(api.body(api.fake.model)).replace(FACTS, " ".join([FACTS] * repeats)))
        for way, client in ways.items():
            added = [
                first_text_ms(api, client, body) - first_text_ms(api, plain, body) for _ in range(calls + 1)
            ]
            yield way, added[1:]  # the first call opens the log and the connections
    finally:
        server.process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=200, help="of a 90-character policy in the prompt")
    args = parser.parse_args()
    os.environ["FAKE_KEY"] = KEY
    print("| API | way | added ms, median | 95th percentile |\n|---|---|---|---|")
    for name in APIS:
        with provider(name) as url, tempfile.TemporaryDirectory() as folder:
            for way, added in measure(name, url, Path(folder), args.calls, args.repeats):
                print(
                    f"| {name} | {way} | {np.median(added):.1f} | {np.percentile(added, 95):.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
