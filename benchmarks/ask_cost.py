"""Time and peak memory of the README's `mstack ask`, as a whole process. It needs Linux or macOS.

python -m benchmarks.ask_cost
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FERRY = Path(__file__).parent.parent / "examples" / "ferry.md"
QUESTIONS = {"answered": "When does the last ferry leave Marlow Island?", "withheld": "Who is the captain?"}


def measure(question: str, env: dict[str, str]) -> tuple[float, float]:
    """Seconds, and peak resident memory in GB."""
    started = time.monotonic()
    command = [sys.executable, "-m", "mstack", "ask", question, "--docs", str(FERRY)]
    child = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: {command}")
    return time.monotonic() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-cold", action="store_true", help="use the models that are already downloaded")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        env = {**os.environ, "MSTACK_HOME": f"{scratch}/home"}
        if not args.no_cold:
            env["HF_HUB_CACHE"] = f"{scratch}/models"
        seconds, memory = measure(QUESTIONS["answered"], env)
        if not args.no_cold:
            size = sum(
                p.stat().st_size for p in Path(scratch).rglob("*") if p.is_file() and not p.is_symlink()
            )
            print(f"cold, with a download of {size / 1e9:.1f} GB: {seconds:.1f} s, {memory:.1f} GB")
        for name, question in QUESTIONS.items():
            times, peaks = zip(*(measure(question, env) for _ in range(args.runs)), strict=True)
            spread = f"{min(times):.1f} to {max(times):.1f}"
            print(f"warm, {name}: median {statistics.median(times):.1f} s ({spread}), {max(peaks):.1f} GB")


if __name__ == "__main__":
    main()
