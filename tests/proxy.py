"""A real LiteLLM proxy, on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import yaml

# Else LiteLLM downloads these lists, and loads any .env file.
OFFLINE = {"LITELLM_MODE": "PRODUCTION"} | {
    f"LITELLM_LOCAL_{name}": "True"
    for name in (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    )
}
KEY = "sk-proxy-key-for-these-tests-4f1c9a7e2b"


@contextmanager
def proxy_at(folder, config, **variables):
    """Run it in a folder that holds its config, its output and M-Stack's home. Yield its address."""
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"general_settings": {"master_key": KEY}}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("MSTACK_", "OPENAI_", "LITELLM_", "DATABASE_")) and not k.endswith("_API_KEY")
    }
    with (folder / "proxy.log").open("w") as log:
        child = subprocess.Popen(
            [
                sys.executable,
                "-c",
                "import litellm; litellm.run_server()",
                "--config",
                "config.yaml",
                "--host",
                "127.0.0.1",
                "--port",
                str(port),
            ],
            cwd=folder,
            env=env | OFFLINE | variables | {"MSTACK_HOME": str(folder / "home")},
            stdout=log,
            stderr=log,
        )
    try:
        while not is_listening(port):
            assert child.poll() is None, (folder / "proxy.log").read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        child.kill()
        child.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
