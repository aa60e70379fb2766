"""M-Stack's patches to PyTorch and DeBERTa, against stock PyTorch, ONNX Runtime and int8.

    pip install onnx onnxruntime
    python -m benchmarks.runtimes FOLDER --data DATA [--model NAME] [--long 4] [--short 26]

It gives the processor time for a pair on one thread, and how many decisions differ from stock PyTorch's in
float32. A decision is the likeliest of the model's three labels. A pair is a sentence of a RAGTruth summary
with its source: cut to 448 tokens if it is long, and only the two nearest sentences if it is short.
FOLDER keeps one model's exports and measurements, so that a run that was stopped goes on.
"""

import argparse
import json
import random
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from mstack.config.sections import Checkers
from mstack.hashing import hashed
from mstack.runtime import hub
from mstack.runtime.speedups import quicken_attention, quickened

WINDOW = 448  # tokens

Run = Callable[[torch.Tensor], np.ndarray]  # from token ids to logits


def pairs(data: Path, tokenizer: Any, long: int, short: int) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The token ids of the long pairs, and of the short ones."""
    rows = map(json.loads, (data / "ragtruth" / "summary.jsonl").read_text("utf-8").splitlines())
    rng, rows = random.Random(0), [row for row in rows if len(row["source"].split()) > WINDOW]
    found = []
    for number in range(long + short):
        row = rng.choice(rows)
        claim = rng.choice(rng.choice(row["responses"])["response"].split(". "))[:300]
        words, sentences = set(claim.split()), row["source"].split(". ")
        nearest = sorted(sentences, key=lambda one: -len(words & set(one.split())))[:2]
        source = row["source"] if number < long else ". ".join(nearest)
        encoded = tokenizer(source, claim, truncation="only_first", max_length=WINDOW, return_tensors="pt")
        found.append(encoded["input_ids"])
    return found[:long], found[long:]


def _stock(name: str) -> Any:
    return AutoModelForSequenceClassification.from_pretrained(hub.folder(name), dtype=torch.float32).eval()


def _in_pytorch(model: Any) -> Run:
    return torch.inference_mode()(lambda ids: model(ids).logits.numpy())


def _in_onnx(path: Path) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda ids: session.run(None, {"ids": ids.numpy()})[0]


def _exported(model: Any, ids: torch.Tensor, path: Path) -> Path:
    if path.exists():
        return path
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        axes = {"ids": {1: "tokens"}}
        torch.onnx.export(
            model,
            (ids,),
            part := path.with_suffix(".part"),
            input_names=["ids"],
            dynamic_axes=axes,
            dynamo=False,
        )
    return part.rename(path)


def _in_int8(path: Path) -> Path:
    if (small := path.with_suffix(".int8")).exists():
        return small
    from onnxruntime.quantization import quantize_dynamic

    part = path.with_suffix(".part")
    # Without VNNI instructions, weights of the full range overflow.
    quantize_dynamic(path, part, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    return part.rename(small)


def runtimes(name: str, ids: torch.Tensor, folder: Path) -> dict[str, Run]:
    """Each way to run the model. The first is the reference."""
    stock, patched = _stock(name), _stock(name)
    path = _exported(stock, ids, folder / "model.onnx")
    with torch.no_grad():
        quicken_attention(patched.base_model.encoder)
    return {
        "PyTorch, stock": _in_pytorch(stock),
        "PyTorch, patched attention": _in_pytorch(patched),
        "PyTorch, both patches (M-Stack)": _in_pytorch(quickened(_stock(name))),
        "PyTorch, both patches, int8": _in_pytorch(quickened(_stock(name), int8=True)),
        "ONNX Runtime": _in_onnx(path),
        "ONNX Runtime, int8": _in_onnx(_in_int8(path)),
    }


def measured(runs: list[Run], ids: torch.Tensor, folder: Path) -> np.ndarray:
    """A row for each runtime: its seconds, and its probabilities. They take turns, as the pace drifts."""
    if not (kept := folder / f"{hashed(ids.tolist())}.npy").exists():
        rows = []
        for run in runs:
            started, logits = time.process_time(), run(ids)[0]
            rows.append([time.process_time() - started, *torch.tensor(logits).softmax(-1).tolist()])
        np.save(kept, rows)
    return np.load(kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default=Checkers().nli)
    parser.add_argument("--long", type=int, default=4)
    parser.add_argument("--short", type=int, default=26)
    args = parser.parse_args()
    torch.set_num_threads(1)
    long, short = pairs(
        args.data, AutoTokenizer.from_pretrained(hub.folder(args.model)), args.long, args.short
    )
    args.folder.mkdir(exist_ok=True)
    runs = runtimes(args.model, short[0], args.folder)
    rows = np.stack([measured(list(runs.values()), ids, args.folder) for ids in short + long], axis=1)
    seconds, found = rows[..., 0], rows[..., 1:]
    tokens = np.median([ids.shape[1] for ids in short])
    print(f"| {args.model} | {WINDOW} tokens | about {tokens:.0f} | decisions changed | largest move |")
    print("|---|---|---|---|---|")
    for name, times, own in zip(runs, seconds, found, strict=True):
        short_s, long_s = map(np.median, np.split(times, [len(short)]))
        changed, moved = (own.argmax(1) != found[0].argmax(1)).sum(), np.abs(own - found[0]).max()
        print(f"| {name} | {long_s:.2f} s | {short_s:.3f} s | {changed} of {len(own)} | {moved:.3f} |")


if __name__ == "__main__":
    main()
