"""Record the peers' scores on the reporting rows, with the NLI model that M-Stack uses.

    python -m venv .peers
    .peers/bin/pip install torch==2.13.0 uqlm==0.6.7 selfcheckgpt==0.1.7 'transformers<5' pyarrow==21 \\
        sentencepiece protobuf
    .peers/bin/python -m benchmarks.peers --data DATA uqlm selfcheck

`benchmarks.evidence --peers .peers/bin/python` runs this too.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks import responses

NLI = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
RECORDINGS = Path(__file__).parent / "recordings"


def with_labels(folder: str, labels: list[str]) -> str:
    """A copy of the model whose outputs are in the order that a peer assumes."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(NLI, dtype=torch.float32)
    order = [model.config.label2id[label] for label in labels]
    for parameter in model.classifier.parameters():
        parameter.data = parameter.data[order]
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: i for i, label in enumerate(labels)}
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(NLI).save_pretrained(folder)
    return folder


def uqlm(data: Path, folder: str) -> tuple[dict, float]:
    """Each question's confidence by each scorer."""
    from uqlm import BlackBoxUQ

    rows = responses.rows(data / "triviaqa" / "samples.jsonl", "report")
    rows = [row for row in rows if row["samples"][0].strip()]
    scorers = ["entailment", "noncontradiction", "exact_match", "semantic_negentropy"]
    model = with_labels(folder, ["contradiction", "neutral", "entailment"])
    peer = BlackBoxUQ(scorers=scorers, nli_model_name=model, use_best=False, device="cpu")
    started = time.monotonic()
    first, others = [row["samples"][0] for row in rows], [row["samples"][1:5] for row in rows]
    found = peer.score(first, others, show_progress_bars=False).data
    scores = {
        name: {row["id"]: float(p) for row, p in zip(rows, found[name], strict=True)} for name in scorers
    }
    return scores, (time.monotonic() - started) / len(rows)


def selfcheck(data: Path, folder: str) -> tuple[dict, float]:
    """Each sentence's probability of being wrong.

    The library passes the sentence as the premise. The reverse suits an ordinary NLI model, so both are run.
    """
    import torch
    from selfcheckgpt import modeling_selfcheck
    from transformers import AutoTokenizer

    modeling_selfcheck.DebertaV2Tokenizer = AutoTokenizer  # the slow one needs a file that not every copy has
    peer = modeling_selfcheck.SelfCheckNLI(with_labels(folder, ["entailment", "contradiction"]))
    if torch.cpu.get_capabilities().get("avx512_bf16"):  # as M-Stack does
        peer.model.to(torch.bfloat16)
    passages, started = responses.wikibio("report", data), time.monotonic()
    published, reverse = {}, {}
    for passage in passages:
        sentences, samples = [passage.text[a:b] for a, b in passage.parts], list(passage.samples)
        published[passage.id] = peer.predict(sentences, samples).round(5).tolist()
        reverse[passage.id] = [round(peer.predict(samples, [one]).mean(), 5) for one in sentences]
    scores = {"as published": published, "sample as premise": reverse}
    return scores, (time.monotonic() - started) / len(passages) / 2


PEERS = {"uqlm": (uqlm, "uqlm"), "selfcheck": (selfcheck, "selfcheckgpt")}


def peak_gb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", nargs="+", choices=list(PEERS))
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    for name in args.peers:
        run, package = PEERS[name]
        with tempfile.TemporaryDirectory() as scratch:
            scores, seconds = run(args.data, scratch)
        about = {"version": version(package), "model": NLI, "seconds": seconds, "peak_gb": peak_gb()}
        (RECORDINGS / f"{name}.json").write_text(json.dumps({**about, "scores": scores}) + "\n")
