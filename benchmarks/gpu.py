"""The CUDA path against the processor's float32, for a machine that cannot download the weights.

    python -m benchmarks.gpu FOLDER --prepare    # copies the default models' configs and tokenizers
    python -m benchmarks.gpu FOLDER              # gives them seeded random weights, and compares

So it tests the code and its rounding on the real architectures, and says nothing of the answers' quality.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mstack
from benchmarks.timing import seconds
from mstack.config.sections import Checkers
from mstack.providers.base import Call
from mstack.providers.local import Local
from mstack.runtime import hub
from mstack.runtime.clock import Clock
from mstack.runtime.threads import wait
from mstack.text import embeddings, nli, reader

MODELS = {
    "nli": (Checkers().nli, "ForSequenceClassification"),
    "reader": (Checkers().reader, "ForQuestionAnswering"),
    "embedder": (Checkers().embedder, ""),
    "t5": ("google/flan-t5-base", "ForSeq2SeqLM"),
    "chat": ("HuggingFaceTB/SmolLM2-135M-Instruct", "ForCausalLM"),
}
FERRY = (Path(__file__).parent.parent / "examples" / "ferry.md").read_text("utf-8")
QUESTION = "When does the last ferry leave?"
RUNS = {
    "processor, float32": {"CUDA_VISIBLE_DEVICES": "", "MSTACK_PRECISION": "float32"},
    "CUDA, float32": {"MSTACK_PRECISION": "float32"},
    "CUDA, default": {},
}


def add_weights(folder: Path) -> None:
    import torch
    import transformers

    for role, (_, task) in MODELS.items():
        torch.manual_seed(0)
        config = transformers.AutoConfig.from_pretrained(folder / role)
        model = getattr(transformers, f"AutoModel{task}").from_config(config, dtype=torch.float32)
        model.save_pretrained(folder / role)


def texts(seed: int, n: int) -> list[str]:
    rng, words = random.Random(seed), [word for word in FERRY.split() if word.isalpha()]
    return [" ".join(rng.choices(words, k=rng.randint(5, 40))).capitalize() + "." for _ in range(n)]


def outputs(folder: Path) -> dict:
    names, said = {role: str(folder / role) for role in MODELS}, texts(0, 128)
    pairs = list(zip(said[:64], said[64:], strict=True))
    found = {
        "NLI probabilities": nli.infer_all(names["nli"], pairs),
        "embeddings": embeddings.embed(names["embedder"], said),
        "reader's probabilities": [s.probability for s in reader.read(names["reader"], QUESTION, FERRY * 8)],
    }
    for role in ("t5", "chat"):
        call = Call([{"role": "user", "content": f"{FERRY}\n{QUESTION}"}], 5, 8, 0.7, greedy_first=True)
        tokens = wait(Local(names[role]).complete(call, Clock(600))).samples[0].tokens
        found[f"{role}: first token's top logprobs"] = [logprob for _, logprob in tokens[0].top]
    checkers = {role: names[role] for role in ("nli", "reader", "embedder")}
    route = {"model": f"local/{names['chat']}", "checkers": checkers, "answer_tokens": 8}
    stack = mstack.Stack({"defaults": route})
    stack.answer(QUESTION, context=said[:20])

    async def check_all() -> list[mstack.Result]:
        checks = (stack.acheck(one, query=QUESTION, context=FERRY, samples=said[:4]) for one in said[64:80])
        return await asyncio.gather(*checks)

    found["confidence of 16 checks at once"] = [result.confidence for result in asyncio.run(check_all())]
    rates, many = {}, list(zip(texts(1, 512), texts(2, 512), strict=True))
    for times in (1, hub._GPU_BATCHES):
        hub._GPU_BATCHES = times
        nli._inferences(names["nli"], many)
        rates[f"batches ×{times}"] = round(len(many) / seconds(nli._inferences, names["nli"], many))
    arrays = {name: np.asarray(values, dtype=float).ravel().tolist() for name, values in found.items()}
    return {"placed": str(hub.placement()), "NLI pairs a second": rates, "outputs": arrays}


def compare(folder: Path) -> None:
    exact = None
    for name, env in RUNS.items():
        with tempfile.TemporaryDirectory() as home:
            command = [sys.executable, "-m", "benchmarks.gpu", folder, "--outputs"]
            found = json.loads(
                subprocess.check_output(command, env={**os.environ, **env, "MSTACK_HOME": home})
            )
        got = found.pop("outputs")
        print(name, found, flush=True)
        for what, wanted in (exact or {}).items():
            error = np.abs(np.subtract(got[what], wanted))
            print(f"  {what}: largest error {error.max():.2g}, mean {error.mean():.2g}", end="; ")
            print(f"the values' deviation is {np.std(wanted):.2g}", flush=True)
        exact = exact or got


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--outputs", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.prepare:
        for role, (name, _) in MODELS.items():
            shutil.copytree(
                hub.folder(name), args.folder / role, ignore=shutil.ignore_patterns("*.safetensors")
            )
    elif args.outputs:
        print(json.dumps(outputs(args.folder)))
    else:
        add_weights(args.folder)
        compare(args.folder)
