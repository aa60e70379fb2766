"""The ways in, each as a client of the official SDK."""

import socket
import threading

import openai
import uvicorn

from mstack.serve.app import create


class Served:
    """`mstack serve` on a thread."""

    def __init__(self, stack, keys=(), most=256, warms=False):
        listener = socket.create_server(("127.0.0.1", 0))
        self.stack, self.url = stack, f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = uvicorn.Server(
            uvicorn.Config(
                create(stack, keys, most, warms), log_level="critical", timeout_graceful_shutdown=1
            )
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def client(self, key="none"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def close(self):
        self._server.should_exit = True
        self._thread.join()


def result_of(reply):
    """The wrapper gives an object, and the server JSON."""
    return reply.mstack if isinstance(reply.mstack, dict) else reply.mstack.to_dict()


def eventually(holds):
    for _ in range(1500):
        if found := holds():
            return found
        threading.Event().wait(0.02)
    raise AssertionError("it never came to hold")
